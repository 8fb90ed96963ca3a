//! Adding the empty kernels that keep a graph clear of faults seen with driver 580.
//!
//! - A loop can hang where one node joins two conditionals, and a graph that ends in a conditional
//!   can fault with Xid 13 when it is launched again. So a spacer follows each conditional,
//!   unless a kernel of the plan already stands in that place.
//! - A graph that ends in a kernel that launches kernels is reported complete while those still
//!   run. So a spacer follows each such kernel.
//! - A short loop faults when other loops run beside it: with one kernel at any time, and with two
//!   or a chain of programmatic edges while another process shares the GPU. So a spacer precedes a
//!   loop's test, and a second one where the body may have no kernel of its own.

use super::Input;
use super::ir::{Body, Ir, Node, NodeId, Op};
use crate::plan::Kind;
use smallvec::smallvec;

pub(super) fn avoid_driver_faults(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        for _ in 0..missing_loop_spacers(body, input) {
            let Some(repeat) = body.nodes.pop() else {
                break;
            };
            let spacer = body.push(Op::Spacer, repeat.after);
            let id = body.push(repeat.op, smallvec![spacer]);
            body[id].guard = repeat.guard;
        }
        let missing = missing_spacers(body, input);
        if !missing.contains(&true) {
            continue;
        }
        // What the successors of each old node follow now.
        let mut ends = Vec::<NodeId>::with_capacity(body.nodes.len());
        for (mut node, needs_spacer) in std::mem::take(&mut body.nodes).into_iter().zip(missing) {
            node.after.iter_mut().for_each(|id| *id = ends[id.0]);
            let id = NodeId(body.nodes.len());
            body.nodes.push(node);
            ends.push(match needs_spacer {
                true => body.push(Op::Spacer, smallvec![id]),
                false => id,
            });
        }
    }
}

/// For each node, whether it needs a spacer and has none.
pub(super) fn missing_spacers(body: &Body, input: &Input<'_>) -> Vec<bool> {
    let mut dependents = vec![0; body.nodes.len()];
    for id in body.nodes.iter().flat_map(|node| &node.after) {
        dependents[id.0] += 1;
    }
    let kernel_of = |node: &Node| match node.op.kind(input.plans) {
        Some(Kind::Kernel(kind)) => Some(kind),
        _ => None,
    };
    let is_missing = |(id, node): (NodeId, &Node)| {
        let next = body.nodes.get(id.0 + 1);
        let only_dependent = next.filter(|next| dependents[id.0] == 1 && next.after[..] == [id]);
        match only_dependent {
            Some(Node { op: Op::Spacer, .. }) => false,
            // This does not hold for a kernel's children: a cut may come between the two kernels.
            Some(next) if node.op.is_conditional() => kernel_of(next).is_none(),
            _ => {
                node.op.is_conditional() || kernel_of(node).is_some_and(|it| it.launches_kernels())
            }
        }
    };
    body.iter().map(is_missing).collect()
}

/// How many more spacers must precede the body's last node, if that is a loop's test.
pub(super) fn missing_loop_spacers(body: &Body, input: &Input<'_>) -> usize {
    if !body.is_loop() {
        return 0;
    }
    let may_be_empty = |kind| matches!(kind, Kind::Join | Kind::Library { .. } | Kind::Select);
    let is_work = |node: &Node| match node.op {
        Op::Work(at) => !may_be_empty(input.kind(at)),
        Op::Empty | Op::Spacer => false,
        Op::FlagTest(..) | Op::Conditional(..) => true,
    };
    let before_test = || body.nodes.iter().rev().skip(1);
    let wanted: usize = if before_test().any(is_work) { 1 } else { 2 };
    let spacers = before_test().take_while(|node| matches!(node.op, Op::Spacer));
    wanted.saturating_sub(spacers.count())
}
