//! Adding lowered items to CUDA graphs.

use super::lower::{Item, Lowering, Role};
use super::setter::LoopWords;
use super::{Built, Capturer, Children, Setter, Target, cut};
use crate::driver::{Condition, Graph, GraphRef, Node, Stream, Task};
use crate::error::{Result, error};
use crate::executor::mailbox::Mailbox;
use crate::executor::tasks::{Overlap, builtin_task, with_task};
use crate::executor::{At, Pack};
use crate::gpu::{Gpu, Place};
use crate::kernel::builtin::Builtin;
use crate::memory::Buffer;
use crate::plan::Kind;
use std::sync::Arc;

/// The first driver with switch nodes.
const SWITCH_DRIVER: i32 = 12_080;

struct Builder<'a> {
    built: Built,
    pack: &'a Pack<'a>,
    conditions: Vec<Option<Condition>>,
}

impl Built {
    /// Builds and instantiates a pack. `children` has the library calls that are captured already.
    pub fn new(
        gpu: &'static Gpu,
        stream: &Stream,
        pack: &Pack<'_>,
        mut children: Children,
        capturer: &mut Capturer,
    ) -> Result<Self> {
        let nodes = pack.plans[0].len();
        let all =
            (0..pack.plans.len()).flat_map(|pass| (0..nodes).map(move |node| At { pass, node }));
        let missing =
            capturer.capture(stream, pack, all.filter(|at| !children.contains_key(at)))?;
        children.extend(missing);
        let mut empty_calls: Vec<_> = (children.iter().filter(|(_, child)| child.is_empty))
            .map(|(&at, _)| at)
            .collect();
        empty_calls.sort_unstable();
        if let Some(at) = empty_calls.first() {
            super::capture::warn_of_empty_call(&pack.plans[at.pass], at.node);
        }

        let has_switch = gpu.properties.driver_version >= SWITCH_DRIVER
            && !crate::__private::avoids_switch_nodes();
        let mut lowering = Lowering::new(gpu, pack.plans, has_switch);
        let items = lowering.pack(&pack.layout.root);
        let conditions = lowering.conditions;
        // A pack of passes is launched while the GPU is busy, and a condition belongs to one graph.
        let starts = if pack.plans.len() == 1 && conditions == 0 {
            cut::part_starts(&items)
        } else {
            vec![0]
        };
        let built = Self {
            gpu,
            parts: Vec::new(),
            nodes,
            targets: vec![None; nodes * pack.plans.len()],
            copies: Default::default(),
            setters: Default::default(),
            mailboxes: Vec::new(),
            children,
            empty_calls,
            loop_words: Buffer::zeros(Place::Gpu(gpu), conditions)?,
            deferred: Vec::new(),
        };
        let mut builder = Builder {
            built,
            pack,
            conditions: vec![None; conditions],
        };
        for (part, &start) in starts.iter().enumerate() {
            let end = starts.get(part + 1).map_or(items.len(), |&end| end);
            let mut graph = Graph::new(stream.context())?;
            builder.add_all(graph.edit(), &items[start..end], start)?;
            let exec = graph.instantiate();
            let describe = |error: crate::Error| {
                error.at(format_args!(
                    "instantiating the graph that begins with {}",
                    pack.plans[0].label(0)
                ))
            };
            builder.built.parts.push(exec.map_err(describe)?);
        }
        Ok(builder.built)
    }
}

impl Builder<'_> {
    /// `offset` is the index of the first item; edges from before it are kept by launch order.
    fn add_all(&mut self, graph: GraphRef<'_>, items: &[Item], offset: usize) -> Result<()> {
        let mut nodes = Vec::with_capacity(items.len());
        for item in items {
            let node = self.add(graph, item)?;
            for earlier in item
                .after
                .iter()
                .filter_map(|&earlier| (earlier as usize).checked_sub(offset))
            {
                // SAFETY: both nodes were just added to this graph.
                unsafe { graph.connect(nodes[earlier], node, item.starts_early) }?;
            }
            nodes.push(node);
        }
        Ok(())
    }

    fn add(&mut self, graph: GraphRef<'_>, item: &Item) -> Result<Node> {
        let (gpu, pack) = (self.built.gpu, self.pack);
        let overlap = match item.guard {
            Some(condition) => item.overlap.guarded_by(self.loop_words(condition).guard),
            None => item.overlap,
        };
        let locate =
            |at: At| move |error: crate::Error| error.at(pack.plans[at.pass].label(at.node));
        match item.role {
            Role::Empty => graph.add(&Task::Empty),
            Role::Drain | Role::Filler => {
                graph.add(&builtin_task(gpu, Builtin::Nothing, &[], overlap)?)
            }
            Role::Node(at) => {
                let node = self.add_node(graph, at, overlap).map_err(locate(at))?;
                let part = self.built.parts.len();
                let target = Target {
                    node,
                    part,
                    overlap,
                };
                match &mut self.built.targets[at.pass * self.built.nodes + at.node] {
                    Some(_) => self.built.copies.entry(at).or_default().push(target),
                    first => *first = Some(target),
                }
                Ok(node)
            }
            Role::Test {
                at,
                condition,
                test,
            } => {
                // The first test of a condition is in the graph that holds its conditional node.
                let handle = match self.conditions[condition] {
                    Some(handle) => handle,
                    None => *self.conditions[condition]
                        .insert(graph.new_condition().map_err(locate(at))?),
                };
                let setter = Setter {
                    test,
                    handle,
                    words: self.loop_words(condition),
                    overlap,
                };
                let node = setter
                    .with_task(gpu, &pack.plans[at.pass], at.node, |task| graph.add(task))
                    .map_err(locate(at))?;
                self.built
                    .setters
                    .entry(at)
                    .or_default()
                    .push((node, setter));
                Ok(node)
            }
            Role::Conditional {
                at,
                condition,
                kind,
                ref bodies,
            } => {
                let handle = self.conditions[condition].expect("a conditional follows its test");
                let (node, graphs) = graph
                    .add_conditional(kind, handle, bodies.len())
                    .map_err(locate(at))?;
                graphs
                    .into_iter()
                    .zip(bodies)
                    .try_for_each(|(graph, body)| self.add_all(graph, body, 0))?;
                Ok(node)
            }
        }
    }

    fn loop_words(&self, condition: usize) -> LoopWords {
        let counter = self.built.loop_words[condition..].region().address;
        LoopWords {
            counter,
            guard: counter + 8,
        }
    }

    fn add_node(&mut self, graph: GraphRef<'_>, at: At, overlap: Overlap) -> Result<Node> {
        let plan = &self.pack.plans[at.pass];
        match plan.kind(at.node) {
            Kind::Callback => {
                let mailbox = Arc::<Mailbox>::default();
                self.built.mailboxes.push((at, mailbox.clone()));
                graph.add(&mailbox.task())
            }
            Kind::Library => {
                let child = &self.built.children[&at];
                if plan.scopes[plan.details[at.node].scope as usize].arm != 0
                    && !child.fits_conditional
                {
                    return Err(error!(
                        Unsupported,
                        "the library issued host, event or allocation nodes, which CUDA does \
                         not allow under `on_device!`; move the call out or use a host loop, \
                         and have the library allocate beforehand"
                    ));
                }
                graph.add(&Task::Child(&child.graph))
            }
            _ => with_task(
                self.built.gpu,
                self.pack.kernels,
                plan,
                at.node,
                overlap,
                |task| graph.add(task),
            ),
        }
    }
}
