//! [`Scratch`]: a temporary, as the body of a graph function holds it.

#![allow(unsafe_code, reason = "it hands out slices")]

use super::{Plain, Region, Registration, Slice, Slot};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// What the addresses of all temporaries are multiples of.
pub(crate) const SCRATCH_ALIGNMENT: usize = 256;

/// The address that a temporary has until its plan is complete: a tag, its index, and an offset.
#[derive(Clone, Copy)]
pub(crate) struct Provisional {
    pub index: usize,
}

impl Provisional {
    /// No real address has the highest bit set.
    const TAG: u64 = 0b10_1101;
    const OFFSET_BITS: u32 = 38;
    const TAG_SHIFT: u32 = 58;
    pub const MAX_BYTES: u64 = (1 << Self::OFFSET_BITS) - 1;
    pub const MAX_COUNT: usize = 1 << (Self::TAG_SHIFT - Self::OFFSET_BITS);

    #[inline(always)]
    pub fn start_of(index: usize) -> u64 {
        Self::TAG << Self::TAG_SHIFT | (index as u64) << Self::OFFSET_BITS
    }

    /// How far into its temporary an address lies.
    #[inline(always)]
    pub fn offset_of(address: u64) -> u64 {
        address & Self::MAX_BYTES
    }

    #[inline(always)]
    pub fn of(address: u64) -> Option<Self> {
        (address >> Self::TAG_SHIFT == Self::TAG).then_some(Self {
            index: (address >> Self::OFFSET_BITS) as usize % Self::MAX_COUNT,
        })
    }
}

/// Shared by a temporary and its graph, whose slot it keeps. The count of owners tells the graph
/// whether the temporary has been dropped.
pub(crate) type Lease = Arc<Arc<Registration>>;

/// A temporary, made by [`scratch!`](crate::scratch). It derefs to a [`Slice`].
///
/// Only the operations of its own launch can use it, and its elements start with any values.
pub struct Scratch<'launch, T> {
    region: Region,
    _lease: Option<Lease>,
    marker: PhantomData<(&'launch (), T)>,
}

impl<T: Plain> Scratch<'_, T> {
    /// The lease's slot refuses every use, so no one follows the address before it is replaced.
    /// Without a lease the temporary is empty.
    #[inline]
    pub(crate) fn new(lease: Option<Lease>, index: usize, len: usize) -> Self {
        let (slot, len) = match &lease {
            Some(lease) => (lease.slot(), len.min(super::slice::MAX_LEN)),
            None => (Slot::UNUSED, 0),
        };
        Self {
            region: Region::new::<T>(Provisional::start_of(index), len, slot),
            _lease: lease,
            marker: PhantomData,
        }
    }
}

impl<T: Plain> Deref for Scratch<'_, T> {
    type Target = Slice<T>;

    #[inline(always)]
    fn deref(&self) -> &Slice<T> {
        // SAFETY: the lease keeps the slot, and the recorder checks the bounds of every access
        // before it gives that a real address.
        unsafe { self.region.as_slice() }
    }
}

impl<T: Plain> DerefMut for Scratch<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Slice<T> {
        // SAFETY: as in `deref`, and no other live temporary has this index.
        unsafe { self.region.as_slice_mut() }
    }
}

impl<T: Plain> fmt::Debug for Scratch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
