//! The driver's graphs for one IR: emitted, instantiated, patched and launched.

#![allow(unsafe_code, reason = "it launches graphs")]

use super::backend::GraphBackend;
use super::captures::Calls;
use super::direct::Direct;
use super::nodes::NodeResources;
use crate::check::Layout;
use crate::context::Place;
use crate::driver::{self, Captured, Edge, Exec, Graph, GraphRef, KernelPatch, Stream};
use crate::error::{Error, Result};
use crate::executor::pack::Pack;
use crate::executor::submission::Submission;
use crate::lower::{
    BodyId, CallFacts, Candidate, ConditionalKind, FlagTest, Hardware, Input, Ir, KernelGroup,
    Node, NodeId, Op, Target, lower,
};
use crate::memory::Buffer;
use crate::plan::{Edges, Kind, PackNode};
use smallvec::SmallVec;
use std::ops::Range;

pub(in crate::executor) struct Instance {
    /// Launched in order.
    parts: Vec<Exec>,
    /// What each part begins with, outside its graph, and the stream for those that run beside it.
    direct: Vec<Option<Direct>>,
    side: Option<Stream>,
    pub ir: Ir,
    pub(super) target: Target,
    pub(super) resources: NodeResources,
    /// For each node of each pass, the CUDA nodes that hold its parameters.
    pub(super) placed: Vec<SmallVec<[Placed; 1]>>,
    pub(super) plan_len: usize,
    /// Patches left until the parts before theirs have been launched, in order.
    pub(super) deferred: Vec<(usize, PackNode)>,
    /// The nodes whose kernel or geometry the latest update changed, in order.
    pub(super) resized: Vec<PackNode>,
    pub setting: Setting,
    /// The variants that had passed their trials when it was built.
    pub proven: Vec<KernelGroup>,
    /// The kernels that may read something before their wait, and were not held back for it.
    pub(super) early_readers: Vec<PackNode>,
}

/// Whether an instance is to have programmatic edges.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::executor) enum Overlap {
    Never,
    Always,
    UnlessDoubtful,
}

/// How an instance's variants are told to run.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::executor) struct Setting {
    pub candidate: Candidate,
    /// Whether they note the time at which their turn comes.
    pub is_survey: bool,
}

impl Setting {
    pub const CAUTIOUS: Self = Self {
        candidate: Candidate::Cautious,
        is_survey: false,
    };
}

/// Whether the kernel could read, before its wait, an allocation that this launch writes.
pub(super) fn reads_early_what_is_written(pack: &Pack<'_>, at: PackNode) -> bool {
    let plan = &pack.plans()[at.pass];
    plan.kernel_header(at.node).is_some_and(|header| {
        let entry = pack.kernels.entry(header.kernel());
        let slices = (0..)
            .map(|index: u32| index.min(63))
            .zip(plan.accesses_of(at.node));
        let early =
            slices.filter(|(bit, it)| entry.early_slices >> bit & 1 != 0 && it.address != 0);
        let mut slots = early
            .map(|(_, it)| it.slot)
            .chain(entry.early_symbols.iter().copied());
        slots.any(|slot| pack.claims.writes(slot))
    })
}

pub(super) struct Placed {
    pub body: BodyId,
    pub id: NodeId,
    /// Its index among the nodes of a library call.
    piece: usize,
    /// It belongs to the source graph of `part`, or to a body in that.
    handle: driver::Node,
    part: usize,
    /// Its latest patch, unless more than a kernel's arguments have changed since.
    pub kept: KernelPatch,
}

