//! Choosing which edges are programmatic.
//!
//! This reads [`Input::held_back`], and assumes that no further kernel joins that list.

use super::Input;
use super::ir::{FlagTest, Ir, Node, NodeId, Op};
use crate::plan::Edges;

/// With more nodes than this side by side, programmatic edges were up to three times as slow.
const MAX_WIDTH: usize = 8;

/// Makes the edges into a kernel programmatic where it and all its dependencies are eligible.
pub(super) fn choose_edges(ir: &mut Ir, input: &Input<'_>) {
    // The driver accepts programmatic edges beside conditional nodes, but with version 580 such
    // graphs fault under compute-sanitizer.
    for body in ir.bodies.iter_mut().filter(|body| !body.has_conditional()) {
        let (depths, mut widths) = (body.depths(), vec![0; body.nodes.len()]);
        depths.iter().for_each(|&depth| widths[depth] += 1);
        for id in (0..body.nodes.len()).map(NodeId) {
            let ends: Vec<_> = body[id].after.iter().copied().chain([id]).collect();
            let is_eligible =
                |id: &NodeId| may_overlap(&body[*id], input) && widths[depths[id.0]] <= MAX_WIDTH;
            if (2..=MAX_WIDTH + 1).contains(&ends.len())
                && ends.iter().all(is_eligible)
                && !is_held_back(&body[id], input)
            {
                body[id].starts_early = true;
                for id in ends {
                    let has_own_wait = |at| input.edges(at) == Edges::Own;
                    body[id].is_variant = !body[id].op.source().is_some_and(has_own_wait);
                }
            }
        }
    }
}

/// Whether the node can be at either end of a programmatic edge.
pub(super) fn may_overlap(node: &Node, input: &Input<'_>) -> bool {
    match node.op {
        Op::Work(at) => node.is_transfer || input.edges(at) != Edges::Plain,
        // A loop's last test keeps a plain edge, since with a programmatic one driver 580 faults.
        Op::FlagTest(_, _, test) => test == FlagTest::Gate,
        Op::Empty | Op::Spacer | Op::Conditional(..) => false,
    }
}

pub(super) fn is_held_back(node: &Node, input: &Input<'_>) -> bool {
    (node.op.source()).is_some_and(|at| input.held_back.binary_search(&at).is_ok())
}
