//! The edges of `streams(auto)`: each statement follows the earlier ones that it conflicts with.
//!
//! Such a function is recorded as one stream, with a [`Mark`] before each statement. When the plan is
//! complete, the edge into each statement is replaced. The edges inside a statement stay, so a
//! nested function keeps its own order.
//!
//! The recorded edges are always right. So where running side by side would cost too much, in
//! streams, in memory or in builds, a plan gets fewer streams, down to the one that it was recorded on.

use super::order::Order;
use super::placement::{Demand, Usage, place};
use super::recent::{Footprint, Recent, room_for};
use super::touches::Touches;
use crate::memory::Mode;
use crate::plan::{Kind, Mark, Plan, Shape, WAIT};
use smallvec::SmallVec;
use std::ops::Range;

/// How many of a function's statements may run side by side, in the order in which these are tried.
/// A GPU has at most 32 queues for work, and the later analyses take time for each stream.
const WIDTHS: [usize; 5] = [32, 16, 8, 4, 2];
/// Temporaries that are used side by side cannot share bytes. The arena may grow by this many times
/// its size on one stream, which is enough for a pipeline of an upload, kernels and a download.
const EXTRA_ARENAS: u64 = 3;
const LEAST_EXTRA_BYTES: u64 = 32 << 20;
const MOST_EXTRA_BYTES: u64 = 256 << 20;
/// New edges need a build, which takes as long as several launches on streams. So after a first few,
/// a graph gets new edges only once in so many plans.
const PLANS_PER_NEW_EDGES: u32 = 512;
const FIRST_NEW_EDGES: u32 = 8;

type Nodes = SmallVec<[u32; 4]>;

#[derive(Default)]
pub(crate) struct Inferences {
    recent: Recent<Inference>,
    /// How many more plans it takes to pay for the new edges so far.
    debt: u32,
}

#[derive(Default)]
struct Inference {
    recorded: Shape,
    marks: Vec<Mark>,
    footprint: Footprint,
    demands: Vec<Demand>,
    inferred: Shape,
}

impl Inferences {
    /// Gives `plan` its inferred edges. If those of its body keep changing and it `may_settle`, it
    /// keeps the recorded ones, which hold for any accesses.
    pub fn apply(&mut self, plan: &mut Plan, usage: &Usage, may_settle: bool) {
        self.debt = self.debt.saturating_sub(1);
        let has_body = |it: &Inference| it.recorded == plan.shape && it.marks == plan.marks;
        let fits = |it: &Inference| {
            it.footprint.is_of(plan) && it.demands == usage.demands && has_body(it)
        };
        if !self.recent.recall(fits) {
            let is_charged = may_settle && self.recent.0.iter().any(has_body);
            if is_charged && self.debt > FIRST_NEW_EDGES * PLANS_PER_NEW_EDGES {
                return;
            }
            let inferred = widest_affordable(plan, usage);
            if is_charged && self.recent.0.iter().all(|it| it.inferred != inferred) {
                self.debt += PLANS_PER_NEW_EDGES;
            }
            let new = self.recent.add(room_for(plan));
            new.recorded.clone_from(&plan.shape);
            new.marks.clone_from(&plan.marks);
            new.footprint.copy_from(plan);
            new.demands.clone_from(&usage.demands);
            new.inferred = inferred;
        }
        plan.shape.take_edges_of(&self.recent.0[0].inferred);
    }

    /// Gives `plan` its recorded edges back, and to later plans like it too; `false` if it has them.
    pub fn undo(&mut self, plan: &mut Plan) -> bool {
        let is_applied = |it: &&mut Inference| {
            it.inferred == plan.shape && it.recorded != plan.shape && it.footprint.is_of(plan)
        };
        let Some(applied) = self.recent.0.first_mut().filter(is_applied) else {
            return false;
        };
        applied.inferred.take_edges_of(&applied.recorded);
        plan.shape.take_edges_of(&applied.recorded);
        true
    }
}

