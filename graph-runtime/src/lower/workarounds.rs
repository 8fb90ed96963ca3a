//! Adding the empty kernels that keep a graph clear of faults seen with driver 580.
//!
//! - A loop can hang where one node joins two conditionals, and a graph that ends in a conditional
//!   can fault with Xid 13 when it is launched again. So a spacer follows each conditional.
//! - A graph that ends in a kernel that launches kernels is reported complete while those still
//!   run. So a spacer follows each such kernel.
//! - A loop of a single kernel faults with Xid 13 when other work runs beside it. So a spacer
//!   precedes a loop's test where that could be the only kernel.

use super::Input;
use super::ir::{Body, Ir, Node, NodeId, Op};
use crate::plan::Kind;
use smallvec::smallvec;

pub(super) fn avoid_driver_faults(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        if is_loop_of_one_kernel(body, input)
            && let Some(repeat) = body.nodes.pop()
        {
            let spacer = body.push(Op::Spacer, repeat.after);
            body.push(repeat.op, smallvec![spacer]);
        }
        if !body.nodes.iter().any(|node| needs_spacer(node, input)) {
            continue;
        }
        // What the successors of each old node follow now.
        let mut ends = Vec::<NodeId>::with_capacity(body.nodes.len());
        for mut node in std::mem::take(&mut body.nodes) {
            node.after.iter_mut().for_each(|id| *id = ends[id.0]);
            let id = NodeId(body.nodes.len());
            let needs_spacer = needs_spacer(&node, input);
            body.nodes.push(node);
            ends.push(if needs_spacer {
                body.push(Op::Spacer, smallvec![id])
            } else {
                id
            });
        }
    }
}

pub(super) fn needs_spacer(node: &Node, input: &Input<'_>) -> bool {
    node.op.is_conditional()
        || matches!(node.op.kind(input.plans), Some(Kind::Kernel(it)) if it.launches_kernels())
}

pub(super) fn is_loop_of_one_kernel(body: &Body, input: &Input<'_>) -> bool {
    let may_do_nothing = |node: &Node| match node.op {
        Op::Work(at) => matches!(
            input.kind(at),
            Kind::Join | Kind::Library { .. } | Kind::Select
        ),
        Op::Empty => true,
        Op::Spacer | Op::FlagTest(..) | Op::Conditional(..) => false,
    };
    body.is_loop() && body.nodes.iter().rev().skip(1).all(may_do_nothing)
}
