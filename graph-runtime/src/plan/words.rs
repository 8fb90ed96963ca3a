//! Values as 64-bit words, which is how a plan stores and compares them.

#![allow(unsafe_code, reason = "it reads values as words and back")]

use super::Access;
use crate::memory::{Mode, Plain, Value};

impl Access {
    /// The accesses as words, which compare several times as fast as the fields.
    pub fn as_words(accesses: &[Self]) -> &[u64] {
        const { assert!(size_of::<Self>() == 24 && size_of::<Mode>() == 1) };
        // SAFETY: an access is aligned like a word, and its fields fill three with no padding.
        unsafe { std::slice::from_raw_parts(accesses.as_ptr().cast(), 3 * accesses.len()) }
    }
}

pub(crate) fn bytes_of(words: &[u64]) -> &[u8] {
    // SAFETY: words are initialized and have no padding.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// Appends a value, starting on a new word and with its padding zeroed.
#[inline(always)]
pub(crate) fn push_value<T: Value>(words: &mut Vec<u64>, value: &T) {
    let start = words.len();
    let len = size_of::<T>().div_ceil(8);
    words.resize(start + len, 0);
    // With a constant length, the fields need no bounds checks.
    write_value(&mut words[start..][..len], value);
}

/// Writes a value to the start of zeroed words.
#[inline(always)]
pub(crate) fn write_value<T: Value>(words: &mut [u64], value: &T) {
    value.write(bytes_of_mut(words));
}

#[inline(always)]
pub(crate) fn bytes_of_mut(words: &mut [u64]) -> &mut [u8] {
    // SAFETY: the bytes are those of the words, and any bytes are valid words.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// Reads the value at the start of `words`, and leaves the rest there.
#[inline(always)]
pub(crate) fn take<T: Plain>(words: &mut &[u64]) -> T {
    let (value, rest) = words.split_at(size_of::<T>().div_ceil(8));
    *words = rest;
    // SAFETY: any bytes are a valid `T`, and `value` is long enough.
    unsafe { value.as_ptr().cast::<T>().read_unaligned() }
}
