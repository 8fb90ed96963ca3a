//! The driver's graphs for one IR: emitted, instantiated, patched and launched.

#![allow(unsafe_code, reason = "it launches graphs")]

mod update;

pub(super) use update::Setting;

use super::direct::Direct;
use super::nodes::NodeResources;
use super::{Captures, GraphBackend};
use crate::check::Layout;
use crate::context::Place;
use crate::driver::{self, Exec, Graph, GraphRef, KernelPatch, Stream};
use crate::error::{Error, Result};
use crate::executor::backend::Submission;
use crate::executor::pack::Pack;
use crate::lower::{
    BodyId, ConditionalKind, Input, Ir, Node, NodeId, Op, Target, is_overlap_doubtful, lower,
};
use crate::memory::Buffer;
use crate::plan::{Edges, Kind, PackNode};
use smallvec::SmallVec;
use std::ops::Range;

pub(super) struct Instance {
    /// Launched in order.
    parts: Vec<Exec>,
    /// What each part begins with, outside its graph, and the stream for those that run beside it.
    direct: Vec<Option<Direct>>,
    side: Option<Stream>,
    ir: Ir,
    target: Target,
    resources: NodeResources,
    /// For each node of each pass, the CUDA nodes that hold its parameters.
    placed: Vec<SmallVec<[Placed; 1]>>,
    plan_len: usize,
    /// Patches left until the parts before theirs have been launched, in order.
    deferred: Vec<(usize, PackNode)>,
    /// The nodes whose kernel or geometry the latest update changed, in order.
    resized: Vec<PackNode>,
    setting: Setting,
    /// The kernels that may read something before their wait, and were not held back for it.
    early_readers: Vec<PackNode>,
    /// It was built for the strategy of plain edges.
    pub is_plain: bool,
}

/// Whether an instance is to have programmatic edges.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    Never,
    Always,
    UnlessDoubtful,
}

struct Placed {
    body: BodyId,
    id: NodeId,
    /// It belongs to the source graph of `part`, or to a body in that.
    handle: driver::Node,
    part: usize,
    /// Its latest patch, unless more than a kernel's arguments have changed since.
    kept: KernelPatch,
}

