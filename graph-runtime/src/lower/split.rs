//! Cutting a long graph into parts, so that the GPU starts on the first while the rest is patched.

use super::Input;
use super::ir::{Ir, Op};
use crate::plan::Kind;

/// Shorter graphs gain less than the gaps between parts cost.
const MIN_NODES: usize = 96;
const FIRST_PART: usize = 16;
const MAX_PARTS: usize = 5;
/// How many small kernels run in the time of a library call behind plain edges.
const LIBRARY_WEIGHT: usize = 4;

/// A cut goes only where everything before it precedes everything after it, so launching the parts
/// in order adds no ordering.
pub(super) fn split(ir: &mut Ir, input: &Input<'_>) {
    let graph = &ir.bodies[0];
    let starts = &mut ir.part_starts;
    let len = graph.nodes.len();
    // A pack of passes is launched while the GPU is busy, and a condition belongs to one graph.
    if len < MIN_NODES || input.plans.len() > 1 || ir.bodies.len() > 1 {
        return;
    }
    // Whether every node from here on depends on the node just before, or on a later one.
    let mut all_follow = vec![false; len];
    let mut lowest = usize::MAX;
    for (id, node) in graph.iter().rev() {
        lowest = lowest.min(node.after.iter().max().map_or(0, |latest| latest.0 + 1));
        all_follow[id.0] = lowest == id.0;
    }
    let mut has_successor = vec![false; len];
    // How many of the nodes so far have no successor yet.
    let mut ends = 0;
    // Patching a node takes about two thirds of the time that running a small one does, so each
    // part can be half as long again as the one before and still be ready in time.
    let mut wanted = FIRST_PART;
    // How many small kernels the latest part takes as long as.
    let mut weight = 0;
    for (id, node) in graph.iter() {
        let done = id.0 - starts[starts.len() - 1].0;
        let is_worth_it = done >= wanted && len - id.0 >= wanted && starts.len() < MAX_PARTS;
        // A spacer only does its job in the graph of the node before it, and a launch that fails
        // between two parts must not stop in the middle of an arm.
        let may_start_part = !matches!(node.op, Op::Spacer) && node.guard.is_none();
        if is_worth_it && ends == 1 && all_follow[id.0] && may_start_part {
            starts.push(id);
            wanted = weight + FIRST_PART.max(weight / 2);
            weight = 0;
        }
        weight += match node.op.kind(input.plans) {
            Some(Kind::Library { .. }) if !node.starts_early => LIBRARY_WEIGHT,
            _ => 1,
        };
        ends += 1;
        for earlier in &node.after {
            ends -= usize::from(!std::mem::replace(&mut has_successor[earlier.0], true));
        }
    }
}
