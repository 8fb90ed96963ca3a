//! Cutting a long graph into parts, so that the GPU starts on the first while the rest is patched.

use super::lower::{Item, Role};

/// Shorter graphs gain less than the gaps between parts cost.
const MIN_ITEMS: usize = 96;
const FIRST_PART: usize = 16;
const MAX_PARTS: usize = 5;

/// The index at which each part starts. A cut goes only where everything before it precedes
/// everything after it, so launching the parts in order adds no ordering.
pub(super) fn part_starts(items: &[Item]) -> Vec<usize> {
    let mut starts = vec![0];
    if items.len() < MIN_ITEMS {
        return starts;
    }
    // Whether every item from here on depends on the item just before, or on a later one.
    let mut all_follow = vec![false; items.len()];
    let mut lowest = usize::MAX;
    for (index, item) in items.iter().enumerate().rev() {
        lowest = lowest.min(
            item.after
                .iter()
                .max()
                .map_or(0, |&latest| latest as usize + 1),
        );
        all_follow[index] = lowest == index;
    }
    let (mut has_successor, mut ends) = (vec![false; items.len()], 0);
    // Patching a node takes about two thirds of the time that running a small one does, so each
    // part can be half as long again as the one before and still be ready in time.
    let (mut start, mut wanted) = (0, FIRST_PART);
    for (index, item) in items.iter().enumerate() {
        let is_worth_it =
            index - start >= wanted && items.len() - index >= wanted && starts.len() < MAX_PARTS;
        // A drain only waits for the children of a kernel in its own graph.
        if is_worth_it && ends == 1 && all_follow[index] && !matches!(item.role, Role::Drain) {
            starts.push(index);
            (start, wanted) = (index, index - start + FIRST_PART.max((index - start) / 2));
        }
        ends += 1;
        for &earlier in &item.after {
            ends -= usize::from(!std::mem::replace(
                &mut has_successor[earlier as usize],
                true,
            ));
        }
    }
    starts
}
