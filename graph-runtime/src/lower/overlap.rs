//! Choosing which edges are programmatic.
//!
//! This reads [`Input::held_back`], and assumes that no further kernel joins that list.

use super::Input;
use super::ir::{FlagTest, Ir, Node, Op};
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
        let is_eligible: Vec<_> = (body.nodes.iter().zip(depths))
            .map(|(node, depth)| may_overlap(node, input) && widths[depth] <= MAX_WIDTH)
            .collect();
        let mut has_early_dependent = vec![false; body.nodes.len()];
        for (id, node) in body.nodes.iter_mut().enumerate().rev() {
            node.starts_early = is_eligible[id]
                && (1..=MAX_WIDTH).contains(&node.after.len())
                && node.after.iter().all(|it| is_eligible[it.0])
                && !is_held_back(node, input);
            if node.starts_early {
                (node.after.iter()).for_each(|it| has_early_dependent[it.0] = true);
            }
            if node.starts_early || has_early_dependent[id] {
                let has_own_wait = |at| input.edges(at) == Edges::Own;
                node.is_variant = !node.op.source().is_some_and(has_own_wait);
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
