//! A node's update hook: the place where an operation puts this launch's parameters.

use super::append::Follows;
use super::{Node, Operation, Recorder, Writer};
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

    /// Adds a timestamp for the profile, if one is being taken and events are allowed here.
    #[cold]
    pub(super) fn stamp(
        &mut self,
        name: &'static str,
        site: &'static Site,
        lane: Option<u32>,
        after: &[Node],
    ) -> Option<Node> {
        let stopwatch = self
            .stopwatch
            .as_mut()
            .filter(|_| self.open_conditionals == 0)?;
        let label = self
            .writer
            .plan
            .label_in(self.frame.scope, name, site, lane);
        match Timestamp::new(self.engine.device()) {
            Ok(timestamp) => {
                self.writer.timestamp(&timestamp);
                stopwatch.push((timestamp, label));
            }
            Err(error) => {
                self.fail_at(name, site, lane, error);
                return None;
            }
        }
        let follows = self.follow(after);
        Some(self.push("timestamp", site, lane, Kind::Timestamp, follows))
    }
}

impl<'r> Hook<'r> {
    /// Notes which stream of a stream array this is.
    #[inline]
    pub fn lane(self, index: usize) -> Self {
        Self {
            lane: Some(index as u32),
            ..self
        }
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

    /// What the source calls the operation, if a graph function called it.
    pub(crate) fn name_or(&self, otherwise: &'static str) -> &'static str {
        if self.site.name.is_empty() {
            otherwise
        } else {
            self.site.name
        }
    }

    /// Runs `add` on the place after `previous`, for operations that are several nodes in a row.
    pub(crate) fn then(
        &mut self,
        previous: Option<Node>,
        add: impl FnOnce(Hook<'_>) -> Node,
    ) -> Node {
        let after = if previous.is_some() {
            previous.as_slice()
        } else {
            self.after
        };
        add(Hook {
            recorder: self.recorder,
            site: self.site,
            after,
            lane: self.lane,
        })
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
        let follows = self.recorder.follow(self.after);
        write(&mut self.recorder.writer);
        self.recorder
            .push(name, self.site, self.lane, Kind::Kernel(kind), follows)
    }

    /// Runs `add` in a cold function, so that the caller's inlined path stays short.
    #[inline(always)]
    pub(crate) fn out_of_line(self, add: impl FnOnce(Hook<'_>) -> Node) -> Node {
        #[cold]
        #[inline(never)]
        fn call(
            recorder: &mut Recorder,
            site: &'static Site,
            after: &[Node],
            lane: Option<u32>,
            add: impl FnOnce(Hook<'_>) -> Node,
        ) -> Node {
            add(Hook {
                recorder,
                site,
                after,
                lane,
            })
        }
        call(self.recorder, self.site, self.after, self.lane, add)
    }

    #[inline(always)]
    pub(crate) fn refuse(self, name: &'static str, error: Error) -> Node {
        self.recorder.fail_at(name, self.site, self.lane, error);
        Node::NONE
    }

    /// Adds the node that `write` describes. For empty work it writes nothing, and returns
    /// `Kind::Join`.
    #[inline(always)]
    pub(crate) fn emit(
        self,
        name: &'static str,
        write: impl FnOnce(&mut Writer, &mut Kernels) -> Result<Kind>,
    ) -> Node {
        let Self {
            recorder,
            site,
            after,
            lane,
        } = self;
        let is_timed =
            recorder.stopwatch.is_some() && recorder.stamp(name, site, lane, after).is_some();
        let written = write(&mut recorder.writer, &mut recorder.kernels);
        let follows = match is_timed {
            true => Follows::Latest,
            false => recorder.follow(after),
        };
        let node = recorder.complete(name, site, lane, follows, written);
        if recorder.stopwatch.is_some() {
            return recorder.stamp(name, site, lane, &[node]).unwrap_or(node);
        }
        node
    }
}

impl Recorder {
    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        name: &'static str,
        site: &'static Site,
        lane: Option<u32>,
        follows: Follows,
        written: Result<Kind>,
    ) -> Node {
        let allowed = written.and_then(|kind| match barred_from_conditionals(kind) {
            Some(what) if self.open_conditionals > 0 => Err(not_in_conditional(what)),
            _ => Ok(kind),
        });
        match allowed {
            Ok(kind) => self.push(name, site, lane, kind, follows),
            Err(error) => {
                self.fail_at(name, site, lane, error);
                Node::NONE
            }
        }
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

#[cold]
fn not_in_conditional(what: &str) -> Error {
    error!(
        Unsupported,
        "CUDA does not allow {what} under `on_device!`; move it before or after that \
         statement"
    )
}
