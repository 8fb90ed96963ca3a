//! A node's update hook: the place where an operation puts this launch's parameters.

use super::{Node, Operation, Origin, Recorder, Writer};
use crate::device::Device;
use crate::error::{Error, Result, error};
use crate::kernel::{Declaration, Kernels, Request};
use crate::plan::{Geometry, KernelId, KernelKind, Kind, Site};
use crate::resources::Timestamp;

/// A place in the graph, waiting for its operation.
#[must_use]
pub struct Hook<'r> {
    pub(super) recorder: &'r mut Recorder,
    pub(super) site: &'static Site,
    pub(super) after: &'r [Node],
    pub(super) lane: Option<u32>,
}

impl Recorder {
    /// The place after `after`, or at the start of the function if that is empty.
    #[inline(always)]
    pub fn node<'r>(&'r mut self, site: &'static Site, after: &'r [Node]) -> Hook<'r> {
        Hook {
            recorder: self,
            site,
            after,
            lane: None,
        }
    }
}

impl Hook<'_> {
    /// Notes which stream of a stream array this is.
    #[inline]
    pub fn lane(self, index: usize) -> Self {
        let lane = Some(index as u32);
        Self { lane, ..self }
    }

    /// Gives the node its operation for this launch, and returns what follows it.
    #[inline(always)]
    pub fn update(self, operation: impl Operation) -> Node {
        if self.recorder.failed() {
            Node::NONE
        } else {
            operation.record(self)
        }
    }

    #[inline]
    pub(crate) fn device(&self) -> &Device {
        self.recorder.engine.device()
    }

    #[inline(always)]
    pub(super) fn origin(&self, name: &'static str) -> Origin {
        let Self { site, lane, .. } = *self;
        Origin { name, site, lane }
    }

    /// Whether it stands under `on_device!`.
    #[inline]
    pub(crate) fn is_in_arm(&self) -> bool {
        self.recorder.open_conditionals > 0
    }

    /// What the source calls the operation, if a graph function called it.
    pub(crate) fn name_or(&self, otherwise: &'static str) -> &'static str {
        match self.site.name {
            "" => otherwise,
            name => name,
        }
    }

    /// The place after `previous`, if there is one, for operations that are several nodes in a row.
    pub(crate) fn next<'a>(&'a mut self, previous: Option<&'a Node>) -> Hook<'a> {
        Hook {
            recorder: self.recorder,
            after: previous.map_or(self.after, std::slice::from_ref),
            ..*self
        }
    }

    /// See [`Kernels::simple_call`]. No call is simple while a profile is being taken.
    #[inline(always)]
    pub(crate) fn simple_call(
        &self,
        declaration: &Declaration,
        request: &Request,
    ) -> Option<(KernelId, Geometry, KernelKind)> {
        if self.recorder.stopwatch.is_some() {
            return None;
        }
        self.recorder.kernels.simple_call(declaration, request)
    }

    /// As [`Hook::emit`], for a call that [`Hook::simple_call`] has accepted.
    #[inline(always)]
    pub(crate) fn emit_simple(
        self,
        name: &'static str,
        kind: KernelKind,
        write: impl FnOnce(&mut Writer),
    ) -> Node {
        let origin = self.origin(name);
        let follows = self.recorder.follow(self.after);
        write(&mut self.recorder.writer);
        self.recorder.push(origin, Kind::Kernel(kind), follows)
    }

    /// Runs `add` in a cold function, so that the caller's inlined path stays short.
    #[inline(always)]
    pub(crate) fn out_of_line(self, add: impl FnOnce(Hook<'_>) -> Node) -> Node {
        #[cold]
        #[inline(never)]
        fn call(work: impl FnOnce() -> Node) -> Node {
            work()
        }
        // A copy, so that only this path puts the hook in memory.
        let hook = Hook { ..self };
        call(move || add(hook))
    }

    #[inline(always)]
    pub(crate) fn refuse(self, name: &'static str, error: Error) -> Node {
        self.recorder.fail_at(self.origin(name), error)
    }

    /// Adds the node that `write` describes. For empty work it writes nothing, and returns
    /// `Kind::Join`.
    #[inline(always)]
    pub(crate) fn emit(
        self,
        name: &'static str,
        write: impl FnOnce(&mut Writer, &mut Kernels) -> Result<Kind>,
    ) -> Node {
        let origin = self.origin(name);
        let node = self.recorder.add(origin, self.after, write);
        self.recorder.stamp(origin, &[node]).unwrap_or(node)
    }
}

impl Recorder {
    /// As [`Hook::emit`], but leaves out a profile's closing timestamp.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        origin: Origin,
        after: &[Node],
        write: impl FnOnce(&mut Writer, &mut Kernels) -> Result<Kind>,
    ) -> Node {
        let started = self.stamp(origin, after);
        let follows = self.follow(started.as_ref().map_or(after, std::slice::from_ref));
        match write(&mut self.writer, &mut self.kernels) {
            Ok(kind) => match barred_from_conditionals(kind) {
                Some(what) if self.open_conditionals > 0 => self.refuse_in_arm(origin, what),
                _ => self.push(origin, kind, follows),
            },
            Err(error) => self.fail_at(origin, error),
        }
    }

    #[cold]
    fn refuse_in_arm(&mut self, origin: Origin, what: &str) -> Node {
        let error = error!(
            Unsupported,
            "CUDA does not allow {what} under `on_device!`; move it before or after that statement"
        );
        self.fail_at(origin, error)
    }

    /// Adds a timestamp for the profile, if one is being taken and events are allowed here.
    #[inline(always)]
    pub(super) fn stamp(&mut self, origin: Origin, after: &[Node]) -> Option<Node> {
        let is_timed = self.stopwatch.is_some() && self.open_conditionals == 0 && !self.failed();
        is_timed.then(|| self.add_timestamp(origin, after))
    }

    #[cold]
    fn add_timestamp(&mut self, origin: Origin, after: &[Node]) -> Node {
        let timestamp = match Timestamp::new(self.engine.device()) {
            Ok(timestamp) => timestamp,
            Err(error) => return self.fail_at(origin, error),
        };
        let label = self.label(origin);
        self.writer.timestamp(&timestamp);
        let stopwatch = self.stopwatch.get_or_insert_default();
        stopwatch.push((timestamp, label));
        let follows = self.follow(after);
        let name = "timestamp";
        self.push(Origin { name, ..origin }, Kind::Timestamp, follows)
    }
}

#[inline(always)]
fn barred_from_conditionals(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Callback => Some("a host callback"),
        Kind::Timestamp => Some("a timer"),
        Kind::Library { .. } if kind.is_direct() => {
            Some("an uncaptured library call, such as NCCL's,")
        }
        Kind::Copy { .. } if kind.is_direct() => Some("a copy between devices"),
        Kind::Kernel(kernel) if kernel.launches_kernels() => {
            Some("a kernel from a block with `dynamic_parallelism`")
        }
        _ => None,
    }
}
