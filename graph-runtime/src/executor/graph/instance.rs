//! The driver's graphs for one IR: what they hold, and patching and launching them.

#![allow(unsafe_code, reason = "it launches graphs")]

use super::captures::Calls;
use super::direct::Direct;
use super::nodes::NodeResources;
use crate::driver::{self, Exec, KernelPatch, Stream};
use crate::error::Result;
use crate::executor::pack::Pack;
use crate::executor::submission::Submission;
use crate::lower::{BodyId, Candidate, Ir, KernelGroup, Node, NodeId, Target};
use crate::plan::PackNode;
use smallvec::SmallVec;

pub(in crate::executor) struct Instance {
    /// Launched in order.
    pub(super) parts: Vec<Exec>,
    /// What each part begins with, outside its graph, and the stream for those that run beside it.
    pub(super) direct: Vec<Option<Direct>>,
    pub(super) side: Option<Stream>,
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
        let is_early = |index: usize| entry.early_slices >> index.min(63) & 1 != 0;
        let slices = plan.accesses_of(at.node).iter().enumerate();
        let early = slices.filter(|&(index, it)| is_early(index) && it.address != 0);
        let symbols = entry.early_symbols.iter().copied();
        let mut slots = early.map(|(_, it)| it.slot).chain(symbols);
        slots.any(|slot| pack.claims.writes(slot))
    })
}

pub(super) struct Placed {
    pub body: BodyId,
    pub id: NodeId,
    /// Its index among the nodes of a library call.
    pub piece: usize,
    /// It belongs to the source graph of `part`, or to a body in that.
    pub handle: driver::Node,
    pub part: usize,
    /// Its latest patch, unless more than a kernel's arguments have changed since.
    pub kept: KernelPatch,
}

impl Instance {
    /// Leaves a node's patch until the parts before its own are running, if there are any.
    #[inline(always)]
    pub(super) fn defer(&mut self, at: PackNode) -> bool {
        match &self.placed[at.pass * self.plan_len + at.node][..] {
            [only] if only.part > 0 => self.deferred.push((only.part, at)),
            _ => return false,
        }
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
