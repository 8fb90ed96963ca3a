//! Streams, and capturing them.

use super::{Context, Event, Graph, call, code};
use crate::error::{Result, error};
use cudarc::driver::{CudaContext, CudaStream, sys};
use std::ptr::null_mut;
use std::sync::Arc;

pub(crate) struct Stream {
    cudarc: Arc<CudaStream>,
    context: Context,
    owned: bool,
}

impl Stream {
    /// A stream that users never see, and that does not keep its context alive.
    pub fn internal(context: Context) -> Result<Self> {
        Self::create(context, context.cudarc(), 0)
    }

    pub fn with_priority(context: Context, priority: i32) -> Result<Self> {
        Self::create(context, &context.owner()?, priority)
    }

    /// A non-blocking stream that cudarc does not count, so it leaves event tracking as it is.
    fn create(context: Context, cudarc: &Arc<CudaContext>, priority: i32) -> Result<Self> {
        context.bind()?;
        let mut raw = null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the output is valid, and `drop` keeps the stream if the wrapper has clones.
        let cudarc = unsafe {
            call!(cuStreamCreateWithPriority(&mut raw, flags, priority))?;
            cudarc.wrap_borrowed_stream(raw)
        };
        Ok(Self {
            cudarc,
            context,
            owned: true,
        })
    }

    /// One of cudarc's streams, to order work against.
    pub fn share(context: Context, stream: &Arc<CudaStream>) -> Self {
        Self {
            cudarc: stream.clone(),
            context,
            owned: false,
        }
    }

    /// One of cudarc's streams, to launch on. Its context is the green one that it may belong to.
    pub fn adopt(context: Context, stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self::share(context.of_stream(stream)?, stream))
    }

    /// Whether `stream` is the handle that names another stream on each thread.
    pub fn is_per_thread(stream: &CudaStream) -> bool {
        const PER_THREAD: usize = 2;
        stream.cu_stream().addr() == PER_THREAD
    }

    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        self.context.bind()?;
        // SAFETY: the stream is alive, and the output is valid.
        unsafe { call!(cuStreamGetPriority(self.raw(), &mut priority)) }?;
        Ok(priority)
    }

    /// A new stream with the same priority, on the same multiprocessors.
    pub fn sibling(&self) -> Result<Self> {
        Self::with_priority(self.context, self.priority()?)
    }

    /// A stream that the event tracking of `cudarc`, a value for `context`, knows of.
    pub fn tracked(context: Context, cudarc: &Arc<CudaContext>, priority: i32) -> Result<Self> {
        // cudarc synchronizes the context when the value gets its only stream. Another thread may
        // drop the last one at any time, so the lock is taken either way.
        let synchronizes = || cudarc.is_event_tracking() && !cudarc.is_in_multi_stream_mode();
        let _alone = match context.exclude_captures() {
            Err(error) if synchronizes() => return Err(error.at("making cudarc's first stream")),
            alone => alone,
        };
        let stream = cudarc.new_stream_with_priority(priority)?;
        Ok(Self::share(context, &stream))
    }

    /// A sibling that cudarc's event tracking knows of, unless cudarc cannot make one.
    pub fn fork(&self) -> Result<Self> {
        match self.context.is_partition() {
            true => self.sibling(),
            false => Self::tracked(self.context, self.cudarc.context(), self.priority()?),
        }
    }

    pub fn cudarc(&self) -> &Arc<CudaStream> {
        &self.cudarc
    }

    pub fn context(&self) -> Context {
        self.context
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.cudarc.cu_stream()
    }

    /// Binds the context, and refuses a stream that its owner is capturing. Our work could not be
    /// replayed from there, and our events would spoil the capture.
    pub fn bind(&self) -> Result<()> {
        self.context.bind()?;
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, and the output is valid.
        match unsafe { call!(cuStreamIsCapturing(self.raw(), &mut status)) } {
            Ok(()) if status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE => Ok(()),
            Err(error) if error.driver_code() != Some(code::STREAM_CAPTURE_IMPLICIT) => Err(error),
            _ => Err(error!(
                Unsupported,
                "the device's stream is in a stream capture, which this cannot join; do it \
                 before or after the capture, or issue the captured work from a `Library::call`"
            )),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.raw())) }
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(cuEventRecord(event.raw, self.raw())) }
    }

    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { call!(cuStreamWaitEvent(self.raw(), event.raw, 0)) }
    }

    /// Orders this stream after everything issued to `other` so far, and binds its context.
    pub fn join(&self, other: &Stream) -> Result<()> {
        if self.raw() != other.raw() {
            // The default stream's handle names that of the current context, which may be green.
            other.context.bind()?;
            let event = Event::new(other.context)?;
            other.record(&event)?;
            self.context.bind()?;
            return self.wait(&event);
        }
        self.context.bind()
    }

    /// Turns what `issue` puts on this stream into a graph, without running it.
    pub fn capture(&self, issue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let _capturing = self.context.capturing();
        // Relaxed mode lets a library set itself up on first use, and other threads allocate.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamBeginCapture_v2(self.raw(), mode)) }?;
        let issued = issue();
        self.context.bind()?;
        let mut raw = null_mut();
        // SAFETY: the output is valid, and on success it is a graph that we own.
        let ended = unsafe { call!(cuStreamEndCapture(self.raw(), &mut raw)) };
        let context = self.context;
        let graph = ended.map(|()| Graph { raw, context });
        // cudarc only stores the failures of its event tracking, for some later call to return.
        let cudarc = self.cudarc.context();
        match cudarc.check_err() {
            Err(stored) if code::STREAM_CAPTURE.contains(&(stored.0 as u32)) => {
                return Err(stored.into());
            }
            unrelated => cudarc.record_err(unrelated),
        }
        match (issued, graph.as_ref().err().and_then(|it| it.driver_code())) {
            // A library's own status does not show that the capture was the cause.
            (Err(error), Some(code)) if error.driver_code().is_none() => {
                Err(error.with_driver_code(code))
            }
            (issued, _) => issued.and(graph),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned && Arc::get_mut(&mut self.cudarc).is_some() {
            // SAFETY: we own the stream; the driver finishes its work before releasing it.
            self.context
                .destroy(|| unsafe { call!(cuStreamDestroy_v2(self.raw())) });
        }
    }
}
