//! Opening a GPU, on a new stream or on one of cudarc's.

use crate::context::Gpu;
use crate::device::Device;
use crate::driver::{self, Stream};
use crate::error::{Result, error};
use crate::kernel::builtin::{BASIC, CONDITIONS};
use cudarc::driver::CudaStream;
use std::sync::Arc;

impl Device {
    /// Opens a GPU on a new stream of its primary context. With no driver, a driver older than
    /// CUDA 12.4 or no such device, the error says what to install.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let gpu = Gpu::of(&driver::open(ordinal)?)?;
        // One `CudaContext` value for all devices lets cudarc's event tracking see every stream.
        let stream = Stream::tracked(gpu.context, &gpu.context.owner()?, 0)?;
        Ok(Self::on_stream(gpu, stream, false).with_own_kernels())
    }

    /// Launches on an existing cudarc stream, which may be the default stream. Launches and forks
    /// keep its priority, and the multiprocessors of its green context if it has one.
    ///
    /// The first device of a context waits for the work that is in flight there.
    pub fn from_stream(stream: &Arc<CudaStream>) -> Result<Self> {
        if Stream::is_per_thread(stream) {
            return Err(error!(
                InvalidArgument,
                "the per-thread stream is a different stream on each thread, and a `Device` can \
                 move between threads; pass `context.new_stream()` or `context.default_stream()`"
            ));
        }
        Self::from_any_stream(stream)
    }

    pub(crate) fn from_any_stream(stream: &Arc<CudaStream>) -> Result<Self> {
        let gpu = Gpu::of(stream.context())?;
        let stream = Stream::adopt(gpu.context, stream)?;
        Ok(Self::on_stream(gpu, stream, true).with_own_kernels())
    }

    /// Loading a module waits for all work in flight, which a launch must not do.
    fn with_own_kernels(self) -> Self {
        // A load could spoil the caller's capture. One that fails is reported by the launch that
        // needs the module.
        if self.bound_stream().is_ok() {
            _ = [&BASIC, &CONDITIONS].map(|module| module.load(&self));
        }
        self
    }
}