impl Instance {
    /// Builds it for the cautious strategy, or for that of plain edges.
    pub fn new(
        backend: &GraphBackend,
        pack: &Pack<'_>,
        layout: &Layout,
        captures: &Captures,
        overlap: Overlap,
    ) -> Result<Self> {
        let overlaps = overlap != Overlap::Never;
        let (plans, target) = (pack.plans(), backend.target()?);
        let of_kind = |wanted: fn(Kind) -> bool| {
            pack.nodes()
                .filter(move |at| wanted(plans[at.pass].kind(at.node)))
        };
        let reads_early = |kind| matches!(kind, Kind::Kernel(it) if matches!(it.edges(), Edges::VariantReadingEarly | Edges::Own));
        let (held_back, early_readers): (Vec<_>, _) = (of_kind(reads_early).filter(|_| overlaps))
            .partition(|&at| update::reads_early_what_is_written(pack, at));
        let ir = lower(&Input {
            plans,
            steps: &layout.root,
            kernels: pack.kernels,
            target,
            overlaps,
            held_back: &held_back,
        })?;
        if overlap == Overlap::UnlessDoubtful && is_overlap_doubtful(&ir, plans) {
            return Self::new(backend, pack, layout, captures, Overlap::Never);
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
                loop_words: Buffer::zeros(Place::Gpu(backend.gpu), 2 * ir.conditions)?,
                prefetches: Vec::new(),
                survey: None,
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
            setting: Setting::CAUTIOUS,
            early_readers,
            is_plain: !overlaps,
        };
        let mut borders: Vec<_> = instance.ir.part_starts.iter().map(|id| id.0).collect();
        borders.push(instance.ir.bodies[0].nodes.len());
        for part in borders.windows(2) {
            let mut graph = Graph::new(backend.stream.context())?;
            let mut part = part[0]..part[1];
            (instance.direct).push(Direct::take_from(&mut part, &instance.ir, pack));
            instance.emit(graph.edit(), BodyId(0), part, pack, captures)?;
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
        captures: &Captures,
    ) -> Result<()> {
        let mut handles = Vec::with_capacity(ids.len());
        for id in ids.clone().map(NodeId) {
            let node = self.ir.bodies[body.0][id].clone();
            let handle = self.add(graph, (id, &node), pack, captures)?;
            for earlier in node
                .after
                .iter()
                .filter_map(|it| it.0.checked_sub(ids.start))
            {
                // SAFETY: both nodes were just added to this graph.
                unsafe { graph.connect(handles[earlier], handle, node.starts_early) }?;
            }
            if let Op::Work(at) | Op::FlagTest(at, ..) = node.op {
                let part = self.parts.len();
                self.placed[at.pass * self.plan_len + at.node].push(Placed {
                    body,
                    id,
                    handle,
                    part,
                    kept: KernelPatch::default(),
                });
            }
            handles.push(handle);
        }
        Ok(())
    }

    fn add(
        &mut self,
        graph: GraphRef<'_>,
        (id, node): (NodeId, &Node),
        pack: &Pack<'_>,
        captures: &Captures,
    ) -> Result<driver::Node> {
        let locate = |error| match node.op.source() {
            Some(at) => pack.locate(at)(error),
            None => error,
        };
        // The first test of a condition is in the graph that holds its conditional node.
        if let Op::FlagTest(_, condition, _) = node.op
            && let handle @ None = &mut self.resources.conditions[condition.0]
        {
            *handle = Some(graph.new_condition().map_err(locate)?);
        }
        let Op::Conditional(_, condition, kind, ref bodies) = node.op else {
            let added =
                (self.resources).with_task((id, node), pack, captures, |task| graph.add(task));
            return added.map_err(locate);
        };
        let kind = match kind {
            ConditionalKind::If => driver::Conditional::If,
            ConditionalKind::While => driver::Conditional::While,
            ConditionalKind::Switch => driver::Conditional::Switch,
        };
        let condition = self.resources.conditions[condition.0].expect("a test comes first");
        let (handle, graphs) =
            (graph.add_conditional(kind, condition, bodies.len())).map_err(locate)?;
        for (graph, &body) in graphs.into_iter().zip(bodies) {
            let len = self.ir.bodies[body.0].nodes.len();
            self.emit(graph, body, 0..len, pack, captures)?;
        }
        Ok(handle)
    }

    /// Leaves a node's patch until the parts before its own are running, if there are any.
    #[inline(always)]
    fn defer(&mut self, at: PackNode) -> bool {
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
    fn patch(&mut self, pack: &Pack<'_>, captures: &Captures, at: PackNode) -> Result<()> {
        for placed in &mut self.placed[at.pass * self.plan_len + at.node] {
            let exec = &mut self.parts[placed.part];
            if let Some(arguments) = pack.plans()[at.pass].kernel_arguments(at.node)
                // SAFETY: see `Placed::handle`. By `Placed::kept`, the kernel is the pack's.
                && unsafe { exec.patch_arguments(placed.handle, arguments, &mut placed.kept) }?
            {
                continue;
            }
            let node = &self.ir.bodies[placed.body.0][placed.id];
            // SAFETY: see `Placed::handle`.
            (self.resources).with_task((placed.id, node), pack, captures, |task| unsafe {
                exec.patch(placed.handle, task, &mut placed.kept)
            })?;
        }
        Ok(())
    }

    /// Leaves out graphs with conditionals, where driver 580 has faults, and those with callbacks,
    /// which may be waiting for this thread.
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
        captures: &Captures,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        for (&at, queue) in &self.resources.callbacks {
            queue.post(pack, at, to);
        }
        let mut next = 0;
        for part in 0..self.parts.len() {
            while let Some(&(_, at)) = self.deferred.get(next).filter(|(of, _)| *of <= part) {
                (self.patch(pack, captures, at)).map_err(pack.locate(at))?;
                next += 1;
            }
            // SAFETY: the part now holds the pack's parameters, and `stream` is the device's. The
            // executable keeps the rest of what its nodes name until its launches have finished.
            unsafe {
                let mut launch = || self.parts[part].launch(stream);
                match &self.direct[part] {
                    None => launch(),
                    Some(it) => {
                        it.issue(self.resources.gpu, pack, (stream, &mut self.side), launch)
                    }
                }
            }?;
        }
        self.deferred.clear();
        Ok(())
    }
}
