//! Writing one node's parameters and accesses.

#![allow(unsafe_code, reason = "it appends without a call")]

use crate::memory::{Claims, Mode, Region, Slot, Value};
use crate::plan::{Access, HasAllocations, Plan, TimestampParameters, push_value};
use crate::resources::{Resources, Timestamp};
use std::sync::Arc;

/// The plan under construction, with its resources and the claims on the memory that it names.
#[derive(Default)]
pub struct Writer {
    pub(crate) plan: Plan,
    pub(crate) resources: Resources,
    pub(crate) claims: Claims,
    /// The library handles of which the launch has recorded an uncaptured call.
    pub(crate) uncaptured_handles: Vec<u64>,
}

impl Writer {
    #[inline(always)]
    pub(crate) fn words<const N: usize>(&mut self, words: [u64; N]) {
        append(&mut self.plan.words, words);
    }

    #[inline(always)]
    pub(crate) fn value<T: Value>(&mut self, value: &T) {
        push_value(&mut self.plan.words, value);
    }

    /// Notes that the node touches a region of `T`, whose address will lie `offset` bytes into the
    /// value that is written next. A temporary's address is replaced there once it has memory.
    #[inline(always)]
    pub(crate) fn pointer<T>(&mut self, region: Region, mode: Mode, offset: usize) {
        let start_of_node = self.plan.ends.last().map_or(0, |ends| ends[0] as usize);
        let word = self.plan.words.len() - start_of_node + offset / 8;
        self.accesses([Access::of::<T>(region, mode).with_word(word)]);
    }

    /// Notes that the node touches a region of `T` that is no temporary.
    #[inline(always)]
    pub(crate) fn access<T>(&mut self, region: Region, mode: Mode) {
        self.accesses([Access::of::<T>(region, mode)]);
    }

    #[inline(always)]
    pub(crate) fn accesses<const N: usize>(&mut self, accesses: [Access; N]) {
        append(&mut self.plan.accesses, accesses);
        for access in &accesses {
            if access.address != 0 {
                self.claims.claim(access.slot, access.mode);
            }
        }
    }

    /// Notes that the node uses something that has a slot but no bytes, such as a library handle.
    #[inline]
    pub(crate) fn access_object(&mut self, slot: Slot, mode: Mode) {
        let address = 1;
        let len = 1;
        self.access::<u8>(Region { address, len, slot }, mode);
    }

    /// As [`Writer::value`]. The node then counts as changed when it gets another allocation.
    #[inline(always)]
    pub(crate) fn value_with_allocations<T: HasAllocations>(&mut self, value: &T) {
        let start = self.plan.words.len();
        for offset in T::OFFSETS {
            self.plan.allocation_words.push(start + offset / 8);
        }
        self.value(value);
    }

    pub(crate) fn timestamp(&mut self, timestamp: &Arc<Timestamp>) {
        self.value(&TimestampParameters {
            timestamp: self.resources.timestamps.len(),
            id: timestamp.id,
        });
        self.resources.timestamps.push(timestamp.clone());
    }
}

/// As `Vec::extend`, which the compiler may leave out of line. It then keeps all of a kernel's
/// arguments in memory, and that doubles the cost of a node.
#[inline(always)]
fn append<T, const N: usize>(list: &mut Vec<T>, items: [T; N]) {
    list.reserve(N);
    let len = list.len();
    // SAFETY: there is room for `N` more items, and they are written before they are counted.
    unsafe {
        list.as_mut_ptr().add(len).cast::<[T; N]>().write(items);
        list.set_len(len + N);
    }
}
