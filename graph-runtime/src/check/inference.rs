//! The edges of `streams(auto)`: each statement follows the earlier ones that it conflicts with.
//!
//! Such a function is recorded as one stream, with a [`Mark`] before each statement. When the plan is
//! complete, the edge into each statement is replaced. The edges inside a statement stay, so a
//! nested function keeps its own order.

use super::pieces::Pieces;
use super::recent::Recent;
use crate::error::Result;
use crate::memory::{Mode, Slot};
use crate::plan::{Access, Kind, Mark, Pitch, Plan, Shape, WAIT};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ops::Range;

/// A statement that would open a stream follows one that has had no successor for this many, so
/// that a long run of independent work stays within the limit on streams.
const MAX_WIDTH: usize = 2048;
/// See [`Crowd`].
const CROWD: usize = 16;

type Nodes = SmallVec<[u32; 4]>;

#[derive(Default)]
pub(crate) struct Inferences(Recent<Inference>);

struct Inference {
    recorded: Shape,
    marks: Vec<Mark>,
    accesses: Vec<u64>,
    pitches: Vec<Pitch>,
    ends: Vec<[u32; 2]>,
    inferred: Shape,
}

impl Inferences {
    /// Gives `plan` its inferred edges.
    pub fn apply(&mut self, plan: &mut Plan) -> Result<()> {
        let accesses = Access::as_words(&plan.accesses);
        let fits = |known: &Inference| {
            known.accesses == accesses
                && known.recorded == plan.shape
                && known.marks == plan.marks
                && known.pitches == plan.pitches
                && known.ends == plan.ends
        };
        let known = self.0.find_or_add(plan.len(), fits, || {
            Ok(Inference {
                recorded: plan.shape.clone(),
                marks: plan.marks.clone(),
                accesses: accesses.to_vec(),
                pitches: plan.pitches.clone(),
                ends: plan.ends.clone(),
                inferred: infer(plan),
            })
        })?;
        plan.shape.take_edges_of(&known.inferred);
        Ok(())
    }
}

fn infer(plan: &Plan) -> Shape {
    let nodes = 0..plan.len();
    let mut edges: Vec<_> = nodes.map(|node| plan.shape.dependencies_of(node)).collect();
    // For each function that is open, where its statements begin. Inner ones end first.
    let mut open = Vec::<Vec<u32>>::new();
    for &mark in &plan.marks {
        match mark {
            Mark::First(node) => open.push(vec![node]),
            Mark::Next(node) => open.last_mut().into_iter().for_each(|it| it.push(node)),
            Mark::End { start, join } => {
                let mut borders = open.pop().unwrap_or_default();
                borders.push(join);
                borders.dedup();
                let statements = borders.windows(2).map(|pair| pair[0]..pair[1]);
                connect(plan, start, &statements.collect::<Vec<_>>(), &mut edges);
            }
        }
    }
    plan.shape.with_edges(&edges)
}

/// Replaces the edges into `statements`, and into the join that follows them.
fn connect(plan: &Plan, start: Option<u32>, statements: &[Range<u32>], edges: &mut [Nodes]) {
    let (Some(first), Some(last)) = (statements.first(), statements.last()) else {
        return;
    };
    let mut conflicts = Conflicts::among(plan, first.start as usize..last.end as usize);
    let mut is_followed = vec![false; statements.len()];
    let ends_before = |index: usize, is_followed: &[bool]| -> Vec<usize> {
        (0..index).filter(|&at| !is_followed[at]).collect()
    };
    // A timer touches nothing, and would measure nothing if it did not part what is around it.
    let mut timer = None;
    let (mut oldest_end, mut crowd) = (0, Crowd::default());
    for (index, nodes) in statements.iter().enumerate() {
        let mut after = Vec::new();
        (nodes.clone()).for_each(|node| conflicts.note(node as usize, index, &mut after));
        after.extend(timer);
        if after.iter().all(|&at| at == index || is_followed[at]) {
            while oldest_end + MAX_WIDTH <= index && is_followed[oldest_end] {
                oldest_end += 1;
            }
            after.extend((oldest_end + MAX_WIDTH <= index).then_some(oldest_end));
        }
        if nodes.len() == 1 && plan.kind(nodes.start as usize) == Kind::Timestamp {
            after = ends_before(index, &is_followed);
            timer = Some(index);
        }
        after.sort_unstable();
        after.dedup();
        after.retain(|&earlier| earlier != index);
        crowd.shorten(index, &mut after);
        // The latest comes first, since a node stays on the stream of its first dependency.
        after.reverse();
        after.iter().for_each(|&at| is_followed[at] = true);
        if index == 0 {
            continue;
        }
        let after: Nodes = match after.is_empty() {
            true => start.into_iter().collect(),
            false => after.iter().map(|&at| statements[at].end - 1).collect(),
        };
        for node in nodes.clone() {
            let edges = &mut edges[node as usize];
            if let Some(at) = edges.iter().position(|&from| from == nodes.start - 1) {
                // A wait's last edge is its event's, which the user asked for.
                let is_wait = plan.details[node as usize].name == WAIT;
                let event = edges.last().copied().filter(|_| is_wait);
                edges.retain(|from| *from != nodes.start - 1);
                edges.insert_from_slice(at, &after);
                edges.extend(event);
            }
        }
    }
    let ends = ends_before(statements.len(), &is_followed);
    edges[last.end as usize] = ends.iter().map(|&at| statements[at].end - 1).collect();
}

