//! Building an instance: the pack is lowered, and its IR emitted and instantiated.

#![allow(unsafe_code, reason = "it connects the driver's nodes")]

use super::backend::GraphBackend;
use super::captures::Calls;
use super::direct::Direct;
use super::instance::{Instance, Placed, Setting, reads_early_what_is_written};
use super::nodes::NodeResources;
use crate::check::Layout;
use crate::context::Place;
use crate::driver::{self, Captured, Edge, Graph, GraphRef, KernelPatch};
use crate::error::Result;
use crate::executor::pack::Pack;
use crate::lower::{
    BodyId, CallFacts, Candidate, ConditionalKind, FlagTest, Hardware, Input, KernelGroup, Node,
    NodeId, Op, lower,
};
use crate::memory::Buffer;
use crate::plan::{Edges, Kind, PackNode};
use smallvec::SmallVec;
use std::ops::Range;

/// Whether an instance is to have programmatic edges.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::executor) enum Overlap {
    Never,
    Always,
    UnlessDoubtful,
}

type IrNode = (BodyId, NodeId);

/// The CUDA nodes of one node of the IR: those that follow its dependencies, and those that its
/// dependents follow. Only a library call can have several.
#[derive(Default)]
struct Ends {
    first: SmallVec<[driver::Node; 1]>,
    last: SmallVec<[driver::Node; 1]>,
}

impl Instance {
    /// Builds it for the cautious candidate, or for that of plain edges.
    pub fn new(
        backend: &GraphBackend,
        pack: &Pack<'_>,
        layout: &Layout,
        calls: &Calls,
        overlap: Overlap,
        proven: &[KernelGroup],
    ) -> Result<Self> {
        let overlaps = overlap != Overlap::Never;
        let plans = pack.plans();
        let target = backend.target()?;
        let of_kind =
            |wanted: fn(Kind) -> bool| pack.nodes().filter(move |&at| wanted(pack.kind(at)));
        let reads_early = |kind| match kind {
            Kind::Kernel(it) => matches!(it.edges(), Edges::VariantReadingEarly | Edges::Own),
            _ => false,
        };
        let (held_back, early_readers): (Vec<_>, _) = of_kind(reads_early)
            .filter(|_| overlaps)
            .partition(|&at| reads_early_what_is_written(pack, at));
        let links_calls =
            overlaps && backend.settings.programmatic_edges && target.architecture >= 90;
        let facts_of = |at| {
            let call = calls.get(at).filter(|_| links_calls)?;
            Some(CallFacts {
                at,
                waits: call.waits,
                ends_in_kernels: call.ends_in_kernels(),
            })
        };
        let ir = lower(&Input {
            plans,
            steps: &layout.root,
            hardware: Hardware {
                target,
                kernels: pack.kernels.facts(),
            },
            overlaps,
            held_back: &held_back,
            proven,
            calls: &Vec::from_iter(pack.nodes().filter_map(facts_of)),
        })?;
        if overlap == Overlap::UnlessDoubtful && ir.is_overlap_doubtful(plans) {
            return Self::new(backend, pack, layout, calls, Overlap::Never, proven);
        }
        let callbacks = of_kind(|kind| kind == Kind::Callback);
        let has_priorities = (0..plans[0].len()).any(|node| plans[0].priority_of(node).is_some());
        let priority = has_priorities.then(|| backend.stream.priority());
        let candidate = match overlaps {
            true => Candidate::Cautious,
            false => Candidate::PlainEdges,
        };
        let mut instance = Self {
            parts: Vec::new(),
            direct: Vec::new(),
            side: None,
            resources: NodeResources {
                gpu: backend.gpu,
                callbacks: callbacks.map(|at| (at, Default::default())).collect(),
                conditions: vec![None; ir.conditions],
                condition_words: Buffer::zeros(Place::Gpu(backend.gpu), 2 * ir.conditions)?,
                prefetches: Vec::new(),
                start_times: None,
                is_surveying: false,
                default_priority: priority.transpose()?,
            },
            ir,
            target,
            placed: pack.nodes().map(|_| SmallVec::new()).collect(),
            plan_len: plans[0].len(),
            deferred: Vec::new(),
            resized: Vec::new(),
            setting: Setting {
                candidate,
                is_survey: false,
            },
            proven: proven.to_vec(),
            early_readers,
        };
        let mut borders: Vec<_> = instance.ir.part_starts.iter().map(|id| id.0).collect();
        borders.push(instance.ir.bodies[0].nodes.len());
        for part in borders.windows(2) {
            let mut graph = Graph::new(backend.stream.context())?;
            let mut part = part[0]..part[1];
            let direct = Direct::take_from(&mut part, &instance.ir, pack);
            instance.direct.push(direct);
            instance.emit(graph.edit(), BodyId(0), part, pack, calls)?;
            let exec = graph.instantiate(has_priorities).map_err(|error| {
                let first = plans[0].label(0);
                error.at(format!("instantiating the graph that begins with {first}"))
            })?;
            instance.parts.push(exec);
        }
        Ok(instance)
    }

