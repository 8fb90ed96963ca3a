//! Checking at each launch what the passes took for granted. Where that no longer holds, the error
//! says why, and the graph is built again.

use super::Hardware;
use super::guards::{MAX_GROWN_COST, is_flag_steady};
use super::ir::{Ir, Node, Op};
use super::occupancy::Occupancy;
use super::transfers::{MAX_TRANSFER_BYTES, transfer_bytes};
use crate::plan::Plan;

impl Ir {
    /// A slice can grow to cover a flag with no change to any parameter, so every launch asks this.
    #[inline]
    pub fn check_flags(&self, plans: &[Plan]) -> Result<(), String> {
        let mut flags = self.steady_flags.iter();
        match flags.find(|at| !is_flag_steady(&plans[at.pass], at.node)) {
            None => Ok(()),
            Some(at) => Err(format!(
                "the flag of {} can now change while its arms run",
                plans[at.pass].label(at.node)
            )),
        }
    }
}

impl Node {
    /// Takes in the node's new parameters, and says whether the triggers must be chosen again.
    #[inline]
    pub fn follow_patch(&mut self, plans: &[Plan], hardware: Hardware<'_>) -> Result<bool, String> {
        let Op::Work(at) = self.op else {
            return Ok(false);
        };
        let plan = &plans[at.pass];
        if self.occupancy.is_current(plan, at.node) {
            return Ok(false);
        }
        let broken = |what| Err(format!("{} {what}", plan.label(at.node)));
        if self.is_transfer {
            match transfer_bytes(plan, at.node) {
                None => return broken("is no longer flat"),
                Some(bytes) if bytes > MAX_TRANSFER_BYTES => return broken("is no longer small"),
                Some(_) => {}
            }
        }
        let old = self.occupancy;
        let mut new = Occupancy::of(plan, at.node, self.is_transfer, hardware);
        if self.guard.is_some() && new.skip_cost(&hardware.target) > MAX_GROWN_COST {
            return broken("is no longer quick to skip");
        }
        let is_same_kernel = new.header.map(|it| it.kernel()) == old.header.map(|it| it.kernel());
        if self.is_variant && !is_same_kernel && new.trial_group.is_some() {
            return broken("is now a kernel whose variant has not been timed");
        }
        new.timing = old.timing.filter(|_| is_same_kernel);
        self.occupancy = new;
        Ok(!is_same_kernel || new.share != old.share || new.may_poll != old.may_poll)
    }
}
