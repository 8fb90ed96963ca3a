//! A communicator that never waits for a peer for longer than its timeout.
//!
//! A peer can be waited for on the host, while NCCL connects or shuts down, and in a kernel. The
//! communicator is non-blocking, so the first wait is a loop of ours. For the second, each call lies
//! between two events that a watchdog thread looks at. Either aborts the communicator when its time
//! is up. That makes the kernels return with nothing done, so the alarm is raised first.

use super::Outcome;
use super::api::{Api, IN_PROGRESS, NON_BLOCKING, Raw, UniqueId};
use crate::{Alarm, Error, ErrorKind};
use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaEvent, CudaStream};
use std::ffi::c_int;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WATCHDOG_PAUSE: Duration = Duration::from_millis(10);
/// A call on a connected communicator takes less than this, and is waited for without sleeping.
const SPIN: Duration = Duration::from_millis(1);

pub(super) struct Communicator {
    shared: Arc<Shared>,
    /// Each call's name, with the events before and after it. `None` only during the drop.
    watchdog: Option<(Sender<Watched>, JoinHandle<()>)>,
}

type Watched = (&'static str, [CudaEvent; 2]);

pub(super) struct Shared {
    api: Api,
    /// The communicator's address, or why it is gone. It is locked during every call of NCCL.
    state: Mutex<Result<usize, Error>>,
    rank: c_int,
    timeout: Duration,
    alarm: OnceLock<Alarm>,
}

impl Communicator {
    /// The context that selects the GPU is current.
    pub fn join(
        api: Api,
        id: [u8; 128],
        [rank, ranks]: [c_int; 2],
        timeout: Duration,
    ) -> Outcome<Self> {
        let (mut raw, mut config) = (std::ptr::null_mut(), NON_BLOCKING);
        // SAFETY: the output and the configuration are valid.
        api.check(unsafe { (api.init_rank)(&mut raw, ranks, UniqueId(id), rank, &mut config) })?;
        let shared = Arc::new(Shared {
            api,
            state: Mutex::new(Ok(raw.expose_provenance())),
            rank,
            timeout,
            alarm: OnceLock::new(),
        });
        shared.complete("joining", |_, _| IN_PROGRESS)?;
        let mut communicator = Self {
            shared,
            watchdog: None,
        };
        let ((sender, calls), shared) = (channel(), communicator.shared());
        let watch = move || calls.into_iter().for_each(|call| shared.watch(call));
        let thread = thread::Builder::new()
            .name("nccl watchdog".into())
            .spawn(watch)?;
        communicator.watchdog = Some((sender, thread));
        Ok(communicator)
    }

    pub fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// Has `call` put work on `stream`, and the watchdog see that it finishes.
    pub fn issue(
        &self,
        name: &'static str,
        stream: &CudaStream,
        call: impl FnOnce(&Api, Raw, CUstream) -> c_int,
    ) -> Outcome {
        let start = stream.record_event(None)?;
        (self.shared).complete(name, |api, raw| call(api, raw, stream.cu_stream()))?;
        let end = stream.record_event(None)?;
        let (watchdog, _) = self.watchdog.as_ref().ok_or("there is no watchdog")?;
        Ok(watchdog.send((name, [start, end]))?)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.watchdog.take() {
            drop(sender);
            let _ = thread.join();
        }
        // Our kernels have finished, but NCCL's threads may still be sending what they wrote.
        // SAFETY: `complete` passes a communicator that is alive.
        let flushed =
            (self.shared).complete("shutting down", |api, raw| unsafe { (api.finalize)(raw) });
        match flushed.and_then(|()| self.shared.state().clone()) {
            // SAFETY: we own it, and it is idle.
            Ok(raw) => _ = unsafe { (self.shared.api.destroy)(raw as Raw) },
            Err(error) => log::debug!("{error}"),
        }
    }
}

impl Shared {
    pub fn report_to(&self, alarm: Alarm) {
        self.alarm.get_or_init(|| alarm);
    }

    fn state(&self) -> MutexGuard<'_, Result<usize, Error>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether NCCL is still working on the call. A failure aborts the communicator.
    fn run(&self, what: &str, call: impl FnOnce(&Api, Raw) -> c_int) -> Result<bool, Error> {
        let state = self.state();
        let code = call(&self.api, state.clone()? as Raw);
        drop(state);
        match self.api.check(code) {
            Ok(()) => Ok(code == IN_PROGRESS),
            Err(error) => Err(self.abort(format!("{what} on rank {}: {error}", self.rank))),
        }
    }

    /// As [`Shared::run`] for the latest call, and a failure too once `started` is too long ago.
    fn poll(&self, what: &str, started: Option<Instant>) -> Result<bool, Error> {
        if started.is_some_and(|it| it.elapsed() > self.timeout) {
            let (rank, timeout) = (self.rank, self.timeout);
            return Err(self.abort(format!("{what} on rank {rank} timed out after {timeout:?}")));
        }
        self.run(what, |api, raw| {
            let mut status = 0;
            // SAFETY: the communicator is alive, and the output is valid.
            match unsafe { (api.status)(raw, &mut status) } {
                0 => status,
                failure => failure,
            }
        })
    }

    /// Makes a call, and waits until NCCL has done its part on the host.
    fn complete(&self, what: &str, call: impl FnOnce(&Api, Raw) -> c_int) -> Result<(), Error> {
        let (started, in_progress) = (Instant::now(), self.run(what, call)?);
        while in_progress && self.poll(what, Some(started))? {
            match started.elapsed() < SPIN {
                true => thread::yield_now(),
                false => thread::sleep(SPIN / 4),
            }
        }
        Ok(())
    }

    /// Waits until a call has finished on the GPU. Time spent behind earlier work does not count.
    fn watch(&self, (what, [start, end]): Watched) {
        let mut started = None;
        // After a fault of the GPU nothing is running, and every wait reports that.
        while matches!(end.try_is_complete(), Ok(false)) {
            started = started.or_else(|| start.is_complete().then(Instant::now));
            if self.poll(what, started).is_err() {
                return;
            }
            thread::sleep(WATCHDOG_PAUSE);
        }
    }

    /// Returns the error that ended the communicator, which may be an earlier one.
    fn abort(&self, cause: String) -> Error {
        let mut state = self.state();
        let raw = match &*state {
            Ok(raw) => *raw as Raw,
            Err(earlier) => return earlier.clone(),
        };
        let message = format!(
            "{cause}; NCCL's communicator was aborted, and unfinished launches have no valid \
             results. Check that every rank is alive and makes the same calls, then make a new \
             `Nccl`, with a longer `Nccl::with_timeout` if a rank is only slow"
        );
        let error = Error::new(ErrorKind::Driver, message);
        *state = Err(error.clone());
        self.alarm.get().inspect(|alarm| alarm.raise(error.clone()));
        drop(state);
        // SAFETY: we took it out under the lock, so no other call is using it or ever will.
        unsafe { (self.api.abort)(raw) };
        error
    }
}
