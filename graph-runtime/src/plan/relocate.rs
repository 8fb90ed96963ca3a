//! Replacing the provisional addresses of temporaries.

use super::{Access, FillHeader, Kind, Plan, span};
use crate::error::{Result, error};
use crate::memory::Provisional;
use std::mem::offset_of;

/// A node that may be the first to use a temporary.
#[derive(Clone, Copy)]
pub(crate) struct FirstUse {
    pub node: usize,
    pub temporary: u32,
    /// Whether a node on another stream may come first.
    pub has_rivals: bool,
    pub address: u64,
    pub bytes: usize,
}

impl Plan {
    /// Moves what `node` has in `slot` to where `start_of` says: a slot and an address.
    ///
    /// Every access is one word among the parameters. That word is found by its value, so that a
    /// kernel call need not record where it is. If a plain value happens to look like one of these
    /// addresses, the counts differ, and the launch is refused.
    #[inline]
    pub fn relocate(
        &mut self,
        node: usize,
        slot: u32,
        mut start_of: impl FnMut(usize) -> (u32, u64),
    ) -> Result<()> {
        let (kind, accesses) = (self.kind(node), self.access_span(node));
        let accesses = &mut self.accesses[accesses];
        let mut words = &mut self.words[span(node, |node| self.ends[node][0])];
        // A fill of large elements starts at an offset into the first.
        let is_fill = kind == Kind::Fill;
        if is_fill {
            words = &mut words[offset_of!(FillHeader, to) / 8..][..1];
        }
        let mut unmatched = 0;
        for word in words {
            if let Some(Provisional { index, offset }) = Provisional::of(*word)
                && (is_fill || (accesses.iter()).any(|it| (it.slot, it.address) == (slot, *word)))
            {
                *word = start_of(index).1 + offset;
                unmatched += 1;
            }
        }
        for access in accesses.iter_mut().filter(|access| access.slot == slot) {
            if let Some(Provisional { index, offset }) = Provisional::of(access.address) {
                let (slot, start) = start_of(index);
                (access.slot, access.address) = (slot, start + offset);
                unmatched -= 1;
            }
        }
        // Another graph's temporary can have the same address. Admission refuses it by its slot.
        let is_foreign = |it: &Access| it.slot != slot && Provisional::of(it.address).is_some();
        if unmatched != 0 && !accesses.iter().any(is_foreign) {
            let error = error!(
                Unsupported,
                "a temporary's address cannot be told from the other arguments; pass a `Buffer`"
            );
            return Err(error.at(self.label(node)));
        }
        Ok(())
    }
}