/// The CUDA nodes of one node of the IR: those that follow its dependencies, and those that its
/// dependents follow. Only a library call can have several.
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
        let of_kind = |wanted: fn(Kind) -> bool| {
            pack.nodes()
                .filter(move |at| wanted(plans[at.pass].kind(at.node)))
        };
        let reads_early = |kind| matches!(kind, Kind::Kernel(it) if matches!(it.edges(), Edges::VariantReadingEarly | Edges::Own));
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
                default_priority: has_priorities
                    .then(|| backend.stream.priority())
                    .transpose()?,
            },
            ir,
            target,
            placed: (0..plans.len() * plans[0].len())
                .map(|_| SmallVec::new())
                .collect(),
            plan_len: plans[0].len(),
            deferred: Vec::new(),
            resized: Vec::new(),
            setting: Setting {
                candidate: if overlaps {
                    Candidate::Cautious
                } else {
                    Candidate::PlainEdges
                },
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
            instance
                .direct
                .push(Direct::take_from(&mut part, &instance.ir, pack));
            instance.emit(graph.edit(), BodyId(0), part, pack, calls)?;
            let locate = |error: Error| {
                let first = plans[0].label(0);
                error.at(format_args!(
                    "instantiating the graph that begins with {first}"
                ))
            };
            instance
                .parts
                .push(graph.instantiate(has_priorities).map_err(locate)?);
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
            let edge = if node.starts_early {
                Edge::PROGRAMMATIC
            } else {
                Edge::PLAIN
            };
            let dependencies = node
                .after
                .iter()
                .filter_map(|it| it.0.checked_sub(ids.start));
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

    fn place(
        &mut self,
        at: PackNode,
        (body, id): (BodyId, NodeId),
        piece: usize,
        handle: driver::Node,
    ) {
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
        place: (BodyId, NodeId),
        at: PackNode,
        call: &Captured,
    ) -> Result<Ends> {
        let handles = call.nodes.iter().map(|node| graph.add_captured(node));
        let handles: SmallVec<[_; 4]> = handles.collect::<Result<_>>()?;
        for &(from, to, edge) in &call.edges {
            // SAFETY: both nodes were just added to this graph.
            unsafe { graph.connect(handles[from], handles[to], edge) }?;
        }
        for (piece, &handle) in handles.iter().enumerate() {
            self.place(at, place, piece, handle);
        }
        let nodes = call.nodes.iter().zip(handles.iter().copied());
        Ok(Ends {
            first: nodes
                .clone()
                .filter_map(|(node, it)| node.is_first.then_some(it))
                .collect(),
            last: nodes
                .filter_map(|(node, it)| node.is_last.then_some(it))
                .collect(),
        })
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

    /// Leaves a node's patch until the parts before its own are running, if there are any.
    #[inline(always)]
    pub(super) fn defer(&mut self, at: PackNode) -> bool {
        let [
            Placed {
                part: part @ 1.., ..
            },
        ] = self.placed[at.pass * self.plan_len + at.node][..]
        else {
            return false;
        };
        self.deferred.push((part, at));
        true
    }

    #[inline]
    pub(super) fn patch(&mut self, pack: &Pack<'_>, calls: &Calls, at: PackNode) -> Result<()> {
        for placed in &mut self.placed[at.pass * self.plan_len + at.node] {
            let exec = &mut self.parts[placed.part];
            if let Some(arguments) = pack.plans()[at.pass].kernel_arguments(at.node)
                // SAFETY: see `Placed::handle`. `Instance::update` empties `kept` whenever more than
                // the arguments have changed, so its kernel and its grid are the pack's.
                && unsafe { exec.patch_arguments(placed.handle, arguments, &mut placed.kept) }?
            {
                continue;
            }
            if let Some(captured) = calls.get(at).and_then(|it| it.nodes.get(placed.piece)) {
                // SAFETY: see `Placed::handle`.
                unsafe { exec.patch_captured(placed.handle, captured) }?;
                continue;
            }
            let node = &self.ir.bodies[placed.body.0][placed.id];
            // SAFETY: see `Placed::handle`.
            self.resources.with_task(node, pack, |task| unsafe {
                exec.patch(placed.handle, task, &mut placed.kept)
            })?;
        }
        Ok(())
    }

    #[inline]
    pub fn is_plain(&self) -> bool {
        self.setting.candidate.has_plain_edges()
    }

    /// Allocates now what later patches would.
    pub fn reserve(&mut self, pack: &Pack<'_>) {
        self.deferred.reserve(self.placed.len());
        self.resized.reserve(self.placed.len());
        for placed in self.placed.iter_mut().flatten() {
            let node = &self.ir.bodies[placed.body.0][placed.id];
            // The same task was added without an error.
            let _ = self.resources.with_task(node, pack, |task| {
                placed.kept.reserve(task);
                Ok(())
            });
        }
    }

    /// Destroys the driver's graphs while their launches may still run. No launch may follow.
    ///
    /// This leaves out graphs with conditionals, where driver 580 has faults, and those with
    /// callbacks, which may be waiting for this thread.
    pub fn destroy_early(&mut self) {
        if self.ir.conditions == 0 && self.resources.callbacks.is_empty() {
            self.parts.clear();
        }
    }

    /// The instance has been built or patched for this pack.
    #[inline]
    pub fn launch(
        &mut self,
        stream: &Stream,
        pack: &mut Pack<'_>,
        calls: &Calls,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        for (&at, queue) in &self.resources.callbacks {
            queue.post(pack, at, to);
        }
        let mut issued = 0;
        let launched = self.launch_parts(stream, pack, calls, &mut issued);
        let rest = &self.ir.bodies[0].nodes[issued..];
        match rest.iter().find_map(Node::resumes_at) {
            Some(at) => {
                to.issued.set_to_all_before(at);
                let unlaunched = self.resources.callbacks.range(at..);
                unlaunched.for_each(|(_, queue)| queue.withdraw());
            }
            None => to.issued.set_to_plans(pack.plans().len()),
        }
        launched
    }

    /// The nodes whose patches the latest update left to the launch.
    pub fn deferred_nodes(&self) -> impl Iterator<Item = PackNode> {
        self.deferred.iter().map(|&(_, at)| at)
    }

    /// `issued` counts the nodes of the IR that have been launched.
    #[inline]
    fn launch_parts(
        &mut self,
        stream: &Stream,
        pack: &Pack<'_>,
        calls: &Calls,
        issued: &mut usize,
    ) -> Result<()> {
        let mut next = 0;
        for part in 0..self.parts.len() {
            while let Some(&(_, at)) = self.deferred.get(next).filter(|(of, _)| *of <= part) {
                self.patch(pack, calls, at).map_err(pack.locate(at))?;
                next += 1;
            }
            // SAFETY: the part now holds the pack's parameters, and `stream` is the device's. The
            // executable keeps the rest of what its nodes name until its launches have finished.
            unsafe {
                let exec = &mut self.parts[part];
                match &self.direct[part] {
                    None => exec.launch(stream),
                    Some(it) => {
                        it.issue(self.resources.gpu, pack, (stream, &mut self.side), || {
                            *issued += 1;
                            exec.launch(stream)
                        })
                    }
                }
            }?;
            let next_start = self.ir.part_starts.get(part + 1);
            *issued = next_start.map_or(self.ir.bodies[0].nodes.len(), |id| id.0);
        }
        Ok(())
    }
}
