//! Cutting the graph where a node has to be issued to a stream, between two executables.

use super::Input;
use super::ir::{Ir, Node, NodeId, Op};

/// Starts a part at each direct node. The nodes after it that do not need it stay in its part, to
/// run beside it, and the first that does need it starts another.
///
/// Unlike those of `split`, these cuts may add order, though only from earlier nodes to later ones.
pub(super) fn cut_at_direct_nodes(ir: &mut Ir, input: &Input<'_>) {
    let mut latest = None;
    for (id, node) in ir.bodies[0].iter() {
        if is_direct(node, input) {
            ir.part_starts.push(id);
            latest = Some(id);
        } else if let Some(NodeId(direct)) = latest.take_if(|it| node.after.contains(it))
            && id.0 > direct + 1
        {
            ir.part_starts.push(id);
        }
    }
    ir.part_starts.sort_unstable();
    ir.part_starts.dedup();
}

pub(super) fn is_direct(node: &Node, input: &Input<'_>) -> bool {
    matches!(node.op, Op::Work(at) if input.kind(at).is_direct())
}
