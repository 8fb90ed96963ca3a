//! [`Loan`]: cudarc's memory, lent for reading for as long as its owner is held.

use crate::device::Device;
use crate::error::Result;
use crate::memory::{Buffer, Plain, Registration, Slice, Storage};
use crate::operation::{Arguments, Pointer};
use crate::record::Writer;
use cudarc::driver::{CudaSlice, DevicePtr};
use std::ops::Deref;
use std::sync::Arc;

/// Read-only memory that cudarc or a tensor library owns, such as a model's weights. It derefs to
/// a [`Slice`], and costs a launch no more than a [`Buffer`] does.
///
/// Launches follow cudarc's work on the memory up to the start of the loan. Dropping the loan does
/// not block: the owner is let go after the launches that read the memory.
///
/// ```no_run
/// # use graph_runtime::{prelude::*, Loan, cudarc::driver::CudaContext};
/// # use std::sync::Arc;
/// let stream = CudaContext::new(0)?.default_stream();
/// let shared = Arc::new(stream.clone_htod(&[1.0f32, 2.0])?);
///
/// let device = Device::from_stream(&stream)?;
/// let (weights, mut x) = (Loan::new(&device, shared.clone())?, device.zeros(2)?);
/// Graph::new(&device).launch(copy(&mut x, &weights))?;
/// # Ok::<(), Error>(())
/// ```
pub struct Loan<T>(Buffer<T>);

impl<T: Plain> Loan<T> {
    /// Borrows a shared slice. While the loan holds the `Arc`, safe code cannot write the slice.
    pub fn new(device: &Device, slice: Arc<CudaSlice<T>>) -> Result<Self> {
        // SAFETY: writing or freeing the slice needs the last `Arc`.
        unsafe { Self::with_owner(device, &*slice, slice.clone()) }
    }

    /// Borrows memory that `owner` keeps allocated, such as the storage of a tensor.
    ///
    /// # Safety
    /// Until `owner` is dropped, the memory stays allocated and no new work writes it.
    pub unsafe fn with_owner(
        device: &Device,
        slice: &impl DevicePtr<T>,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        let address = slice.device_ptr(slice.stream()).0;
        let len = slice.len();
        let registration = device.register_after(slice.stream(), address, len, "loan")?;
        registration.make_read_only();
        registration.own(Storage::Lent(address, Box::new(owner)));
        // SAFETY: the slice has `len` elements there, which the entry keeps through `owner`.
        let buffer = unsafe { Buffer::from_parts(registration, address, len) };
        Ok(Self(buffer))
    }
}

impl Device {
    /// Registers cudarc's memory, such that its uses follow what `theirs` holds now.
    pub(super) fn register_after(
        &self,
        theirs: &Arc<cudarc::driver::CudaStream>,
        address: u64,
        len: usize,
        noun: &'static str,
    ) -> Result<Registration> {
        self.bound_stream()?;
        Storage::check_len(len)?;
        theirs.context().check_err()?;
        self.queue.fence_before_waiting()?;
        self.follow(theirs)?;
        let submission = self.queue.mark()?;
        let registration = Registration::new(self.place, Storage::Borrowed(address), noun)?;
        registration.note_use(&self.queue, submission);
        Ok(registration)
    }
}

impl<T: Plain> Deref for Loan<T> {
    type Target = Slice<T>;

    #[inline(always)]
    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

macro_rules! borrows {
    ($($borrow:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Plain> Arguments for $borrow {
            type Raw = Pointer<T>;

            fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize)) {
                Arguments::write(&self.0, writer, with_lengths, size);
            }

            fn read(words: &mut &[u64]) -> Pointer<T> {
                <&Slice<T>>::read(words)
            }
        }
    )+};
}
borrows!(&Loan<T>, &&Loan<T>);

impl<T: Plain> std::fmt::Debug for Loan<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
