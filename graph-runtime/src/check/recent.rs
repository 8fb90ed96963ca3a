//! The latest results of an analysis, so that a steady launch does not repeat it.

use crate::error::Result;

const MAX_RESULTS: usize = 64;
/// For larger plans fewer results are kept, though always two.
const MAX_NODES: usize = 1 << 17;

/// The latest first.
pub(super) struct Recent<T>(Vec<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    /// The result that `fits` a plan of `nodes` nodes, or else the one that `work_out` gives.
    #[inline]
    pub fn find_or_add(
        &mut self,
        nodes: usize,
        fits: impl FnMut(&T) -> bool,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<&T> {
        match self.0.iter().position(fits) {
            Some(0) => {}
            Some(at) => self.0[..=at].rotate_right(1),
            None => {
                self.0.insert(0, work_out()?);
                let room = MAX_NODES / nodes.max(1);
                self.0.truncate(room.clamp(2, MAX_RESULTS));
            }
        }
        Ok(&self.0[0])
    }
}
