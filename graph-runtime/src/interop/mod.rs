//! Sharing memory and kernels with cudarc, whose event tracking stays on.

#![allow(unsafe_code, reason = "it shares raw memory and kernels with cudarc")]

mod convert;
mod function;
mod lend;
mod loan;
mod module;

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
        let stream = self.queue.stream();
        let stream = stream.ok_or_else(|| {
            error!(
                InvalidArgument,
                "a host device cannot share memory with cudarc; use `Device::from_stream`"
            )
        })?;
        stream.bind().map(|()| stream)
    }

    /// This device's stream and one of cudarc's, which must be of the same context.
    fn stream_beside(&self, theirs: &Arc<CudaStream>) -> Result<(&Stream, Stream)> {
        let ours = self.bound_stream()?;
        if !ours.context().is(theirs.context()) {
            return Err(error!(
                InvalidArgument,
                "the slice is from another context, on CUDA device {}, than the one that this \
                 runs in; use `Device::from_stream(slice.stream())`",
                theirs.context().ordinal()
            ));
        }
        Ok((ours, Stream::share(ours.context(), theirs)))
    }
}

/// Wraps memory for cudarc, such that its work on any stream follows what `stream` holds now.
///
/// # Safety
/// `address` holds `len` initialized elements in the stream's context. Unless the caller owns that
/// memory and hands it over, it ends the slice with `leak`.
unsafe fn wrap<T>(stream: &Arc<CudaStream>, address: u64, len: usize) -> Result<CudaSlice<T>> {
    // cudarc panics if it cannot make the slice's events, so see first that it can make one.
    stream.context().new_event(None)?;
    // SAFETY: by the caller's promise.
    let mut slice = unsafe { stream.upgrade_device_ptr(address, len) };
    // The events start out unrecorded; a write guard records one as it is dropped.
    drop(slice.device_ptr_mut(stream));
    Ok(slice)
}
