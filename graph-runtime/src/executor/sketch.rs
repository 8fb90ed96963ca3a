//! A pack as the chooser sees it: what its nodes cost the host, and a number for each.

use super::changes::Changes;
use super::chooser::Costs;
use super::pack::Pack;
use crate::plan::{FillHeader, KernelHeader, Kind, PackNode};
use rustc_hash::FxHasher;
use std::hash::Hasher;

/// Patches of fewer kernels than this are not worth avoiding.
const LEAST_KERNELS: usize = 12;

/// To patch a node, to issue it to a stream, and to build it, in tenths of a microsecond. These
/// are typical of an H100's host; only their ratios matter.
fn costs_of(kind: Kind) -> [u32; 3] {
    match kind {
        Kind::Join | Kind::Arm | Kind::End => [0, 0, 0],
        _ if kind.is_direct() => [0, 0, 0],
        Kind::Library { .. } => [20, 60, 100],
        Kind::Copy { .. } | Kind::Memset { .. } => [15, 30, 80],
        Kind::Kernel(_) | Kind::Fill | Kind::Callback | Kind::Timestamp => [7, 25, 80],
        Kind::While { .. } | Kind::Select => [7, 25, 200],
    }
}

/// What it costs to capture so many library calls, in the same unit.
pub(super) fn capture_cost(calls: usize) -> u32 {
    130 * calls as u32
}

pub(super) fn costs(pack: &Pack<'_>) -> Costs {
    let plan = &pack.plans()[0];
    let passes = pack.plans().len();
    let each = |column: usize| (0..plan.len()).map(move |node| costs_of(plan.kind(node))[column]);
    let total = |column| each(column).sum::<u32>() * passes as u32;
    Costs {
        patches: Vec::from_iter(each(0)).repeat(passes),
        build: total(2),
        streams: plan.suits_streams().then(|| total(1)),
    }
}

/// Whether another executable could save enough to look for one. The passes of a pack differ in
/// their kernels' arguments as a rule.
#[inline]
pub(super) fn is_worth_a_search(pack: &Pack<'_>, changes: &Changes) -> bool {
    let plans = pack.plans();
    // What is patched of a conditional is the kernel that tests its flag.
    let is_kernel = |at: &PackNode| {
        let kind = plans[0].kind(at.node);
        matches!(kind, Kind::Kernel(_) | Kind::While { .. } | Kind::Select)
    };
    let are_many = plans.len() == 1 && changes.nodes.len() >= LEAST_KERNELS;
    changes.exceed_scalars && (are_many || !changes.nodes.iter().all(is_kernel))
}

/// A node's number stands for its geometry and slices. A kernel's scalars, a fill's value and a
/// loop's cap are left out, since a position or a time step would make every launch look new.
pub(super) fn sketch(pack: &Pack<'_>, nodes: &mut Vec<u32>) {
    nodes.clear();
    for plan in pack.plans() {
        nodes.extend((0..plan.len()).map(|node| {
            let words = plan.words_of(node).iter().copied();
            match plan.kind(node) {
                Kind::Kernel(_) => {
                    let addresses = plan.accesses_of(node).iter().map(|it| it.address);
                    number(words.take(KernelHeader::WORDS).chain(addresses))
                }
                Kind::Memset { .. } | Kind::Fill => number(words.take(size_of::<FillHeader>() / 8)),
                Kind::While { .. } | Kind::Select => number(words.take(1)),
                _ => number(words),
            }
        }));
    }
}

#[inline]
fn number(words: impl Iterator<Item = u64>) -> u32 {
    let mut hasher = FxHasher::default();
    // A product carries a change upwards only, so the high half is folded in first.
    words.for_each(|word| hasher.write_u64(word ^ word >> 32));
    hasher.finish() as u32
}

#[cfg(test)]
#[path = "../../tests/unit/sketch.rs"]
mod tests;
