//! Appending a node with its dependencies, and keeping track of the nodes that end a frame.

use super::{Node, Origin, Recorder};
use crate::error::error;
use crate::plan::{Details, Kind, Site};

/// The most nodes between two cuts of a `#[relaunch]` loop, joins included.
const MAX_NODES: usize = 1 << 20;
const MAX_WORDS: usize = 1 << 27;

/// Shows that the next node's dependencies have been noted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Follows {
    /// The latest node alone. Most nodes do, and that needs no bookkeeping.
    Latest,
    /// The nodes that were added to the shape's list.
    Listed,
}

impl Recorder {
    /// For the start of a plan.
    pub(super) fn forget_nodes(&mut self) {
        self.latest = Node::NEVER;
        self.open.clear();
    }

    /// A handle from before the frame's start stands for that start.
    #[inline(always)]
    pub(super) fn not_before_start(&self, node: Node) -> Node {
        Node(node.0.max(self.frame.start.0))
    }

    /// Makes the next node follow `after`, or the frame's start if that is empty.
    #[inline(always)]
    pub(super) fn follow(&mut self, after: &[Node]) -> Follows {
        match *after {
            [only] if only.0 == self.latest.0 => Follows::Latest,
            [only] => self.follow_one(only),
            [] => self.follow_one(Node::NONE),
            _ => self.follow_all(after, None),
        }
    }

    fn follow_one(&mut self, node: Node) -> Follows {
        if self.not_before_start(node).0 == self.latest.0 {
            return Follows::Latest;
        }
        self.follow_all(&[node], None)
    }

    /// As [`Recorder::follow`], and also after `event`, which may be from before the frame.
    pub(super) fn follow_all(&mut self, after: &[Node], event: Option<Node>) -> Follows {
        let len = self.writer.plan.len() as u32;
        self.open.extend(len.checked_sub(1));
        if after.is_empty() {
            self.depend_on(self.frame.start);
        }
        for &node in after {
            self.depend_on(self.not_before_start(node));
        }
        if let Some(event) = event {
            self.depend_on(event);
        }
        Follows::Listed
    }

    #[inline(always)]
    fn depend_on(&mut self, node: Node) {
        let index = node.0.wrapping_sub(self.base);
        if index < self.writer.plan.len() as u64 {
            let index = index as u32;
            self.writer.plan.shape.dependencies.push(index);
            if self.open.pop_if(|last| *last == index).is_none()
                && let Ok(at) = self.open.binary_search(&index)
            {
                self.open.remove(at);
            }
        }
    }

    /// Completes a node from the words and accesses added since the last one.
    #[inline(always)]
    pub(super) fn push(&mut self, origin: Origin, kind: Kind, follows: Follows) -> Node {
        let plan = &mut self.writer.plan;
        let index = plan.len();
        let words = plan.words.len();
        plan.shape
            .push(origin.site, kind, follows == Follows::Latest);
        plan.ends.push([words as u32, plan.accesses.len() as u32]);
        plan.details.push(Details {
            origin,
            kind,
            scope: self.frame.scope,
        });
        self.latest = Node(self.base + index as u64);
        if index >= MAX_NODES || words > MAX_WORDS {
            self.refuse_size();
        }
        self.latest
    }

    #[cold]
    fn refuse_size(&mut self) {
        let error = error!(
            Limit,
            "the graph has grown past {MAX_NODES} nodes or 1 GiB of parameters; put \
             `#[relaunch]` on the loop, and call its function from functions with one stream \
             only"
        );
        let plan = &self.writer.plan;
        self.fail(error.at(plan.label(plan.len() - 1)));
    }

    /// One node that follows every node of the current frame.
    pub(super) fn join_frame(&mut self, site: &'static Site) -> Node {
        if self.failed() {
            return Node::NONE;
        }
        if self.frame.has_marks {
            return self.join_statements(site);
        }
        let len = self.writer.plan.len() as u32;
        if len == self.frame.first {
            return self.frame.start;
        }
        let from = self.open.partition_point(|&node| node < self.frame.first);
        if from == self.open.len() {
            return self.latest;
        }
        let ends = self.open.drain(from..).chain([len - 1]);
        self.writer.plan.shape.dependencies.extend(ends);
        self.push(Origin::at("join", site), Kind::Join, Follows::Listed)
    }
}
