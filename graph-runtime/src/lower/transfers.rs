//! Turning small copies and fills into kernels, so that they do not break a chain of programmatic
//! edges.
//!
//! This reads their sizes, and assumes that none grows past [`MAX_TRANSFER_BYTES`].

use super::Input;
use super::ir::{Ir, Op};
use super::overlap::may_overlap;
use crate::plan::{Kind, Plan, TaskWork, Work};

/// Beside a longer copy, the edges gain nothing worth having.
const SMALL_BYTES: usize = 1 << 20;
/// Past this the driver's copy may be the faster, so a patch to such a size rebuilds.
pub(crate) const MAX_TRANSFER_BYTES: usize = 8 << 20;

pub(super) fn use_kernels(ir: &mut Ir, input: &Input<'_>) {
    for body in ir.bodies.iter_mut().filter(|body| !body.has_conditional()) {
        if !body.nodes.iter().any(|node| may_overlap(node, input)) {
            continue;
        }
        for node in &mut body.nodes {
            if let Op::Work(at) = node.op {
                let bytes = transfer_bytes(&input.plans[at.pass], at.node);
                node.is_transfer = bytes.is_some_and(|bytes| bytes <= SMALL_BYTES);
            }
        }
    }
}

/// The size of a copy or fill that a kernel could do.
pub(crate) fn transfer_bytes(plan: &Plan, node: usize) -> Option<usize> {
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
