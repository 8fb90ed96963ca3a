//! A communicator that never waits for a peer for longer than its timeout.
//!
//! A call can wait on the host, while NCCL connects, and in its kernel. A watchdog thread times
//! both, and ends them with an abort. But NCCL may only be aborted while no thread is inside it,
//! which takes a non-blocking communicator, and that starts a thread for every call.
//!
//! So there are two. Calls go to a blocking **worker**, which is split from a non-blocking
//! **parent** and shares its resources. The parent stays idle and is the one that is aborted, which
//! makes the worker's calls and kernels return too. They return with nothing done, so the alarm is
//! raised first.
//!
//! The watchdog does not ask the driver how far the GPU is, because a thread that is stuck in a
//! launch can hold the driver's locks. It reads a word of pinned memory that the stream writes.

use super::api::{Api, Config, IN_PROGRESS, Raw, UniqueId};
use super::turns::{Turns, ranks_share_the_process};
use super::{Outcome, lock};
use crate::__private::Hold;
use crate::library::Alarm;
use crate::{Error, ErrorKind, Pinned};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::{CUresult, CUstream, cuStreamQuery, cuStreamWriteValue32_v2};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(20);
/// How far the host may run ahead. After an abort, each queued kernel takes a while to notice it.
const MAX_UNFINISHED: usize = 128;

pub(super) struct Communicator {
    parent: Arc<Parent>,
    worker: usize,
    turns: Turns,
    /// What [`Parent::progress`] is once all calls so far have finished.
    issued: u32,
    /// The watchdog shuts NCCL down once this is dropped.
    is_alive: Option<Sender<()>>,
    /// Disconnects when the watchdog has ended.
    ended: Receiver<()>,
}

pub(super) struct Parent {
    api: Api,
    /// Its address, or why it is gone. It is locked while NCCL is called with that address.
    state: Mutex<Result<usize, Error>>,
    rank: c_int,
    timeout: Duration,
    alarm: OnceLock<Alarm>,
    /// Puts off the destructors that would wait for the latest call. It reads the word in
    /// `_pinned`, so it is declared first.
    unfinished: Mutex<Option<Hold>>,
    /// The address of the one word in `_pinned`.
    progress: usize,
    _pinned: Pinned<u32>,
    /// The names of the unfinished calls, as a ring.
    names: Mutex<[&'static str; MAX_UNFINISHED]>,
}

impl Communicator {
    /// Joins on the GPU of `stream`.
    pub fn join(
        api: Api,
        stream: &CudaStream,
        id: [u8; 128],
        [rank, ranks]: [c_int; 2],
        timeout: Duration,
        mut pinned: Pinned<u32>,
    ) -> Result<Self, Error> {
        let progress = std::ptr::from_mut(&mut pinned.write()?[0]).expose_provenance();
        let turns = Turns::join(stream)?;
        stream.context().bind_to_thread()?;
        let mut raw = std::ptr::null_mut();
        let mut worker = std::ptr::null_mut();
        let [mut non_blocking, mut blocking] = [false, true].map(Config::new);
        // SAFETY: the output and the configuration are valid.
        api.check(unsafe {
            (api.init_rank)(&mut raw, ranks, UniqueId(id), rank, &mut non_blocking)
        })?;
        let parent = Arc::new(Parent {
            api,
            state: Mutex::new(Ok(raw.expose_provenance())),
            rank,
            timeout,
            alarm: OnceLock::new(),
            unfinished: Mutex::new(None),
            progress,
            _pinned: pinned,
            names: Mutex::new([""; MAX_UNFINISHED]),
        });
        let started = Instant::now();
        let settle = || {
            while parent.poll("joining", started)? {
                thread::sleep(PAUSE);
            }
            Ok::<_, Error>(())
        };
        settle()?;
        // SAFETY: a thread of NCCL sets `worker`, and has ended when `settle` returns.
        let code = unsafe { (parent.api.split)(raw, 0, rank, &raw mut worker, &mut blocking) };
        parent.check("joining", code)?;
        settle()?;
        // Older NCCL leaves the parent pointing at this thread's storage until a call like this.
        // SAFETY: nothing has aborted the parent, and the output is valid.
        parent.check("joining", unsafe { (parent.api.count)(raw, &mut 0) })?;

        let (is_alive, owner) = channel();
        let (running, ended) = channel();
        let watchdog = parent.clone();
        let worker = worker.expose_provenance();
        thread::Builder::new()
            .name("nccl watchdog".into())
            .spawn(move || {
                let _running = running;
                watchdog.watch(&owner);
                // SAFETY: the `Communicator` is gone, and its calls have finished.
                unsafe { watchdog.shut_down(worker as Raw) };
            })
            .map_err(|error| parent.abort("starting a watchdog", error))?;
        Ok(Self {
            parent,
            worker,
            turns,
            issued: 0,
            is_alive: Some(is_alive),
            ended,
        })
    }

    pub fn parent(&self) -> Arc<Parent> {
        self.parent.clone()
    }

