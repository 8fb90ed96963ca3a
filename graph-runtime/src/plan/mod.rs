//! The plan: what a launch will do, as plain data that every executor reads.

mod access;
mod geometry;
mod label;
mod parameters;
mod relocate;
mod shape;
mod words;

pub use crate::statement::Statement;
pub use geometry::Geometry;

pub(crate) use access::{Access, Pitch};
pub(crate) use geometry::volume;
pub(crate) use label::{Label, Origin, Scope, ScopeKind};
pub(crate) use parameters::*;
pub(crate) use relocate::{FirstUse, Mention, WaitingTable};
pub(crate) use shape::{Edges, KernelKind, Kind, Shape};
pub(crate) use words::{bytes_of, bytes_of_mut, push_value, take, write_value};

use crate::memory::Slot;
use std::ops::Range;

/// One statement of a graph function.
#[derive(Debug)]
pub struct Site {
    pub(crate) name: &'static str,
    /// The stream as the source names it; empty in a function with one stream.
    pub(crate) stream: &'static str,
    pub(crate) file: &'static str,
    pub(crate) line: u32,
    /// The priority that its stream declares.
    pub(crate) priority: Option<i32>,
}

impl Site {
    /// Describes a statement.
    pub const fn new(
        name: &'static str,
        stream: &'static str,
        file: &'static str,
        line: u32,
    ) -> Self {
        Self {
            name,
            stream,
            file,
            line,
            priority: None,
        }
    }

    /// Puts the statement on a stream that has a priority.
    pub const fn with_priority(mut self, priority: i32) -> Self {
        self.priority = Some(priority);
        self
    }
}

/// The site of the operation that is passed to `launch` itself.
pub(crate) static ROOT: Site = Site::new("", "", "", 0);

/// The name of the join that a `wait!` makes.
pub(crate) const WAIT: &str = "wait!";

/// The part of a flat list that belongs to `node`, given where each node's part ends.
#[inline(always)]
pub(crate) fn span(node: usize, end: impl Fn(usize) -> u32) -> Range<usize> {
    node.checked_sub(1).map_or(0, &end) as usize..end(node) as usize
}

/// As `==`, for lists that are often empty. An empty `Vec` points at an unmapped page, where a
/// `memcmp` of no bytes costs some processors as much as a third of a launch.
#[inline(always)]
pub(crate) fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

/// One node of a pack, which is a run of plans of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PackNode {
    pub pass: usize,
    pub node: usize,
}

/// Where a statement of a function with `streams(auto)` begins, by the index of its first node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    First(u32),
    Next(u32),
    /// The function ends in the node `join`. It follows the node `start`, if that is in this plan.
    End {
        start: Option<u32>,
        join: u32,
    },
}

/// What is known of a node besides its shape and its words.
#[derive(Clone, Copy)]
pub(crate) struct Details {
    pub origin: Origin,
    pub kind: Kind,
    pub scope: u32,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub shape: Shape,
    /// Every node's parameters. A node is patched exactly when its words change.
    pub words: Vec<u64>,
    /// Where each node's words and accesses end.
    pub ends: Vec<[u32; 2]>,
    pub details: Vec<Details>,
    pub accesses: Vec<Access>,
    pub pitches: Vec<Pitch>,
    /// Words that hold a slot until submission, and then the id of its allocation. The driver ties
    /// a copy to allocations, and a new one can have an old one's address.
    pub allocation_words: Vec<usize>,
    pub scopes: Vec<Scope>,
    pub marks: Vec<Mark>,
    /// Only on a host device, which fills a temporary with `0xff` before its first use.
    pub first_uses: Vec<FirstUse>,
    pub waiting_tables: Vec<WaitingTable>,
}

impl Plan {
    pub fn len(&self) -> usize {
        self.shape.len()
    }

    pub fn clear(&mut self) {
        self.shape.clear();
        self.words.clear();
        self.ends.clear();
        self.details.clear();
        self.accesses.clear();
        self.pitches.clear();
        self.allocation_words.clear();
        self.scopes.clear();
        self.marks.clear();
        self.first_uses.clear();
        self.waiting_tables.clear();
    }

    #[inline]
    pub fn kind(&self, node: usize) -> Kind {
        self.details[node].kind
    }

    #[inline]
    pub fn words_of(&self, node: usize) -> &[u64] {
        &self.words[span(node, |node| self.ends[node][0])]
    }

    /// Whether the plan may go on plain streams in place of a graph. There a conditional would block the
    /// host, and collectives could overlap otherwise than on the other ranks.
    pub fn suits_streams(&self) -> bool {
        let is_unsuited =
            |kind: Kind| matches!(kind, Kind::While { .. } | Kind::Select) || kind.is_direct();
        !(0..self.len()).any(|node| is_unsuited(self.kind(node)))
    }

    pub fn access_span(&self, node: usize) -> Range<usize> {
        span(node, |node| self.ends[node][1])
    }

    pub fn accesses_of(&self, node: usize) -> &[Access] {
        &self.accesses[self.access_span(node)]
    }

    pub fn pitch_of(&self, access: usize) -> Option<&Pitch> {
        let found = self.pitches.binary_search_by_key(&access, |it| it.access);
        found.ok().map(|at| &self.pitches[at])
    }

    /// The priority of the innermost stream around `node` that has one. It is part of the shape.
    pub fn priority_of(&self, node: usize) -> Option<i32> {
        let Details { origin, scope, .. } = self.details[node];
        let outward = |scope: &&Scope| {
            let is_outermost = matches!(scope.kind, ScopeKind::Launch(_));
            (!is_outermost).then(|| &self.scopes[scope.parent as usize])
        };
        let scopes = std::iter::successors(Some(&self.scopes[scope as usize]), outward);
        // The statements in an arm name their streams themselves.
        let mut calls = scopes.filter(|scope| matches!(scope.kind, ScopeKind::Function(_)));
        let inherited = || calls.find_map(|call| call.site.priority);
        origin.site.priority.or_else(inherited)
    }

    /// The first node that uses the allocation in `slot`.
    pub fn user_of(&self, slot: Slot) -> Option<usize> {
        let uses = |access: &Access| access.slot == slot && access.address != 0;
        (0..self.len()).find(|&node| self.accesses_of(node).iter().any(uses))
    }
}

#[cfg(test)]
#[path = "../../tests/unit/by_hand.rs"]
mod by_hand;
#[cfg(test)]
#[path = "../../tests/unit/plan.rs"]
mod tests;
