//! Keeping the calls that wait for a whole context apart from the work that they would break.
//!
//! `cuCtxSynchronize` invalidates every capture in its context, and driver 580 can crash in it.
//! cudarc's `new_stream` and most libraries' destructors call it. Loading or unloading a module and
//! freeing pinned memory wait for the context as well. So each context has what amounts to a
//! reentrant read-write lock: captures share it, and such a call has it alone.
//!
//! A capture can last as long as a user's closure, which may be waiting for the thread that wants
//! the lock. So no one waits for a capture without a limit: a call gives up with an error, and a
//! destructor hands its work to a helper thread.
//!
//! Freeing pinned memory, which destructors do, waits for the process's other GPUs too. A
//! collective there may be waiting for the very thread that frees, so collectives hold off the
//! destructors of every context.

use super::Context;
use crate::error::{Result, error};
use crate::sync::{lock, may_wait, on_another_thread, thread_key};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

/// How long new captures let a waiting call go first, and how long a destructor waits for them.
const PRECEDENCE: Duration = Duration::from_millis(50);
/// How long any other call waits for captures.
const PATIENCE: Duration = Duration::from_secs(5);

/// In the order of their arrival.
static REQUESTS: Mutex<Vec<Request>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();
/// The destructors that were put off, by context. Each entry has a helper thread.
static DEFERRED: Mutex<BTreeMap<usize, Vec<Cleanup>>> = Mutex::new(BTreeMap::new());

type Cleanup = Box<dyn FnOnce() + Send>;

enum Role {
    Capture,
    /// It counts until the function says that it has finished.
    Collective(Box<dyn Fn() -> bool + Send>),
    Call,
    Destructor,
}

struct Request {
    id: u64,
    role: Role,
    context: usize,
    thread: usize,
    since: Instant,
    is_granted: bool,
}

impl Request {
    fn is_exclusive(&self) -> bool {
        matches!(self.role, Role::Call | Role::Destructor)
    }

    fn must_follow(&self, other: &Self) -> bool {
        let is_rival = self.context == other.context && self.thread != other.thread;
        match (&self.role, &other.role) {
            (Role::Destructor, Role::Collective(is_finished)) => !is_finished(),
            (Role::Collective(_), Role::Destructor) => self.thread != other.thread,
            (Role::Collective(_), _) | (_, Role::Collective(_)) => false,
            _ => is_rival && (self.is_exclusive() || other.is_exclusive()),
        }
    }
}

/// Grants each request that can go now. Whoever ends a hold does this, so that a thread which
/// captures again at once cannot overtake one that has yet to wake.
fn grant(requests: &mut [Request]) {
    for index in 0..requests.len() {
        let request = &requests[index];
        let granted = || requests.iter().filter(|it| it.is_granted);
        let is_nested = || granted().any(|it| it.thread == request.thread);
        let goes_first = |it: &Request| request.must_follow(it) && it.since.elapsed() < PRECEDENCE;
        let yields = || {
            matches!(request.role, Role::Capture)
                && requests[..index].iter().any(goes_first)
                && !is_nested()
        };
        if !request.is_granted && !granted().any(|it| request.must_follow(it)) && !yields() {
            requests[index].is_granted = true;
            CHANGED.notify_all();
        }
    }
}

/// A share of a context's lock, or all of it, until this is dropped.
#[must_use]
#[derive(Debug)]
pub struct Hold(u64);

