//! Turning small copies and fills into kernels, so that they do not break a chain of programmatic
//! edges, and can have guards.
//!
//! This reads their sizes, and assumes that none grows past [`MAX_TRANSFER_BYTES`].

use super::Input;
use super::ir::{Ir, Node, Op};
use super::overlap::can_wait;
use crate::plan::{Kind, Plan, TaskWork, Work};

/// Beside a longer copy, the edges gain nothing worth having.
const SMALL_BYTES: usize = 1 << 20;
/// Past this the driver's copy may be the faster, so a patch to such a size rebuilds.
pub(super) const MAX_TRANSFER_BYTES: usize = 8 << 20;

pub(super) fn use_kernels(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        let wants_kernels =
            |node: &Node| input.overlaps && (node.guard.is_some() || can_wait(node, input));
        if !body.nodes.iter().any(wants_kernels) {
            continue;
        }
        for node in &mut body.nodes {
            if let Op::Work(at) = node.op {
                node.is_transfer = is_small_transfer(&input.plans[at.pass], at.node);
            }
        }
    }
}

pub(super) fn is_small_transfer(plan: &Plan, node: usize) -> bool {
    transfer_bytes(plan, node).is_some_and(|bytes| bytes <= SMALL_BYTES)
}

/// The size of a copy or fill that a kernel could do.
pub(super) fn transfer_bytes(plan: &Plan, node: usize) -> Option<usize> {
    let is_on_device = match plan.kind(node) {
        Kind::Copy {
            to_host,
            from_host,
            pitched: _,
            between_devices,
        } => !to_host && !from_host && !between_devices,
        kind => matches!(kind, Kind::Memset { on_host: false } | Kind::Fill),
    };
    match is_on_device.then(|| plan.work(node))? {
        Work::Task(TaskWork::Copy(copy)) => (copy.planes == 1).then_some(copy.width * copy.rows),
        Work::Task(TaskWork::Memset(fill, _) | TaskWork::Fill(fill, _)) => {
            Some(fill.width * fill.count)
        }
        _ => None,
    }
}
