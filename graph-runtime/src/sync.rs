//! Locking, and the rule that code which runs as a node may not call back into the runtime.

use crate::error::{Error, Result, error};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Poisoning is ignored: a user's panic is caught before it can leave our state half updated.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static IN_NODE: Cell<bool> = const { Cell::new(false) };
    static IN_BODY: Cell<bool> = const { Cell::new(false) };
}

/// Notes whether this thread is running a launch's host code, and returns whether it was.
#[inline]
pub(crate) fn set_in_body(is_inside: bool) -> bool {
    IN_BODY.replace(is_inside)
}

pub(crate) fn in_body() -> bool {
    IN_BODY.get() && !in_node()
}

/// Runs a callback, twin or library function, and turns its panic into an error.
///
/// CUDA forbids driver calls in a callback, and the others run while their queue is locked, so
/// the runtime refuses to be used from any of them.
pub(crate) fn run_as_node<R>(what: &str, work: impl FnOnce() -> R) -> Result<R> {
    let outer = IN_NODE.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IN_NODE.set(outer);
    outcome.map_err(|payload| Error::panicked(what, &*payload))
}

pub(crate) fn in_node() -> bool {
    IN_NODE.get()
}

pub(crate) fn forbid_in_node() -> Result<()> {
    if in_node() {
        return Err(error!(
            Unsupported,
            "a callback, twin or library function cannot use devices, buffers or graphs; \
             send its result to another thread, or do this after the launch"
        ));
    }
    Ok(())
}

/// Runs a destructor's work here, or on a new thread where this one may not call the driver.
pub(crate) fn outside_node(cleanup: impl FnOnce() + Send + 'static) {
    if in_node() {
        on_another_thread(cleanup)
    } else {
        cleanup()
    }
}

pub(crate) fn on_another_thread(cleanup: impl FnOnce() + Send + 'static) {
    // If no thread starts, the resources leak, which is safe; dropping them here is not.
    let cleanup = std::mem::ManuallyDrop::new(cleanup);
    let _ = std::thread::Builder::new().spawn(|| std::mem::ManuallyDrop::into_inner(cleanup)());
}
