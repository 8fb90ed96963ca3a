//! Leaving out kernels without a conditional node.
//!
//! A conditional node costs as much as several small kernels, even when it skips its body. A variant
//! with a [`Guard`] reads one word after its wait and returns at once unless that says to run. So a
//! short `if` or `match` becomes its arms' kernels in a row, each with a guard. Likewise the body of
//! a short loop holds several passes, all but the first with guards.
//!
//! All kernels of an arm must get the same answer. They read the flag itself where nothing can change
//! it meanwhile. Elsewhere a *gate* comes first: a kernel that reads the flag once, and leaves the
//! answer in a word of the executable's own.
//!
//! This reads grids and accesses, and assumes that no guarded kernel grows past [`MAX_GROWN_COST`]
//! and that [`is_flag_steady`] stays true.

use super::Input;
use super::ir::ConditionId;
use super::occupancy::Occupancy;
use super::transfers::is_small_transfer;
use crate::check::{Section, Step};
use crate::memory::Mode;
use crate::plan::{Access, Kind, PackNode, Plan, SelectCase, Work, take};
use std::ops::Range;

/// A cost of 1 is the time to skip a small kernel, about 0.8 us. An if node that is not taken costs
/// this much with its test and its spacer.
const IF_NODE_COST: u64 = 7;
/// So much may follow the first pass in a while node's body. It is a little more than going round
/// costs with the test and its spacer, so only a loop that ends at once is much the slower for it.
const FURTHER_PASSES_COST: u64 = 9;
/// A patch that makes one kernel this costly to skip builds the graph again.
pub(super) const MAX_GROWN_COST: u64 = 4 * IF_NODE_COST;

/// What decides whether a node runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guard {
    /// The flag of this `if` is not 0, or for its `else` is 0.
    Flag { of: PackNode, is_else: bool },
    /// The gate of a `match` or an `if` has chosen this arm.
    Arm(ConditionId, usize),
    /// The latest gate of a loop has let it go on.
    Pass(ConditionId),
}

impl Guard {
    pub(super) fn of_arm(of: PackNode, gate: Option<ConditionId>, arm: usize) -> Self {
        let is_else = arm == 1;
        gate.map_or(Self::Flag { of, is_else }, |gate| Self::Arm(gate, arm))
    }
}

/// Whether guards skip the arms of this `if` or `match` faster than a conditional node does.
pub(super) fn has_short_arms(step: &Step, pass: usize, input: &Input<'_>) -> bool {
    let costs = step.arms.iter().map(|arm| skip_cost(arm, pass, input));
    match costs.collect::<Option<Vec<_>>>().as_deref() {
        None => false,
        Some(&[only]) => only <= IF_NODE_COST,
        // Of several arms one runs as a rule, and at worst that is the shortest.
        Some(costs) => costs.iter().sum::<u64>() <= IF_NODE_COST + costs.iter().min().unwrap_or(&0),
    }
}

/// How many guarded passes, each after its gate, follow the first in a while node's body.
pub(super) fn further_passes(body: &Section, pass: usize, input: &Input<'_>) -> u64 {
    match skip_cost(body, pass, input) {
        None | Some(0) => 0,
        Some(cost) => FURTHER_PASSES_COST / (cost + 1),
    }
}

/// `None` if something in the section cannot be given a guard.
fn skip_cost(section: &Section, pass: usize, input: &Input<'_>) -> Option<u64> {
    let of_step = |step: &Step| {
        let node = step.node;
        let at = PackNode { pass, node };
        match input.kind(at) {
            Kind::Select if !step.arms.is_empty() => {
                let arms = step.arms.iter().map(|arm| skip_cost(arm, pass, input));
                arms.chain([Some(1)]).sum()
            }
            _ if input.has_variant(at) => {
                let occupancy = Occupancy::of(&input.plans[pass], node, false, input.hardware);
                Some(occupancy.skip_cost(&input.hardware.target))
            }
            _ => is_small_transfer(&input.plans[pass], node).then_some(1),
        }
    };
    let cost = section.steps.iter().map(of_step).sum();
    if input.overlaps { cost } else { None }
}

/// The nodes of the plan that are in the arms of a conditional.
pub(crate) fn nodes_in_arms(plan: &Plan, conditional: usize) -> Range<usize> {
    let mut open = 0;
    let is_end = |&node: &usize| {
        match plan.kind(node) {
            Kind::While { .. } | Kind::Select => open += 1,
            Kind::End => open -= 1,
            _ => {}
        }
        open == 0
    };
    conditional + 1..(conditional..plan.len()).find(is_end).unwrap_or(plan.len())
}

/// Whether the conditional is an `if`, and its flag keeps its value until both arms are over.
///
/// The race check keeps other streams from writing the flag. That leaves the arms themselves, through
/// any name for those bytes or through a raw pointer, and the host if the flag is a signal.
pub(super) fn is_flag_steady(plan: &Plan, conditional: usize) -> bool {
    let (Work::Select(_, mut cases), &[flag]) =
        (plan.work(conditional), plan.accesses_of(conditional))
    else {
        return false;
    };
    let mut is_next_case = |low, high, arm| {
        let case: SelectCase = take(&mut cases);
        (case.low, case.high, case.arm) == (low, high, arm)
    };
    let is_if = is_next_case(0, 0, 1) && is_next_case(i64::MIN, i64::MAX, 0);
    let may_write_flag = |access: &Access| match access.mode {
        Mode::Read | Mode::RawRead => false,
        Mode::RawWrite => true,
        Mode::Write | Mode::Atomic => {
            access.address < flag.range().end && flag.address < access.range().end
        }
    };
    let mut accesses = nodes_in_arms(plan, conditional).flat_map(|node| plan.accesses_of(node));
    is_if && flag.mode == Mode::Read && !accesses.any(may_write_flag)
}
