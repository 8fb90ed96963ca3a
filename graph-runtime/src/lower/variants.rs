//! The variants that must pass a trial before they are used.
//!
//! A variant has no read-only loads, which slows some kernels down and leaves others as they are.
//! That depends on how often their loops go round, so one kernel has a trial for each size of grid.

use super::Hardware;
use super::ir::Ir;
use crate::plan::{Edges, KernelId, Kind, Plan};
use std::cmp::Reverse;

/// Each trial takes several launches, so only the groups with the most nodes get one.
const MAX_GROUPS: usize = 16;

/// The nodes that run one kernel on about the same share of the GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KernelGroup {
    pub kernel: KernelId,
    pub share: u32,
}

impl Hardware<'_> {
    /// The node's kernel, if that has a variant which needs a trial.
    pub(super) fn kernel_on_trial(self, plan: &Plan, node: usize) -> Option<KernelId> {
        let kernel = plan.kernel_header(node)?.kernel();
        let has_variant = matches!(plan.kind(node), Kind::Kernel(it) if it.edges() != Edges::Plain);
        (has_variant && self.kernels[kernel.0 as usize].variant_needs_trial).then_some(kernel)
    }
}

impl Ir {
    /// The groups whose variants need a trial, each with its number of nodes.
    pub fn trial_groups(&self) -> Vec<(KernelGroup, u32)> {
        let mut groups = Vec::<(KernelGroup, u32)>::new();
        for group in self.nodes().filter_map(|node| node.occupancy.trial_group) {
            match groups.iter_mut().find(|(known, _)| *known == group) {
                Some((_, nodes)) => *nodes += 1,
                None => groups.push((group, 1)),
            }
        }
        groups.sort_by_key(|&(_, nodes)| Reverse(nodes));
        groups.truncate(MAX_GROUPS);
        groups
    }
}
