//! Claims outside a launch: by the host, or by cudarc.

use super::claims::{Claimant, Marks, foreign};
use super::table::{Use, table};
use super::{Mode, Slot};
use crate::context::{Place, Queue, SubmissionId};
use crate::error::Result;
use crate::sync::forbid_in_node;
use std::sync::Arc;

/// A claim on one allocation for use outside a launch.
pub(crate) struct Visit {
    id: u64,
    slot: Slot,
    bits: u8,
    pub place: Place,
    /// The submissions that must finish first.
    after: Vec<(Arc<Queue>, SubmissionId)>,
}

impl Visit {
    pub fn begin(slot: Slot, mode: Mode) -> Result<Self> {
        forbid_in_node()?;
        let bits = mode.bit();
        let mut table = table();
        let id = table.new_id();
        let entry = table.permit(id, slot, bits)?;
        let wait_for = |used: &Use| (used.queue.clone(), used.submission_before(bits));
        let after = entry.uses.iter().map(wait_for).collect();
        let place = entry.allocation.place;
        let marks = Marks::Visit { slot, bits };
        table.claimants.push(Claimant { id, marks });
        Ok(Self {
            id,
            slot,
            bits,
            place,
            after,
        })
    }

    /// Begins a visit once the launches that conflict with it have finished.
    pub fn wait(slot: Slot, mode: Mode) -> Result<Self> {
        let visit = Self::begin(slot, mode)?;
        for (queue, submission) in &visit.after {
            queue.wait_and_report(*submission)?;
        }
        Ok(visit)
    }

    /// Begins a visit by work on `queue`, which is made to wait for the conflicting launches.
    pub fn on_queue(slot: Slot, mode: Mode, place: Place, queue: &Queue) -> Result<Self> {
        let visit = Self::begin(slot, mode)?;
        if visit.place != place {
            return Err(foreign(&table().entry(slot).allocation, place));
        }
        if let Some(stream) = queue.stream() {
            stream.bind()?;
            queue.fence_before_waiting()?;
            for (other, submission) in &visit.after {
                other.order_before(*submission, stream)?;
            }
        }
        Ok(visit)
    }

    /// Records that the visitor's work on `queue` ends with `submission`.
    pub fn note_use(&self, queue: &Arc<Queue>, submission: SubmissionId) {
        // Declared first, so that it is dropped after unlocking.
        let mut superseded = Vec::new();
        let mut table = table();
        let entry = table.entry(self.slot);
        entry.supersede(queue, submission, self.bits, &mut superseded);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        table().withdraw(self.id);
    }
}
