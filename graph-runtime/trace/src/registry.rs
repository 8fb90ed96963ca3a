//! Which session a call belongs to, and how threads take turns with it.
//!
//! A session that has deferred work keeps its stream capturing. A call that cannot be deferred takes
//! a [`Hold`] on each session that it must follow: that submits the deferred work, and no more is
//! deferred until the hold is dropped. No lock is kept during the call, since it may wait for long.
//!
//! Any thread can submit for a stream that was created. A per-thread stream can only be named by its
//! own thread, so others wait until that thread notices their hold, at its next call.

use crate::Result;
use crate::session::Session;
use graph_runtime::cudarc::driver::{CudaStream, sys};
use smallvec::SmallVec;
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

/// The handle of `CU_STREAM_PER_THREAD`. Those below it are the default stream's.
pub const PER_THREAD: usize = 2;
/// A tracing thread that makes no call for this long may be waiting for the thread that waits for it.
const PATIENCE: Duration = Duration::from_secs(10);

/// A place for a session. Slots form a list that only grows, so a hook walks it without a lock.
#[derive(Default)]
pub struct Slot {
    /// 0 while the slot is vacant.
    stream: AtomicUsize,
    context: AtomicUsize,
    /// The thread of the latest run.
    thread: AtomicUsize,
    is_running: AtomicBool,
    holds: AtomicUsize,
    session: Mutex<Option<Session>>,
    submitted: Condvar,
    next: OnceLock<&'static Slot>,
}

static FIRST: OnceLock<&'static Slot> = OnceLock::new();
/// Locked to occupy a slot or to start a run.
static CLAIMS: Mutex<()> = Mutex::new(());
/// The holds on all sessions, which count for those that are made meanwhile too.
static WIDE_HOLDS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Set while this thread works in a session, whose own calls are only passed on.
    pub static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unlike `std::thread::current`, this is cheap and works while the thread exits.
fn this_thread() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    if NUMBER.get() == 0 {
        NUMBER.set(COUNT.fetch_add(1, SeqCst));
    }
    NUMBER.get()
}

pub fn current_context() -> sys::CUcontext {
    let mut context = std::ptr::null_mut();
    // SAFETY: the output is valid. After a failure it stays null, which is no session's context.
    unsafe { sys::cuCtxGetCurrent(&mut context) };
    context
}

/// Runs `work` with `context` current.
pub fn in_context<T>(context: usize, work: impl FnOnce() -> T) -> T {
    let outer = current_context();
    if outer.addr() == context {
        return work();
    }
    // SAFETY: sessions keep their contexts alive, and the driver checks the handle.
    let bind = |context| unsafe { sys::cuCtxSetCurrent(context) };
    bind(context as sys::CUcontext);
    let value = work();
    bind(outer);
    value
}

pub fn is_legacy(stream: sys::CUstream) -> bool {
    stream.addr() < PER_THREAD
}

fn all_slots() -> impl Iterator<Item = &'static Slot> {
    std::iter::successors(FIRST.get().copied(), |slot| slot.next.get().copied())
}

pub fn slots() -> impl Iterator<Item = &'static Slot> {
    all_slots().filter(|slot| slot.stream.load(SeqCst) != 0)
}

fn running(stream: sys::CUstream) -> Option<&'static Slot> {
    slots().find(|slot| slot.is_running.load(SeqCst) && slot.has_stream(stream))
}

/// Offers a call on `stream` to the session that is deferring that stream's work, if there is one.
pub fn defer<T>(stream: sys::CUstream, call: impl FnOnce(&mut Session) -> Option<T>) -> Option<T> {
    let slot = running(stream)?;
    slot.visit(|session| {
        session.is_shared |= !slot.is_on_this_thread();
        (!slot.is_held() && session.may_defer()).then(|| call(session))?
    })?
}

/// Works in the session that this thread is running in the current context.
pub fn in_own_run<T>(work: impl FnOnce(&mut Session) -> Option<T>) -> Option<T> {
    let mut running = slots().filter(|slot| slot.is_running.load(SeqCst));
    let own = running.find(|slot| slot.is_on_this_thread() && slot.has_current_context());
    own?.visit(work)?
}

pub fn for_each_session(work: impl Fn(&mut Session)) {
    slots().for_each(|slot| _ = slot.visit(&work));
}

