//! Handing a recorded node's arguments to a Rust function on the host.

#![allow(unsafe_code, reason = "it reads arguments from words")]

use super::Argument;
use crate::memory::Plain;
use crate::plan::{Access, Geometry, bytes_of};
use atomic_float::{AtomicF32, AtomicF64};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

/// The element type of an atomic parameter.
///
/// # Safety
/// `Self` has the layout of `Plain`, and is mutated only atomically.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an atomic type that a kernel can take",
    note = "use `AtomicU32`, `AtomicI32`, `AtomicU64` or `AtomicI64`, or `graph_runtime`'s \
        `AtomicF32` or `AtomicF64`"
)]
pub unsafe trait Atomic {
    /// What the buffer holds.
    type Plain: Plain;
}

macro_rules! atomics {
    ($($atomic:ident: $plain:ident),+) => {$(
        // SAFETY: on 64-bit targets each atomic has the size and alignment of its number.
        unsafe impl Atomic for $atomic {
            type Plain = $plain;
        }
    )+};
}

atomics!(AtomicU32: u32, AtomicI32: i32, AtomicU64: u64, AtomicI64: i64);
atomics!(AtomicF32: f32, AtomicF64: f64);

/// Yields a node's arguments in order, and then the symbols that it uses.
pub struct TwinArguments<'a> {
    pub(crate) geometry: Geometry,
    pub(crate) words: &'a [u64],
    pub(crate) accesses: &'a [Access],
}

impl TwinArguments<'_> {
    /// The launch's geometry.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// # Safety
    /// The next argument was recorded as a `T`.
    pub unsafe fn value<T: Argument>(&mut self) -> T::Twin {
        let (own, rest) = self.words.split_at(T::TYPE.size().div_ceil(8));
        self.words = rest;
        // SAFETY: by the caller's promise.
        unsafe { T::unpack(bytes_of(own), self) }
    }

    /// The next slice of `T`, which is null for an absent one.
    pub fn slice<T>(&mut self) -> *mut [T] {
        self.words = self.words.get(1..).unwrap_or_default();
        self.next_access()
    }

    pub(super) fn next_access<T>(&mut self) -> *mut [T] {
        let access = self.accesses[0];
        self.accesses = &self.accesses[1..];
        let len = usize::checked_div(access.bytes as usize, size_of::<T>()).unwrap_or(0);
        std::ptr::slice_from_raw_parts_mut(access.address as *mut T, len)
    }
}
