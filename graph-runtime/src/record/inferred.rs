//! `streams(auto)`: marking the statements whose edges are inferred when the plan is complete.

use super::{Hook, Node, Origin, Recorder};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Kind, Mark, Site};

impl Recorder {
    /// As [`Recorder::node`], for a statement that need only follow those it conflicts with.
    /// `after` is the statement before it.
    #[inline(always)]
    pub fn statement<'r>(&'r mut self, site: &'static Site, after: &'r [Node]) -> Hook<'r> {
        let node = self.writer.plan.len() as u32;
        if !self.failed() {
            let mark = match std::mem::replace(&mut self.frame.has_marks, true) {
                false => Mark::First(node),
                true => Mark::Next(node),
            };
            let marks = &mut self.writer.plan.marks;
            // A long loop of statements that add no nodes must not grow the plan.
            if mark == Mark::First(node) || marks.last() != Some(&mark) {
                marks.push(mark);
            }
        }
        self.node(site, after)
    }

    /// A node that will follow all of the frame's marked statements.
    pub(super) fn join_statements(&mut self, site: &'static Site) -> Node {
        self.frame.has_marks = false;
        let len = self.writer.plan.len() as u32;
        let marks = &mut self.writer.plan.marks;
        marks.pop_if(|last| *last == Mark::Next(len));
        let is_empty = marks.pop_if(|last| *last == Mark::First(len)).is_some();
        let last = self.join_frame(site);
        if is_empty {
            return last;
        }
        let start = self.frame.start.0.checked_sub(self.base);
        let plan = &mut self.writer.plan;
        plan.marks.push(Mark::End {
            start: start.map(|start| start as u32),
            join: plan.len() as u32,
        });
        let follows = self.follow(&[last]);
        self.push(Origin::at("join", site), Kind::Join, follows)
    }

    /// Infers the current plan's edges and places its temporaries. Each depends on the other: edges
    /// decide which temporaries can share bytes, and their sizes limit what may run side by side.
    #[inline]
    pub(super) fn complete_plan(&mut self) -> Result<()> {
        self.find_temporaries()?;
        let plan = &mut self.writer.plan;
        if !plan.marks.is_empty() {
            let will_run = self.inspector.is_none() && !self.engine.is_preparing;
            self.inferences
                .apply(plan, &self.temporaries.usage, will_run);
        }
        let mut placed = self.place_temporaries();
        let lacks_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        if placed.as_ref().is_err_and(lacks_memory) && self.inferences.undo(&mut self.writer.plan) {
            placed = self.place_temporaries();
        }
        placed?;
        self.finish_temporaries()
    }
}
