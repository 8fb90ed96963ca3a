//! The runtime's locks, and the rules for what a thread may do where it is.
//!
//! A thread takes the locks in this order. The first four can be held while it waits for the GPU or
//! runs a user's code, so `is_done`, `.await` and dropping a `Buffer` wait for none of them.
//!
//! | lock | in | is held |
//! | --- | --- | --- |
//! | a module's slot | `kernel/module.rs` | while the module is compiled and loaded |
//! | a context's `Hold` | `driver/exclusion.rs` | shared for a capture; alone for a call that waits for the context |
//! | a queue's issuer | `context/queue.rs` | while one submission is issued |
//! | a library's handle, then NCCL's turn on the device | `operation/library.rs`, `libraries/nccl` | for one library call |
//! | the list of GPUs; a context's releases | `context/` | for driver calls that wait for no launch |
//! | an NCCL communicator's state, then its alarm | `libraries/nccl`, `operation/alarm.rs` | to report a failure |
//! | a host device's symbols | `kernel/symbol.rs` | to find or make one |
//! | the table of allocations, a queue's fences, and all others | | briefly, with no other lock taken inside |
//!
//! A collective waits for destructors' holds out of this order. That is safe, since a destructor of
//! ours only waits for fences.
//!
//! Whatever leaves one of these structures is dropped after unlocking, since its destructor may be
//! a user's. A destructor that cannot run where it is goes to another thread.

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
    static IN_POLL: Cell<bool> = const { Cell::new(false) };
}

/// Notes whether this thread is running a launch's host code, and returns whether it was.
#[inline]
pub(crate) fn set_in_body(is_inside: bool) -> bool {
    IN_BODY.replace(is_inside)
}

pub(crate) fn in_body() -> bool {
    IN_BODY.get() && !in_node()
}

/// Whether a destructor may wait for the GPU here. A launch or a poll must not.
pub(crate) fn may_wait() -> bool {
    !(IN_BODY.get() || in_poll() || in_node())
}

pub(crate) fn in_poll() -> bool {
    IN_POLL.get()
}

/// Runs `poll`, which does not unwind, such that the destructors that it runs do not wait.
pub(crate) fn without_waiting<R>(poll: impl FnOnce() -> R) -> R {
    let outer = IN_POLL.replace(true);
    let result = poll();
    IN_POLL.set(outer);
    result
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

/// A number that no other running thread has. It is cheaper than a `ThreadId`.
#[inline]
pub(crate) fn thread_key() -> usize {
    IN_NODE.with(|cell| std::ptr::from_ref(cell).addr())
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
    here_if(!in_node(), cleanup);
}

/// Runs a destructor's work here if `can_run_here`, and otherwise on a new thread.
pub(crate) fn here_if(can_run_here: bool, cleanup: impl FnOnce() + Send + 'static) {
    match can_run_here {
        true => cleanup(),
        false => on_another_thread(cleanup),
    }
}

pub(crate) fn on_another_thread(cleanup: impl FnOnce() + Send + 'static) {
    // If no thread starts, the resources leak, which is safe; dropping them here is not.
    let cleanup = std::mem::ManuallyDrop::new(cleanup);
    let _ = std::thread::Builder::new().spawn(|| std::mem::ManuallyDrop::into_inner(cleanup)());
}
