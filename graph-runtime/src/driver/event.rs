//! Events.
//!
//! Creating or destroying one blocks while another thread's launch waits for room in the driver's
//! queue. Recording one and asking about it do not. So the events without timing are never
//! destroyed: each context has a pool of them, which launches keep filled.

use super::{Context, call, check};
use crate::error::{Result, error};
use crate::sync::lock;
use cudarc::driver::sys::{self, CUevent_flags};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

/// How many events a launch leaves in the pool.
const RESERVE: usize = 8;

/// The handles of a context's events that are not in use.
#[derive(Default)]
pub(super) struct SpareEvents {
    handles: Mutex<Vec<usize>>,
    /// Their number, which every launch reads.
    len: AtomicUsize,
}

impl SpareEvents {
    fn change<R>(&self, change: impl FnOnce(&mut Vec<usize>) -> R) -> R {
        let mut handles = lock(&self.handles);
        let result = change(&mut handles);
        self.len.store(handles.len(), Relaxed);
        result
    }
}

pub(crate) struct Event {
    pub(super) raw: sys::CUevent,
    context: Context,
    is_pooled: bool,
}

// SAFETY: the driver's event functions may be called from any thread.
unsafe impl Send for Event {}
// SAFETY: as above, also concurrently.
unsafe impl Sync for Event {}

impl Context {
    /// Fills the pool, so that whoever asks about a launch need not create an event.
    #[inline]
    pub fn reserve_events(self) -> Result<()> {
        while self.spare_events().len.load(Relaxed) < RESERVE {
            drop(Event::create(self, true)?);
        }
        Ok(())
    }
}

impl Event {
    /// It may hold an earlier recording.
    pub fn new(context: Context) -> Result<Self> {
        let Some(handle) = context.spare_events().change(Vec::pop) else {
            return Self::create(context, true);
        };
        Ok(Self {
            raw: handle as sys::CUevent,
            context,
            is_pooled: true,
        })
    }

    pub fn with_timing(context: Context) -> Result<Self> {
        Self::create(context, false)
    }

    fn create(context: Context, is_pooled: bool) -> Result<Self> {
        let flags = match is_pooled {
            true => CUevent_flags::CU_EVENT_DISABLE_TIMING,
            false => CUevent_flags::CU_EVENT_DEFAULT,
        };
        let mut current = null_mut();
        let mut raw = null_mut();
        // SAFETY: the outputs are valid, and `current` was this thread's context a moment ago.
        unsafe {
            call!(cuCtxGetCurrent(&mut current))?;
            // A green context may be destroyed before the event is.
            context.whole().bind()?;
            let created = call!(cuEventCreate(&mut raw, flags as u32));
            call!(cuCtxSetCurrent(current)).and(created)?;
        }
        Ok(Self {
            raw,
            context,
            is_pooled,
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.raw)) }
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        match unsafe { sys::cuEventQuery(self.raw) } {
            sys::CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            result => check(result, "cuEventQuery").map(|()| true),
        }
    }

    pub fn milliseconds_until(&self, end: &Event) -> Result<f32> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        // Every driver has this symbol, but cudarc's bindings for CUDA 13 only have its successor,
        // which drivers before 12.8 lack.
        // SAFETY: the type is `cuda.h`'s.
        static ELAPSED: LazyLock<Option<Elapsed>> =
            LazyLock::new(|| unsafe { super::find("cuEventElapsedTime") });
        let elapsed =
            ELAPSED.ok_or_else(|| error!(Unavailable, "the driver cannot time events"))?;
        self.context.bind()?;
        let mut milliseconds = 0.0;
        // SAFETY: the output is valid, and both events are alive.
        let result = unsafe { elapsed(&mut milliseconds, self.raw, end.raw) };
        check(result, "cuEventElapsedTime")?;
        Ok(milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.is_pooled {
            let handle = self.raw.expose_provenance();
            return self.context.spare_events().change(|it| it.push(handle));
        }
        // SAFETY: we own the event; the driver releases a pending one when it completes.
        self.context
            .destroy(|| unsafe { call!(cuEventDestroy_v2(self.raw)) });
    }
}