/// The shape with the most streams that stays within the limits on streams and on temporaries.
fn widest_affordable(plan: &Plan, usage: &Usage) -> Shape {
    let unshared: u64 = usage.demands.iter().map(|demand| demand.bytes).sum();
    let arena_with = |shape: &Shape| {
        let order = Order::of(shape).ok()?;
        match unshared {
            ..=LEAST_EXTRA_BYTES => Some(0),
            _ => Some(place(plan, &order, usage).bytes),
        }
    };
    let least = arena_with(&plan.shape).unwrap_or(0);
    let most = least + (EXTRA_ARENAS * least).clamp(LEAST_EXTRA_BYTES, MOST_EXTRA_BYTES);
    let mut shapes = WIDTHS.into_iter().map(|width| infer(plan, width));
    let affordable = shapes.find(|shape| arena_with(shape).is_some_and(|bytes| bytes <= most));
    affordable.unwrap_or_else(|| plan.shape.clone())
}

fn infer(plan: &Plan, width: usize) -> Shape {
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
                connect(plan, start, &borders, width, &mut edges);
            }
        }
    }
    plan.shape.with_edges(&edges)
}

/// Only reads give the same result in any order. Atomic updates do not: an exchange and an addition,
/// two additions of floats, or two kernels that take their places in a list from one counter.
fn effect(mode: Mode) -> Mode {
    match mode {
        Mode::Read => Mode::Read,
        Mode::Write | Mode::Atomic | Mode::RawRead | Mode::RawWrite => Mode::Write,
    }
}

/// A timer, or a callback that names no memory, is there for its place among the other statements.
/// A timer's node has an access, which the timestamps of a profile have not.
fn is_barrier(plan: &Plan, node: usize) -> bool {
    match plan.kind(node) {
        Kind::Timestamp => !plan.accesses_of(node).is_empty(),
        Kind::Callback => plan.accesses_of(node).is_empty(),
        _ => false,
    }
}

/// Replaces the edges into a function's statements, and into the join that follows them. `borders`
/// has the first node of each statement, and then that join.
fn connect(plan: &Plan, start: Option<u32>, borders: &[u32], width: usize, edges: &mut [Nodes]) {
    let &[first, .., join] = borders else {
        return;
    };
    let accesses_of = |nodes: &Range<u32>| {
        plan.access_span(nodes.start as usize).start..plan.access_span(nodes.end as usize - 1).end
    };
    let last_nodes = |statements: &[u32]| -> Nodes {
        let last_node = |&statement: &u32| borders[statement as usize + 1] - 1;
        statements.iter().map(last_node).collect()
    };
    let mut touches = Touches::new(plan, accesses_of(&(first..join)), effect);
    // This is the order of the statements, not of their nodes.
    let mut order = Order::default();
    let mut barrier = None;
    let mut callback = None;
    let mut after = Vec::new();
    for (statement, nodes) in (0..).zip(borders.windows(2).map(|pair| pair[0]..pair[1])) {
        after.clear();
        after.extend(barrier);
        for access in accesses_of(&nodes) {
            touches.find_conflicts(access, |earlier| after.push(earlier));
        }
        let mut each_node = nodes.start as usize..nodes.end as usize;
        // Callbacks may share any of the host's state.
        if each_node.clone().any(|it| plan.kind(it) == Kind::Callback) {
            after.extend(callback.replace(statement));
        }
        if each_node.any(|node| is_barrier(plan, node)) {
            after.extend(order.tails());
            barrier = Some(statement);
        }
        order.add_within(width, &mut after);
        accesses_of(&nodes).for_each(|access| touches.note(access, statement, &order));
        match (statement, after.is_empty()) {
            (0, _) => {}
            (_, true) => redirect(plan, nodes, start.as_slice(), edges),
            (_, false) => redirect(plan, nodes, &last_nodes(&after), edges),
        }
    }
    let mut ends = order.tails().to_vec();
    order.drop_implied(&mut ends);
    edges[join as usize] = last_nodes(&ends);
}

/// Makes a statement's nodes follow `after` in place of the statement that was recorded before it.
fn redirect(plan: &Plan, nodes: Range<u32>, after: &[u32], edges: &mut [Nodes]) {
    let previous = nodes.start - 1;
    for node in nodes {
        let edges = &mut edges[node as usize];
        if let Some(at) = edges.iter().position(|&from| from == previous) {
            // A wait's last edge is its event's, which the user asked for.
            let is_wait = plan.details[node as usize].origin.name == WAIT;
            let event = edges.last().copied().filter(|_| is_wait);
            edges.retain(|from| *from != previous);
            edges.insert_from_slice(at, after);
            edges.extend(event);
        }
    }
}
