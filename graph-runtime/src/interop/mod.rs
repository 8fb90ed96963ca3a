//! Sharing memory and kernels with cudarc, whose event tracking stays on.

#![allow(unsafe_code, reason = "it shares raw memory and kernels with cudarc")]

mod convert;
mod function;
mod lend;
mod loan;
mod module;
mod open;

pub use convert::Rejected;
pub use function::call_function;
pub use lend::Scope;
pub use loan::Loan;
pub use module::RuntimeModule;

use crate::device::Device;
use crate::driver::Stream;
use crate::error::{Result, error};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut};
use std::sync::Arc;

impl Device {
    /// This device's stream, with its context bound.
    fn bound_stream(&self) -> Result<&Stream> {
        match self.queue.stream() {
            Some(stream) => stream.bind().map(|()| stream),
            None => Err(error!(
                InvalidArgument,
                "a host device cannot share memory with cudarc; use `Device::from_stream`"
            )),
        }
    }

    /// Orders this device's stream after what `theirs` holds now.
    fn follow(&self, theirs: &Arc<CudaStream>) -> Result<()> {
        self.with_streams(theirs, |ours, theirs| ours.join(theirs))
    }

    /// Orders `theirs` after what this device's stream holds now.
    fn precede(&self, theirs: &Arc<CudaStream>) -> Result<()> {
        self.with_streams(theirs, |ours, theirs| theirs.join(ours))
    }

    fn with_streams(
        &self,
        theirs: &Arc<CudaStream>,
        join: impl FnOnce(&Stream, &Stream) -> Result<()>,
    ) -> Result<()> {
        let ours = self.bound_stream()?;
        let context = ours.context().whole();
        if !context.is(theirs.context()) {
            return Err(error!(
                InvalidArgument,
                "the slice is from another context, on CUDA device {}, than the one that this \
                 runs in; use `Device::from_stream(slice.stream())`",
                theirs.context().ordinal()
            ));
        }
        if !Stream::is_per_thread(theirs) {
            return join(ours, &Stream::share(context, theirs));
        }
        // Any thread may have used the memory on its own stream. The default stream is ordered
        // with all of those, and so would break a capture of one.
        let _alone = context.exclude_captures()?;
        let default = theirs.context().default_stream();
        join(ours, &Stream::share(context, &default))
    }

    /// Wraps memory for cudarc, such that its work on any stream follows this device's so far.
    ///
    /// # Safety
    /// `address` holds `len` initialized elements in the device's context. Unless the caller owns
    /// that memory and hands it over, it ends the slice with `leak`.
    unsafe fn wrap<T>(&self, address: u64, len: usize) -> Result<CudaSlice<T>> {
        let stream = self.bound_stream()?.cudarc();
        // A context value that has made no stream tracks nothing, and only has the default streams.
        self.precede(&stream.context().default_stream())?;
        // cudarc panics if it cannot make the slice's events, so see first that it can make one.
        stream.context().new_event(None)?;
        // SAFETY: by the caller's promise.
        let mut slice = unsafe { stream.upgrade_device_ptr(address, len) };
        // The events start out unrecorded; a write guard records one as it is dropped.
        drop(slice.device_ptr_mut(stream));
        Ok(slice)
    }
}