    /// Has `issue` put work on `stream`, where the watchdog sees it start and finish.
    pub fn issue(
        &mut self,
        name: &'static str,
        stream: &CudaStream,
        issue: impl FnOnce(&Api, Raw, CUstream) -> c_int,
    ) -> Outcome {
        let parent = &*self.parent;
        let raw_stream = stream.cu_stream();
        let abort = |error| parent.abort(name, Error::from(error));
        let is_usable = || lock(&parent.state).clone().map(drop);
        while self.issued.wrapping_sub(parent.progress()) as usize > 2 * (MAX_UNFINISHED - 1) {
            is_usable()?;
            // After a fault between two calls the word stands still, and no call is there to time out.
            // SAFETY: the stream is alive.
            match unsafe { cuStreamQuery(raw_stream) } {
                CUresult::CUDA_ERROR_NOT_READY => {}
                status => status.result().map_err(abort)?,
            }
            thread::sleep(Duration::from_micros(100));
        }
        if ranks_share_the_process() {
            parent.hold_destructors_until(self.issued.wrapping_add(2));
        }
        is_usable()?;
        lock(&parent.names)[self.issued as usize / 2 % MAX_UNFINISHED] = name;
        let mut advance = || {
            self.issued = self.issued.wrapping_add(1);
            let word = parent.progress as u64;
            // SAFETY: the word is pinned, and `Library` keeps it until the launch has finished.
            let written = unsafe { cuStreamWriteValue32_v2(raw_stream, word, self.issued, 0) };
            written.result().map_err(abort)
        };
        let issued = self.turns.take(stream, || {
            advance()?;
            parent.check(name, issue(&parent.api, self.worker as Raw, raw_stream))?;
            advance()
        });
        issued.map_err(abort)??;
        // A call that an abort has released may still report success.
        Ok(is_usable()?)
    }
}

impl Drop for Communicator {
    /// Our kernels have finished, but NCCL's threads may still be sending what they wrote.
    fn drop(&mut self) {
        self.is_alive = None;
        _ = self.ended.recv_timeout(self.parent.timeout);
    }
}

impl Parent {
    pub fn report_to(&self, alarm: Alarm) {
        self.alarm.get_or_init(|| alarm);
    }

    /// Counts the starts and the ends of calls on the GPU, so it is odd while one is running.
    fn progress(&self) -> u32 {
        // SAFETY: the word is alive and aligned, and the host has no other access to it.
        unsafe { AtomicU32::from_ptr(self.progress as *mut u32) }.load(Relaxed)
    }

    fn hold_destructors_until(&self, progress: u32) {
        let word = self.progress;
        // SAFETY: as in `progress`, since the hold is dropped before the word is freed.
        let read = move || unsafe { AtomicU32::from_ptr(word as *mut u32) }.load(Relaxed);
        let hold = Hold::for_collective(move || read().wrapping_sub(progress) as i32 >= 0);
        // An aborted communicator may never get that far.
        let state = lock(&self.state);
        *lock(&self.unfinished) = state.is_ok().then_some(hold);
    }

    /// After a failure the ranks are out of step, so any failure aborts.
    fn check(&self, what: &str, code: c_int) -> Result<(), Error> {
        self.api.check(code).map_err(|it| self.abort(what, it))
    }

    /// Whether NCCL is still setting up. It fails if NCCL has, or if `started` is too long ago.
    fn poll(&self, what: &str, started: Instant) -> Result<bool, Error> {
        if started.elapsed() > self.timeout {
            return Err(self.abort(what, format_args!("timed out after {:?}", self.timeout)));
        }
        let state = lock(&self.state);
        let mut status = 0;
        // SAFETY: the parent is alive while its state is locked, and the output is valid.
        let code = unsafe { (self.api.status)(state.clone()? as Raw, &mut status) };
        drop(state);
        self.check(what, code).and(self.check(what, status))?;
        Ok(status == IN_PROGRESS)
    }

    /// Times each call from when the GPU reaches it, until `owner` disconnects.
    fn watch(&self, owner: &Receiver<()>) {
        let mut seen = 0;
        let mut since = Instant::now();
        while owner.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            if std::mem::replace(&mut seen, self.progress()) != seen {
                since = Instant::now();
            }
            if seen % 2 == 1 {
                let name = lock(&self.names)[seen as usize / 2 % MAX_UNFINISHED];
                _ = self.poll(name, since);
            }
        }
    }

    /// Returns the error that ended the communicator, which may be an earlier one.
    fn abort(&self, what: &str, cause: impl std::fmt::Display) -> Error {
        let mut state = lock(&self.state);
        let raw = match &*state {
            Ok(raw) => *raw as Raw,
            Err(earlier) => return earlier.clone(),
        };
        let message = format!(
            "{what} on rank {}: {cause}. NCCL's communicator was aborted, and unfinished launches \
             have no valid results; check that every rank is alive and makes the same calls, then \
             make a new `Nccl`, with a longer `Nccl::with_timeout` if a rank is only slow",
            self.rank
        );
        let error = Error::new(ErrorKind::Driver, message);
        *state = Err(error.clone());
        self.alarm.get().inspect(|alarm| alarm.raise(error.clone()));
        drop(state);
        // SAFETY: we took it out under the lock, so no other call is using it or ever will.
        unsafe { (self.api.abort)(raw) };
        *lock(&self.unfinished) = None;
        error
    }

    /// # Safety
    /// `worker` is this parent's, and neither is in use or will be again.
    unsafe fn shut_down(&self, worker: Raw) {
        // SAFETY: by the caller's promise.
        unsafe {
            match lock(&self.state).clone() {
                Ok(parent) => _ = [worker, parent as Raw].map(|it| (self.api.destroy)(it)),
                Err(_) => _ = (self.api.abort)(worker),
            }
        }
    }
}
