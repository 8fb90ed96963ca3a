//! Ending a wide graph in one kernel.
//!
//! The driver spends about 0.4 us of the host's time on each node that nothing follows, at every
//! launch. An empty node after them saves none of that, and a kernel nearly all.

use super::Input;
use super::ir::{Ir, NodeId, NodeIds, Op};

/// With no more ends than this, the kernel would cost the GPU more than it saves.
const MAX_ENDS: usize = 16;

pub(super) fn gather(ir: &mut Ir, _: &Input<'_>) {
    let graph = &mut ir.bodies[0];
    let mut is_end = vec![true; graph.nodes.len()];
    for id in graph.nodes.iter().flat_map(|node| &node.after) {
        is_end[id.0] = false;
    }
    let ends = (0..is_end.len()).filter(|&id| is_end[id]).map(NodeId);
    let ends = NodeIds::from_iter(ends);
    if ends.len() > MAX_ENDS {
        graph.push(Op::Spacer, ends);
    }
}
