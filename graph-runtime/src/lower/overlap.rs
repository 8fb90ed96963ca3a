//! Choosing which edges are programmatic.

use super::ir::{FlagTest, Ir, Node, NodeId, Op};
use super::{Input, Target};
use crate::plan::{Geometry, Kind};

/// Makes the edges into a kernel programmatic where it and all its dependencies are eligible.
pub(super) fn choose_edges(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        // The driver accepts programmatic edges beside conditional nodes, but with version 580 such
        // graphs fault under compute-sanitizer.
        if body.nodes.iter().any(|node| node.op.is_conditional()) {
            continue;
        }
        // Nodes at one depth are taken to run side by side.
        let (mut depths, mut blocks_at) = (Vec::<usize>::new(), vec![0u64; body.nodes.len()]);
        for node in &body.nodes {
            let depth = node
                .after
                .iter()
                .map(|id| depths[id.0] + 1)
                .max()
                .unwrap_or(0);
            blocks_at[depth] = blocks_at[depth].saturating_add(blocks(node, input));
            depths.push(depth);
        }
        for id in (0..body.nodes.len()).map(NodeId) {
            let linked: Vec<_> = body[id].after.iter().copied().chain([id]).collect();
            if linked.len() > 1 && linked.iter().all(|&id| may_overlap(&body[id], input)) {
                body[id].starts_early = true;
                for id in linked {
                    body[id].beside = Some(blocks_at[depths[id.0]] - blocks(&body[id], input));
                }
            }
        }
    }
}

/// Whether the node can be at either end of a programmatic edge.
pub(super) fn may_overlap(node: &Node, input: &Input<'_>) -> bool {
    match node.op {
        Op::Work(at) => matches!(input.kind(at), Kind::Kernel(kind) if kind.is_programmatic()),
        // A loop's last test keeps a plain edge, since with a programmatic one driver 580 faults.
        Op::FlagTest(_, _, test) => test == FlagTest::Gate,
        Op::Empty | Op::Spacer | Op::Conditional(..) => false,
    }
}

fn blocks(node: &Node, input: &Input<'_>) -> u64 {
    let Op::Work(at) = node.op else {
        return may_overlap(node, input).into();
    };
    match input.plans[at.pass].kernel_header(at.node) {
        Some(header) => header.geometry().blocks(),
        // What these launch is not known, so they count as filling the GPU.
        None if matches!(input.kind(at), Kind::Library | Kind::Fill) => u32::MAX.into(),
        None => 0,
    }
}

/// Whether a kernel should let its dependents start as soon as it runs, rather than as it ends.
///
/// Started dependents sit on multiprocessors until they may go on. That hides their launch latency
/// on a GPU with room to spare, and costs up to half the speed on a full one. Beside other branches
/// they also crowd the running blocks together, so the bar is higher there.
pub(crate) fn triggers_early(target: &Target, geometry: &Geometry, beside: u64) -> bool {
    let multiprocessors = u64::from(target.multiprocessors);
    let capacity = multiprocessors * u64::from(target.threads_per_multiprocessor);
    match beside {
        0 => geometry.blocks() <= 4 * multiprocessors && geometry.threads() <= capacity / 2,
        _ => geometry.blocks().saturating_add(beside) <= multiprocessors * 3 / 4,
    }
}
