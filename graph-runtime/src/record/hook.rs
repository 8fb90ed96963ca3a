//! A node's update hook: the place where an operation puts this launch's parameters.

use super::{Node, Recorder, Writer};
use crate::Operation;
use crate::error::{Result, error};
use crate::kernel::Kernels;
use crate::plan::{Kind, Site};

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
        match stopwatch.next(self.engine.device(), label) {
            Ok(timestamp) => timestamp.write(&mut self.writer),
            Err(error) => {
                self.fail_at(name, site, lane, error);
                return None;
            }
        }
        self.depend_on_all(after);
        Some(self.push("timestamp", site, lane, Kind::Timestamp))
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
        let started = if recorder.stopwatch.is_some() {
            recorder.stamp(name, site, lane, after)
        } else {
            None
        };
        let after = if started.is_some() {
            started.as_slice()
        } else {
            after
        };
        let written = write(&mut recorder.writer, &mut recorder.kernels);
        let node = recorder.complete(name, site, lane, after, written);
        if started.is_some() {
            recorder.stamp(name, site, lane, &[node]).unwrap_or(node)
        } else {
            node
        }
    }
}

impl Recorder {
    #[inline(always)]
    pub(super) fn complete(
        &mut self,
        name: &'static str,
        site: &'static Site,
        lane: Option<u32>,
        after: &[Node],
        written: Result<Kind>,
    ) -> Node {
        let written = if self.open_conditionals > 0 {
            written.and_then(allow_in_conditional)
        } else {
            written
        };
        match written {
            Ok(kind) => {
                self.depend_on_all(after);
                self.push(name, site, lane, kind)
            }
            Err(error) => {
                self.fail_at(name, site, lane, error);
                Node::NONE
            }
        }
    }
}

#[inline(always)]
fn allow_in_conditional(kind: Kind) -> Result<Kind> {
    let what = match kind {
        Kind::Callback => "a host callback",
        Kind::Timestamp => "a timer",
        Kind::Kernel(kernel) if kernel.launches_kernels() => {
            "a kernel from a block with `dynamic_parallelism`"
        }
        _ => return Ok(kind),
    };
    Err(not_in_conditional(what))
}

#[cold]
fn not_in_conditional(what: &str) -> crate::Error {
    error!(
        Unsupported,
        "CUDA does not allow {what} under `on_device!`; move it before or after that \
         statement"
    )
}
