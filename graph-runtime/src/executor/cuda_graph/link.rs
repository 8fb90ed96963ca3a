//! Choosing which edges of one graph or body are programmatic.

use super::lower::{Item, Role, Test};
use crate::executor::At;
use crate::executor::tasks::Overlap;
use crate::kernel::KernelNode;
use crate::plan::{Kind, Plan};

/// Makes the edges into a kernel programmatic where it and all its dependencies are eligible.
pub(super) fn link(plans: &[Plan], mut items: Vec<Item>) -> Vec<Item> {
    // The driver accepts programmatic edges beside conditional nodes, but with version 580 such
    // graphs fault under compute-sanitizer.
    if items
        .iter()
        .any(|item| matches!(item.role, Role::Conditional { .. }))
    {
        return items;
    }
    let kernels: Vec<_> = items.iter().map(|item| as_kernel(plans, item)).collect();
    // Items at one depth are taken to run side by side.
    let (mut depths, mut blocks_at) = (Vec::<usize>::new(), vec![0u64; items.len()]);
    for (item, &(blocks, _)) in items.iter().zip(&kernels) {
        let depth = item
            .after
            .iter()
            .map(|&earlier| depths[earlier as usize] + 1)
            .max()
            .unwrap_or(0);
        blocks_at[depth] = blocks_at[depth].saturating_add(blocks);
        depths.push(depth);
    }
    for index in 0..items.len() {
        let after = items[index].after.clone();
        let is_source = |&at: &u32| kernels[at as usize].1;
        if kernels[index].1 && !after.is_empty() && after.iter().all(is_source) {
            items[index].starts_early = true;
            for linked in after.iter().map(|&at| at as usize).chain([index]) {
                items[linked].overlap = Overlap::Linked {
                    beside: blocks_at[depths[linked]] - kernels[linked].0,
                    guard: None,
                };
            }
        }
    }
    items
}

/// The item's number of blocks if it is a kernel, and whether it can have programmatic edges.
fn as_kernel(plans: &[Plan], item: &Item) -> (u64, bool) {
    match item.role {
        Role::Node(At { pass, node }) => match plans[pass].kind(node) {
            Kind::Kernel(kind) => (
                KernelNode::decode(plans[pass].words_of(node))
                    .geometry
                    .blocks(),
                kind.is_programmatic(),
            ),
            // What these launch is not known, so they count as filling the GPU.
            Kind::Library | Kind::Fill => (u32::MAX.into(), false),
            _ => (0, false),
        },
        Role::Test {
            test: Test::Gate, ..
        } => (1, true),
        // A loop's test keeps a plain edge, since with a programmatic one driver 580 faults.
        _ => (0, false),
    }
}
