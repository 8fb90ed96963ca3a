//! Choosing which edges are programmatic.
//!
//! This reads [`Input::held_back`], and assumes that no further kernel joins that list.

use super::Input;
use super::ir::{FlagTest, Ir, Node, NodeId, Op};
use crate::plan::{Edges, Kind};

/// With more nodes than this side by side, programmatic edges were up to three times as slow.
const MAX_WIDTH: usize = 8;

/// Makes the edges into a kernel programmatic where it and all its dependencies allow that.
pub(super) fn choose_edges(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        let depths = body.depths();
        let mut widths = vec![0; body.nodes.len()];
        depths.iter().for_each(|&depth| widths[depth] += 1);
        let is_narrow = |id: NodeId| widths[depths[id.0]] <= MAX_WIDTH;
        let mut wants_trigger = vec![false; body.nodes.len()];
        for id in (0..body.nodes.len()).rev().map(NodeId) {
            let node = &body[id];
            let is_eligible = |&id: &NodeId| may_link(&body[id], node, input) && is_narrow(id);
            let starts_early = is_narrow(id)
                && (1..=MAX_WIDTH).contains(&node.after.len())
                && node.after.iter().all(is_eligible);
            for earlier in &node.after {
                wants_trigger[earlier.0] |= starts_early && input.call(node).is_none();
            }
            let is_linked = starts_early || wants_trigger[id.0];
            body[id].is_variant = match node.op {
                Op::Work(at) if !node.is_transfer && !input.has_variant(at) => false,
                Op::Work(_) => is_linked || node.guard.is_some(),
                _ => is_linked,
            };
            body[id].starts_early = starts_early;
        }
    }
}

/// Whether the node waits for its dependencies in its own code, or can be made to.
pub(super) fn can_wait(node: &Node, input: &Input<'_>) -> bool {
    match (&node.op, input.call(node)) {
        (_, Some(call)) => call.waits,
        (&Op::Work(at), _) => node.is_transfer || input.edges(at) != Edges::Plain,
        // A loop's last test keeps a plain edge, since with a programmatic one driver 580 faults.
        (&Op::FlagTest(_, _, test), _) => input.overlaps && test != FlagTest::Repeat,
        (Op::Spacer, _) => input.overlaps,
        (Op::Empty | Op::Conditional(..), _) => false,
    }
}

/// Whether the edge between two nodes can be programmatic.
pub(super) fn may_link(earlier: &Node, later: &Node, input: &Input<'_>) -> bool {
    let is_held_back = |at| input.held_back.binary_search(&at).is_ok();
    // A spacer only does its job behind plain edges.
    let may_start_early = can_wait(later, input)
        && !matches!(later.op, Op::Spacer)
        && !later.op.source().is_some_and(is_held_back);
    let may_precede = match (input.call(earlier), input.call(later)) {
        (Some(call), Some(_)) => call.ends_in_kernels,
        (Some(call), None) => call.ends_in_kernels && call.waits,
        // A library may read before its wait, so it starts no sooner than it would on a stream. That
        // is never during a copy or a fill, nor before the turn of a kernel that triggers by itself.
        (None, Some(_)) => matches!(
            earlier.op.kind(input.plans),
            Some(Kind::Kernel(kind)) if !kind.launches_kernels() && kind.edges() != Edges::Own
        ),
        (None, None) => can_wait(earlier, input),
    };
    may_start_early && may_precede
}