    /// Adds some nodes of a body. Their edges from earlier nodes are kept by the order of launches.
    fn emit(
        &mut self,
        graph: GraphRef<'_>,
        body: BodyId,
        ids: Range<usize>,
        pack: &Pack<'_>,
        calls: &Calls,
    ) -> Result<()> {
        let mut emitted = Vec::<Ends>::with_capacity(ids.len());
        for id in ids.clone().map(NodeId) {
            let node = self.ir.bodies[body.0][id].clone();
            let call = node.op.source().and_then(|at| Some((at, calls.get(at)?)));
            let ends = match call.filter(|(_, call)| !call.nodes.is_empty()) {
                Some((at, call)) => self
                    .add_call(graph, (body, id), at, call)
                    .map_err(pack.locate(at))?,
                None => {
                    let handle = self.add(graph, &node, pack, calls)?;
                    if let Op::Work(at) | Op::FlagTest(at, ..) = node.op {
                        self.place(at, (body, id), 0, handle);
                    }
                    Ends {
                        first: [handle].into(),
                        last: [handle].into(),
                    }
                }
            };
            let edge = match node.starts_early {
                true => Edge::PROGRAMMATIC,
                false => Edge::PLAIN,
            };
            let index_of = |id: &NodeId| id.0.checked_sub(ids.start);
            let dependencies = node.after.iter().filter_map(index_of);
            for &from in dependencies.flat_map(|earlier| &emitted[earlier].last) {
                for &to in &ends.first {
                    // SAFETY: both nodes were just added to this graph.
                    unsafe { graph.connect(from, to, edge) }?;
                }
            }
            emitted.push(ends);
        }
        Ok(())
    }

    fn place(&mut self, at: PackNode, (body, id): IrNode, piece: usize, handle: driver::Node) {
        self.placed[at.pass * self.plan_len + at.node].push(Placed {
            body,
            id,
            piece,
            handle,
            part: self.parts.len(),
            kept: KernelPatch::default(),
        });
    }

    /// Adds the nodes of a library call, with the edges between them.
    fn add_call(
        &mut self,
        graph: GraphRef<'_>,
        place: IrNode,
        at: PackNode,
        call: &Captured,
    ) -> Result<Ends> {
        let handles = call.nodes.iter().map(|node| graph.add_captured(node));
        let handles: SmallVec<[_; 4]> = handles.collect::<Result<_>>()?;
        for &(from, to, edge) in &call.edges {
            // SAFETY: both nodes were just added to this graph.
            unsafe { graph.connect(handles[from], handles[to], edge) }?;
        }
        let mut ends = Ends::default();
        for (piece, (node, handle)) in call.nodes.iter().zip(handles).enumerate() {
            self.place(at, place, piece, handle);
            ends.first.extend(node.is_first.then_some(handle));
            ends.last.extend(node.is_last.then_some(handle));
        }
        Ok(ends)
    }

    fn add(
        &mut self,
        graph: GraphRef<'_>,
        node: &Node,
        pack: &Pack<'_>,
        calls: &Calls,
    ) -> Result<driver::Node> {
        let locate = |error| match node.op.source() {
            Some(at) => pack.locate(at)(error),
            None => error,
        };
        // The first test of a condition is in the graph that holds its conditional node.
        if let Op::FlagTest(_, condition, test) = node.op
            && test != FlagTest::Gate
            && let handle @ None = &mut self.resources.conditions[condition.0]
        {
            *handle = Some(graph.new_condition().map_err(locate)?);
        }
        let Op::Conditional(_, condition, kind, ref bodies) = node.op else {
            let added = self.resources.with_task(node, pack, |task| graph.add(task));
            return added.map_err(locate);
        };
        let kind = match kind {
            ConditionalKind::If => driver::Conditional::If,
            ConditionalKind::While => driver::Conditional::While,
            ConditionalKind::Switch => driver::Conditional::Switch,
        };
        let condition = self.resources.conditions[condition.0].expect("a test comes first");
        let (handle, graphs) = graph
            .add_conditional(kind, condition, bodies.len())
            .map_err(locate)?;
        for (graph, &body) in graphs.into_iter().zip(bodies) {
            let len = self.ir.bodies[body.0].nodes.len();
            self.emit(graph, body, 0..len, pack, calls)?;
        }
        Ok(handle)
    }
}