impl Hold {
    /// Waits for its turn, unless `gives_up` says otherwise about a request that is in the way.
    fn acquire(
        role: Role,
        context: usize,
        gives_up: impl Fn(&Request, Duration) -> bool,
    ) -> Option<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        // Declared first, so that it is dropped after unlocking.
        let hold = Self(COUNT.fetch_add(1, Relaxed));
        let mut requests = lock(&REQUESTS);
        requests.push(Request {
            id: hold.0,
            role,
            context,
            thread: thread_key(),
            since: Instant::now(),
            is_granted: false,
        });
        loop {
            grant(&mut requests);
            let own = requests.iter().find(|it| it.id == hold.0)?;
            if own.is_granted {
                return Some(hold);
            }
            let is_in_the_way = |it: &&Request| it.is_granted && own.must_follow(it);
            let mut obstacles = requests.iter().filter(is_in_the_way);
            if obstacles.any(|it| gives_up(it, own.since.elapsed())) {
                return None;
            }
            // Nothing signals the end of a collective or of a precedence.
            let woken = CHANGED.wait_timeout(requests, PRECEDENCE);
            requests = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn wait_for(role: Role, context: usize) -> Self {
        Self::acquire(role, context, |_, _| false).expect("it never gives up")
    }

    /// Call this before issuing a collective whose peer may be a thread of this process.
    /// `is_finished` runs under a lock, and must neither block nor own anything of the runtime's.
    pub fn for_collective(is_finished: impl Fn() -> bool + Send + 'static) -> Self {
        Self::wait_for(Role::Collective(Box::new(is_finished)), 0)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut requests = lock(&REQUESTS);
        requests.retain(|it| it.id != self.0);
        grant(&mut requests);
    }
}

impl Context {
    /// A green context shares the lock of the context that it is a part of.
    fn lock_key(self) -> usize {
        self.cudarc().cu_ctx().addr()
    }

    fn is_capturing_here(self) -> bool {
        let is_own = |it: &Request| it.context == self.lock_key() && it.thread == thread_key();
        let is_own_capture = |it: &Request| matches!(it.role, Role::Capture) && is_own(it);
        lock(&REQUESTS).iter().any(is_own_capture)
    }

    /// Hold this from before a capture begins until it has ended.
    pub(super) fn capturing(self) -> Hold {
        Hold::wait_for(Role::Capture, self.lock_key())
    }

    /// Hold this around a call that may wait for the whole context.
    pub fn exclude_captures(self) -> Result<Hold> {
        let gives_up = |other: &Request, waited| !other.is_exclusive() && waited > PATIENCE;
        let hold = match self.is_capturing_here() {
            true => None,
            false => Hold::acquire(Role::Call, self.lock_key(), gives_up),
        };
        hold.ok_or_else(|| {
            error!(
                InUse,
                "this waits for the whole GPU, which would break a stream capture or a trace that \
                 is in progress; do it before or after that"
            )
        })
    }

    /// Runs a destructor that may wait for the whole context, with that bound. It runs here if it
    /// can, and otherwise soon, on a helper thread.
    pub fn drop_apart(self, cleanup: impl FnOnce() + Send + 'static) {
        // Without its context the resource leaks, which is all one can do.
        let cleanup = std::mem::ManuallyDrop::new(cleanup);
        let owner = self.owner();
        let cleanup = move || {
            let _owner = owner;
            self.destroy(|| {
                std::mem::ManuallyDrop::into_inner(cleanup)();
                Ok(())
            });
        };
        let key = self.lock_key();
        let gives_up = |other: &Request, waited| match other.role {
            Role::Capture => waited >= PRECEDENCE,
            _ => !other.is_exclusive(),
        };
        if may_wait()
            && !self.is_capturing_here()
            && let Some(_hold) = Hold::acquire(Role::Destructor, key, gives_up)
        {
            return cleanup();
        }
        let mut deferred = lock(&DEFERRED);
        if !deferred.contains_key(&key) {
            finish_destructors_at_exit();
            on_another_thread(move || run_deferred(key));
        }
        deferred.entry(key).or_default().push(Box::new(cleanup));
    }
}

/// A helper thread's loop, which ends when its context has no destructor left.
fn run_deferred(context: usize) {
    loop {
        let _hold = Hold::wait_for(Role::Destructor, context);
        let cleanups = lock(&DEFERRED).insert(context, Vec::new());
        for cleanup in cleanups.into_iter().flatten() {
            if catch_unwind(AssertUnwindSafe(cleanup)).is_err() {
                log::error!("the destructor of a library handle panicked");
            }
        }
        let mut deferred = lock(&DEFERRED);
        if deferred.get(&context).is_none_or(Vec::is_empty) {
            deferred.remove(&context);
            return;
        }
    }
}

/// A library must not be taken down while a helper thread is inside it.
fn finish_destructors_at_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn wait() {
        let start = Instant::now();
        // Windows has ended the other threads by now.
        while cfg!(unix) && !lock(&DEFERRED).is_empty() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(wait));
}