/// While this lives, some sessions have no deferred work.
#[derive(Default)]
pub struct Hold {
    counts: SmallVec<[&'static AtomicUsize; 2]>,
    /// Another thread's session still has deferred work after all.
    pub has_timed_out: bool,
}

/// Holds the sessions that `concerns` picks. `cause` is what ends their segments.
pub fn hold(cause: &'static str, concerns: impl Fn(&Slot) -> bool) -> Hold {
    let mut hold = Hold::default();
    for slot in slots().filter(|slot| concerns(slot)) {
        slot.holds.fetch_add(1, SeqCst);
        hold.counts.push(&slot.holds);
        match slot.can_submit() {
            true => _ = slot.visit(|session| session.submit(cause)),
            false => hold.has_timed_out |= !slot.await_submission(),
        }
    }
    hold
}

/// For a call that would spoil any capture, or destroys what any deferred work may use.
pub fn hold_all(cause: &'static str) -> Hold {
    WIDE_HOLDS.fetch_add(1, SeqCst);
    let mut hold = hold(cause, |_| true);
    hold.counts.push(&WIDE_HOLDS);
    hold
}

/// Holds the sessions whose work comes before a call on `stream`.
pub fn hold_stream(cause: &'static str, stream: sys::CUstream) -> Hold {
    match is_legacy(stream) {
        true => hold_all(cause),
        false => hold(cause, |slot| slot.has_stream(stream)),
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for count in &self.counts {
            count.fetch_sub(1, SeqCst);
        }
    }
}

impl Slot {
    pub fn occupy(session: Session) -> &'static Self {
        let _claims = lock(&CLAIMS);
        let vacant = all_slots().find(|slot| slot.stream.load(SeqCst) == 0);
        let slot = vacant.unwrap_or_else(|| {
            let end = all_slots().last().map_or(&FIRST, |last| &last.next);
            end.get_or_init(|| Box::leak(Box::default()))
        });
        let stream = session.stream.addr();
        slot.context.store(session.context, SeqCst);
        slot.thread.store(this_thread(), SeqCst);
        *lock(&slot.session) = Some(session);
        slot.stream.store(stream, SeqCst);
        slot
    }

    pub fn vacate(&self, stream: &CudaStream) -> Result<()> {
        let moved = self.move_to_this_thread(stream);
        let session = lock(&self.session).take();
        self.stream.store(0, SeqCst);
        moved.and_then(|()| session.map_or(Ok(()), |session| session.close()))
    }

    /// Starts a run, unless the stream's work is being traced already.
    pub fn start(&self, stream: &CudaStream) -> Result<bool> {
        self.move_to_this_thread(stream)?;
        let _claims = lock(&CLAIMS);
        let is_taken =
            in_context(self.context.load(SeqCst), || running(stream.cu_stream())).is_some();
        if !is_taken {
            self.with(Session::start);
            self.is_running.store(true, SeqCst);
        }
        Ok(!is_taken)
    }

    pub fn finish(&self) -> Result<()> {
        let finished = self.with(Session::finish);
        self.is_running.store(false, SeqCst);
        finished
    }

    /// The per-thread stream is another stream on each thread, and the session's memory and
    /// executables may still be in use on the old one.
    fn move_to_this_thread(&self, stream: &CudaStream) -> Result<()> {
        let previous = self.with(|_| self.thread.swap(this_thread(), SeqCst));
        if previous != this_thread() && stream.cu_stream().addr() == PER_THREAD {
            let waited = stream.context().synchronize();
            waited.inspect_err(|_| self.thread.store(previous, SeqCst))?;
        }
        Ok(())
    }

    fn is_held(&self) -> bool {
        self.holds.load(SeqCst) + WIDE_HOLDS.load(SeqCst) > 0
    }

    pub fn is_on_this_thread(&self) -> bool {
        self.thread.load(SeqCst) == this_thread()
    }

    fn has_current_context(&self) -> bool {
        self.context.load(SeqCst) == current_context().addr()
    }

    /// Whether `stream` means the session's stream, on this thread and at this moment.
    pub fn has_stream(&self, stream: sys::CUstream) -> bool {
        self.stream.load(SeqCst) == stream.addr()
            && (stream.addr() != PER_THREAD
                || self.is_on_this_thread() && self.has_current_context())
    }

    pub fn can_submit(&self) -> bool {
        self.stream.load(SeqCst) != PER_THREAD || self.is_on_this_thread()
    }

    /// Works in the session, unless its tracer has just been dropped.
    pub fn visit<T>(&self, work: impl FnOnce(&mut Session) -> T) -> Option<T> {
        let mut session = lock(&self.session);
        let session = session.as_mut()?;
        let was_inside = IS_INSIDE.replace(true);
        let was_capturing = session.is_capturing;
        let value = work(session);
        IS_INSIDE.set(was_inside);
        if was_capturing && !session.is_capturing && self.is_held() {
            self.submitted.notify_all();
        }
        Some(value)
    }

    /// As [`Slot::visit`], for the slot's own tracer.
    pub fn with<T>(&self, work: impl FnOnce(&mut Session) -> T) -> T {
        self.visit(work).expect("a tracer's slot has its session")
    }

    fn await_submission(&self) -> bool {
        let is_busy = |it: &mut Option<Session>| it.as_ref().is_some_and(|it| it.is_capturing);
        let slot = lock(&self.session);
        let waited = self.submitted.wait_timeout_while(slot, PATIENCE, is_busy);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }
}
