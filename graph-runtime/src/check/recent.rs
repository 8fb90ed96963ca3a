//! The latest results of an analysis, so that a steady launch does not repeat it.

use crate::plan::{Access, Pitch, Plan, same};

const MAX_RESULTS: usize = 64;
/// The nodes and accesses of all results together. Two results are kept whatever their size.
const MAX_SIZE: usize = 1 << 19;

/// How many results to keep for plans as large as `plan`.
pub(super) fn room_for(plan: &Plan) -> usize {
    (MAX_SIZE / (plan.len() + plan.accesses.len() + 1)).clamp(2, MAX_RESULTS)
}

/// The latest result comes first.
#[derive(Default)]
pub(super) struct Recent<T>(pub Vec<T>);

impl<T: Default> Recent<T> {
    /// Moves the result that `fits` to the front; `false` if there is none.
    #[inline]
    pub fn recall(&mut self, fits: impl FnMut(&T) -> bool) -> bool {
        match self.0.iter().position(fits) {
            None => return false,
            Some(0) => {}
            Some(at) => self.0[..=at].rotate_right(1),
        }
        true
    }

    /// A place at the front for a new result. Once there are `room` results it holds the oldest,
    /// whose vectors the new one can reuse.
    pub fn add(&mut self, room: usize) -> &mut T {
        let len = room.min(self.0.len() + 1);
        self.0.resize_with(len, T::default);
        self.0.rotate_right(1);
        &mut self.0[0]
    }
}

/// The memory that each node of a plan touches.
#[derive(Default)]
pub(super) struct Footprint {
    accesses: Vec<u64>,
    pitches: Vec<Pitch>,
    ends: Vec<[u32; 2]>,
}

impl Footprint {
    #[inline]
    pub fn is_of(&self, plan: &Plan) -> bool {
        same(&self.accesses, Access::as_words(&plan.accesses))
            && self.pitches == plan.pitches
            && self.ends == plan.ends
    }

    pub fn copy_from(&mut self, plan: &Plan) {
        Access::as_words(&plan.accesses).clone_into(&mut self.accesses);
        self.pitches.clone_from(&plan.pitches);
        self.ends.clone_from(&plan.ends);
    }
}
