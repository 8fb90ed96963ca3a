//! Graph functions as operations, inlined into their caller's graph.

use super::{Frame, Node, Operation, Origin, Recorder, operation};
use crate::error::{Error, Result, error};
use crate::plan::{Scope, ScopeKind, Site};

const MAX_DEPTH: usize = 256;

/// The operation that runs `body`. `streams` is how many it declares, or any larger number.
#[inline]
#[track_caller]
pub fn graph_function(
    name: &'static str,
    streams: usize,
    body: impl FnOnce(&mut Recorder),
) -> impl Operation {
    let body = |graph: &mut Recorder| {
        body(graph);
        Ok(())
    };
    fallible_graph_function(name, streams, body, |error| error)
}

/// As [`graph_function`], for a body that returns a `Result`.
#[inline]
#[track_caller]
pub fn fallible_graph_function<E>(
    name: &'static str,
    streams: usize,
    body: impl FnOnce(&mut Recorder) -> Result<(), E>,
    convert: impl FnOnce(E) -> Error,
) -> impl Operation {
    operation(name, move |hook| {
        let origin = hook.origin(name);
        let recorder = hook.recorder;
        let start = recorder.join(hook.after);
        if !recorder.enter(ScopeKind::Function(name), origin, start, streams > 1) {
            return Node::NONE;
        }
        let returned = body(recorder).map_err(convert);
        let end = recorder.leave(origin.site);
        if let Err(error) = returned {
            recorder.fail_at(origin, error);
        }
        end
    })
}

impl Recorder {
    /// Starts a frame whose streams fork from `start`; `false` if the launch has been refused.
    pub(super) fn enter(
        &mut self,
        kind: ScopeKind,
        call: Origin,
        start: Node,
        forks: bool,
    ) -> bool {
        let Origin { site, lane, .. } = call;
        if self.outer_frames.len() >= MAX_DEPTH {
            let error = error!(
                Limit,
                "graph functions nest more than {MAX_DEPTH} deep; turn the recursion into a loop"
            );
            self.fail_at(call, error);
        }
        if self.failed() {
            return false;
        }
        self.pin_priority(site);
        let scope = self.writer.plan.scopes.len() as u32;
        let is_arm = matches!(kind, ScopeKind::Arm(_));
        let outer_arm = self.current_scope().arm;
        self.writer.plan.scopes.push(Scope {
            parent: self.frame.scope,
            kind,
            site,
            lane,
            arm: if is_arm { scope } else { outer_arm },
        });
        self.outer_frames.push(self.frame);
        self.frame = Frame {
            start,
            first: self.writer.plan.len() as u32,
            scope,
            forks,
            is_alone: self.frame.is_alone && !self.frame.forks && !is_arm,
            has_marks: false,
        };
        true
    }

    /// A node's site does not show the priority of a call around it. So where such a call begins
    /// and ends is made part of the shape.
    #[inline]
    pub(super) fn pin_priority(&mut self, site: &'static Site) {
        if site.priority.is_some() {
            let call = std::ptr::from_ref(site).addr();
            self.writer.plan.shape.pin(call as u64);
        }
    }

    /// Ends the frame, and returns a node that follows all of its streams.
    pub(super) fn leave(&mut self, site: &'static Site) -> Node {
        let end = self.join_frame(site);
        self.pin_priority(site);
        // A long loop of calls that add no nodes must not grow the plan.
        let plan = &mut self.writer.plan;
        let last = plan.details.last();
        let is_empty = last.is_none_or(|last| last.scope < self.frame.scope);
        if is_empty && self.open_conditionals == 0 {
            plan.scopes.truncate(self.frame.scope as usize);
        }
        self.frame = self.outer_frames.pop().unwrap_or(super::ROOT_FRAME);
        end
    }
}