/// At least [`CROWD`] statements that later ones keep following all together, as the readers of a sum
/// follow its terms. The [`CROWD`]th follower stands in for them, or the edges would be quadratic.
#[derive(Default)]
struct Crowd {
    members: Vec<usize>,
    followers: usize,
    stand_in: usize,
}

impl Crowd {
    /// `after` has the statements that `statement` follows, and stays sorted.
    fn shorten(&mut self, statement: usize, after: &mut Vec<usize>) {
        if after.len() < CROWD {
            return;
        }
        self.members.retain(|it| after.binary_search(it).is_ok());
        if self.members.len() < CROWD {
            (self.members, self.followers) = (after.clone(), 0);
        }
        if self.followers < CROWD {
            (self.followers, self.stand_in) = (self.followers + 1, statement);
            return;
        }
        after.retain(|it| self.members.binary_search(it).is_err());
        if let Err(at) = after.binary_search(&self.stand_in) {
            after.insert(at, self.stand_in);
        }
    }
}

/// For each piece of the memory that some statement writes, who has used it lately.
struct Conflicts<'a> {
    plan: &'a Plan,
    allocations: HashMap<Slot, (Pieces, Vec<History>)>,
    /// The host's state, which all callbacks may share.
    host: History,
}

/// Statements that use a piece in one mode follow those that used it in the mode before.
#[derive(Clone, Default)]
struct History {
    mode: Option<Mode>,
    current: SmallVec<[usize; 1]>,
    before: SmallVec<[usize; 1]>,
}

impl History {
    fn note(&mut self, mode: Mode, statement: usize, after: &mut Vec<usize>) {
        if mode == Mode::Write || self.mode != Some(mode) {
            self.before = std::mem::take(&mut self.current);
            self.mode = Some(mode);
        }
        if self.current.last() != Some(&statement) {
            self.current.push(statement);
        }
        if !after.ends_with(&self.before) {
            after.extend(&self.before);
        }
    }
}

fn effect(mode: Mode) -> Mode {
    match mode {
        Mode::Read | Mode::Atomic => mode,
        Mode::Write | Mode::RawRead | Mode::RawWrite => Mode::Write,
    }
}

impl<'a> Conflicts<'a> {
    fn among(plan: &'a Plan, nodes: Range<usize>) -> Self {
        let mut by_slot = HashMap::<_, Vec<_>>::new();
        for index in nodes.flat_map(|node| plan.access_span(node)) {
            let slot = plan.accesses[index].slot;
            by_slot.entry(slot).or_default().push(index);
        }
        let is_write = |&at: &usize| plan.accesses[at].mode != Mode::Read;
        by_slot.retain(|_, accesses| accesses.iter().any(is_write));
        let allocations = by_slot.into_iter().map(|(slot, accesses)| {
            let pieces = Pieces::of(plan, &accesses);
            let histories = vec![History::default(); pieces.len()];
            (slot, (pieces, histories))
        });
        Self {
            plan,
            allocations: allocations.collect(),
            host: History::default(),
        }
    }

    /// Notes a node of `statement`, and adds the statements that it conflicts with to `after`.
    fn note(&mut self, node: usize, statement: usize, after: &mut Vec<usize>) {
        if self.plan.kind(node) == Kind::Callback {
            self.host.note(Mode::Write, statement, after);
        }
        for index in self.plan.access_span(node) {
            let Access { slot, mode, .. } = self.plan.accesses[index];
            let Some((pieces, histories)) = self.allocations.get_mut(&slot) else {
                continue;
            };
            for row in pieces.rows(self.plan, index) {
                for history in &mut histories[pieces.within(&row)] {
                    history.note(effect(mode), statement, after);
                }
            }
        }
    }
}
