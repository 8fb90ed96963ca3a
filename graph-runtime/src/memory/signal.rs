//! [`Signal`]: a word that the host and running kernels share.

#![allow(unsafe_code, reason = "it reads and writes pinned memory")]

use super::{Buffer, Plain, Registration, Slice, Storage};
use crate::context::Place;
use crate::error::Result;
use std::alloc::Layout;
use std::mem::transmute_copy;
use std::sync::atomic::{AtomicU32, Ordering};

/// What a [`Signal`] can hold. No other crate can name it.
#[diagnostic::on_unimplemented(
    message = "a signal holds a `u32`, an `i32` or an `f32`, not `{Self}`"
)]
pub trait Word: Plain {}

impl Word for u32 {}
impl Word for i32 {}
impl Word for f32 {}

/// A word that the host loads and stores without waiting, while launches use it.
///
/// Give `&signal` to `on_device!`, or to a kernel's atomic parameter such as `&AtomicU32`. Every
/// other use is refused, since the value can change at any time. A signal orders no launches.
///
/// It lies in pinned host memory, so a kernel should use it from one thread, through a `volatile`
/// pointer. Let only one side write it, since an `atomicAdd` there can overwrite the host's store.
/// Dropping it waits as dropping a [`Pinned`](crate::Pinned) does.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let go = Device::host().signal::<u32>()?;
/// go.store(1);
/// assert_eq!(go.load(), 1);
/// # Ok::<(), Error>(())
/// ```
pub struct Signal<T>(Buffer<T>);

impl<T: Word> Signal<T> {
    pub(crate) fn new(place: Place) -> Result<Self> {
        let storage = Storage::zeros(place, Layout::new::<T>(), 1, true)?;
        let address = storage.address();
        let registration = Registration::new(place, storage, "signal")?;
        registration.make_signal();
        // SAFETY: the storage holds one element, which kernels reach as they do device memory.
        let buffer = unsafe { Buffer::from_parts(registration, address, 1) };
        Ok(Self(buffer))
    }

    fn word(&self) -> &AtomicU32 {
        // SAFETY: the word is alive and aligned, and its entry refuses all but atomic uses.
        unsafe { AtomicU32::from_ptr(self.region().address as *mut u32) }
    }

    /// The current value.
    pub fn load(&self) -> T {
        // SAFETY: every `Word` is four bytes with any value.
        unsafe { transmute_copy(&self.word().load(Ordering::Acquire)) }
    }

    /// Sets the value, also for the launches that are running or queued.
    pub fn store(&self, value: T) {
        // SAFETY: as in `load`.
        let bits = unsafe { transmute_copy(&value) };
        self.word().store(bits, Ordering::Release);
    }
}

impl<T: Word> std::ops::Deref for Signal<T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl<T: Word + std::fmt::Debug> std::fmt::Debug for Signal<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Signal").field(&self.load()).finish()
    }
}
