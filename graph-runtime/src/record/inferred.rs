//! `streams(auto)`: marking the statements whose edges are inferred when the plan is complete.

use super::{Hook, Node, Recorder};
use crate::error::Result;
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
        let (len, marks) = (self.writer.plan.len() as u32, &mut self.writer.plan.marks);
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
        self.push("join", site, None, Kind::Join, follows)
    }

    #[inline]
    pub(super) fn infer_edges(&mut self) -> Result<()> {
        match self.writer.plan.marks.is_empty() {
            true => Ok(()),
            false => self.inferences.apply(&mut self.writer.plan),
        }
    }
}
