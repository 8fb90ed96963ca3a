//! Runs the GPU work of an unchanged cudarc or candle program as patched CUDA graphs.
//!
//! ```no_run
//! # use graph_runtime::cudarc::driver::CudaContext;
//! let stream = CudaContext::new(0)?.new_stream()?; // with candle, `cuda_device.cuda_stream()`
//! let mut tracer = graph_trace::Tracer::new(&stream)?;
//! for step in 0..100 {
//!     let sent = tracer.run(|| stream.clone_htod(&[step; 4]))??;
//!     assert_eq!(stream.clone_dtoh(&sent)?, [step; 4]);
//! }
//! println!("{}", tracer.report());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate defines the functions of the driver, cuBLAS and cuRAND that cudarc calls, so it needs
//! Linux and cudarc's `dynamic-linking` feature, which candle turns on. Outside [`Tracer::run`], and
//! for other streams, they pass each call on.

// A call goes from `hooks` through `registry`, which finds its stream's `session`. There it joins
// the `segment`, or has the segment submitted and is passed on. The rest are parts of a session.
mod allocator;
mod events;
mod hooks;
mod net;
mod registry;
mod report;
mod segment;
mod session;
mod transfers;

pub use graph_runtime::{Error, ErrorKind};
pub use report::Report;

use graph_runtime::cudarc::driver::CudaStream;
use registry::Slot;
use session::Session;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Records what closures issue to one stream, and launches it as graphs.
///
/// It keeps executables and device memory for the next [`run`](Self::run). Dropping it waits for
/// the stream and gives them back; what the closures allocated stays valid.
pub struct Tracer {
    slot: &'static Slot,
    stream: Arc<CudaStream>,
}

impl Tracer {
    /// A tracer for a stream that was created, or for the per-thread stream of whichever thread
    /// calls `run`. The error says what to change if the hooks are not in effect.
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        if !hooks::are_in_effect(stream) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "cudarc's calls do not reach the tracer's hooks; tracing needs Linux, and cudarc \
                 with its feature `dynamic-linking` instead of `dynamic-loading`",
            ));
        }
        if registry::is_legacy(stream.cu_stream()) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "CUDA cannot capture the default stream, so it cannot be traced; do the work on \
                 `context.new_stream()` or `context.per_thread_stream()`",
            ));
        }
        Ok(Self {
            slot: Slot::occupy(Session::new(stream)?),
            stream: stream.clone(),
        })
    }

    /// Calls `step` and returns its value. Its work has been submitted by then, in order and once,
    /// also if it panics. As without a tracer, nothing waits for that work.
    ///
    /// Inside a run for the same stream, or a stream capture of your own, this only calls `step`.
    ///
    /// # Errors
    /// If some of the work could not be run. The rest has been, and the tracer and the stream stay
    /// usable.
    pub fn run<T>(&mut self, step: impl FnOnce() -> T) -> Result<T> {
        if !self.slot.start(&self.stream)? {
            return Ok(step());
        }
        let value = catch_unwind(AssertUnwindSafe(step));
        let finished = self.slot.finish();
        let value = value.unwrap_or_else(|panic| resume_unwind(panic));
        finished.map(|()| value)
    }

    /// What has happened since the tracer was made.
    pub fn report(&self) -> Report {
        self.slot.with(|session| Report {
            cached_bytes: session.allocator.free_bytes,
            ..session.report.clone()
        })
    }
}

/// Inside [`Tracer::run`], submits the work so far and lets `part` use the stream directly.
///
/// This is for C or C++ code that waits for the stream or copies pageable host memory, and for
/// host code that watches mapped memory. Anywhere else it only calls `part`.
pub fn untraced<T>(part: impl FnOnce() -> T) -> T {
    let _hold = registry::hold("untraced", Slot::is_on_this_thread);
    part()
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Err(error) = self.slot.vacate(&self.stream) {
            log::warn!("a tracer could not give its memory back: {error}");
        }
    }
}

impl std::fmt::Debug for Tracer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tracer").field(&self.report()).finish()
    }
}
