//! Moving ownership between `Buffer` and `CudaSlice`, without a copy.

use crate::device::Device;
use crate::driver::DeviceBlock;
use crate::error::{Error, Result};
use crate::memory::{Buffer, Mode, Plain, Storage, Visit, note_acquired};
use cudarc::driver::{CudaSlice, DevicePtrMut};
use std::fmt;

/// A conversion that failed, with the value that it was given. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct Rejected<V> {
    /// The value, unchanged.
    pub value: V,
    /// Why it was not converted.
    pub error: Error,
}

impl<V> From<Rejected<V>> for Error {
    fn from(rejected: Rejected<V>) -> Self {
        rejected.error
    }
}

impl<V> fmt::Display for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<V> fmt::Debug for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<V> std::error::Error for Rejected<V> {}

impl<T: Plain> Buffer<T> {
    /// Takes over a cudarc allocation. Later uses are ordered after cudarc's work on it.
    #[allow(clippy::result_large_err, reason = "the error gives the slice back")]
    pub fn from_cuda_slice(
        device: &Device,
        mut slice: CudaSlice<T>,
    ) -> Result<Self, Rejected<CudaSlice<T>>> {
        let own_stream = slice.stream().clone();
        let address = slice.device_ptr_mut(&own_stream).0;
        match device.register_after(&own_stream, address, slice.len(), "buffer") {
            Ok(registration) => {
                note_acquired(slice.num_bytes());
                let len = slice.len();
                let address = slice.leak();
                if address != 0 {
                    registration.own(Storage::Device(DeviceBlock(address)));
                }
                // SAFETY: the slice held `len` elements there, and has given them up.
                Ok(unsafe { Self::from_parts(registration, address, len) })
            }
            Err(error) => Err(Rejected {
                value: slice,
                error,
            }),
        }
    }

    /// Hands the allocation to cudarc, on `device`'s stream. cudarc's work on it is ordered after
    /// the launches that use it.
    pub fn into_cuda_slice(mut self, device: &Device) -> Result<CudaSlice<T>, Rejected<Self>> {
        let mut hand_over = || {
            device.bound_stream()?;
            let len = self.len();
            let slot = self.registration.slot();
            let _visit = Visit::on_queue(slot, Mode::Write, device.place, &device.queue)?;
            // SAFETY: the allocation holds `len` elements and is from cudarc's allocator. `disown`
            // gives it up once the slice exists.
            self.registration
                .disown(|address| unsafe { device.wrap(address, len) })
        };
        hand_over().map_err(|error| Rejected { value: self, error })
    }
}
