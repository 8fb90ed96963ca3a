//! Borrowing memory across the boundary to cudarc, for the length of a scope.

use crate::device::Device;
use crate::driver::Stream;
use crate::error::{Result, error};
use crate::memory::{
    Memory, Mode, OnHost, Plain, Region, Registration, Slice, Slot, Storage, Visit, table,
};
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};
use cudarc::driver::{HostSlice, PinnedHostSlice, SyncOnDrop};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

impl Device {
    /// Runs `work` with a [`Scope`], which lends cudarc's memory to launches and ours to cudarc.
    ///
    /// Each side's work is ordered after the other's, without blocking the host. It is a scope
    /// because a guard could be forgotten.
    ///
    /// ```no_run
    /// # use graph_runtime::{prelude::*, cudarc::driver::CudaContext};
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let (mut x, y) = (stream.alloc_zeros::<f32>(8)?, stream.alloc_zeros(8)?);
    /// let device = Device::from_stream(&stream)?;
    /// let mut graph = Graph::new(&device);
    /// device.lend(|s| graph.launch(copy(s.write(&mut x), s.read(&y))))?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn lend<'env, R>(
        &'env self,
        work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        let scope = Scope {
            device: self,
            loans: RefCell::default(),
            views: RefCell::default(),
            scope: PhantomData,
        };
        let _end = End(&scope);
        work(&scope)
    }
}

/// Lends memory until the end of [`Device::lend`]. A slice that cannot be lent, such as one from
/// another device, makes the launch that uses it fail with the reason.
pub struct Scope<'scope, 'env: 'scope> {
    device: &'env Device,
    loans: RefCell<Vec<Lent<'env>>>,
    views: RefCell<Vec<View>>,
    scope: PhantomData<&'scope mut &'scope ()>,
}

/// cudarc's memory, lent to us.
struct Lent<'env> {
    registration: Registration,
    /// Records cudarc's event when dropped.
    guard: Option<SyncOnDrop<'env>>,
    /// The stream that cudarc frees the slice on.
    home: Option<Arc<CudaStream>>,
}

/// Our memory, lent to cudarc as a boxed `CudaSlice` that `release` gives up without freeing.
struct View {
    visit: Visit,
    slice: NonNull<()>,
    release: unsafe fn(NonNull<()>),
}

impl<'scope, 'env> Scope<'scope, 'env> {
    /// Lends device memory for reading.
    pub fn read<T: Plain>(&'scope self, slice: &'env impl DevicePtr<T>) -> &'scope Slice<T> {
        let region = self.lend::<T>(slice.len(), Some(slice.stream()), false, |stream| {
            slice.device_ptr(stream)
        });
        // SAFETY: the slot and the borrow last for the scope, and the entry refuses writes.
        unsafe { region.as_slice() }
    }

    /// Lends device memory for writing.
    #[allow(clippy::mut_from_ref, reason = "`slice` is borrowed exclusively")]
    pub fn write<T: Plain>(
        &'scope self,
        slice: &'env mut impl DevicePtrMut<T>,
    ) -> &'scope mut Slice<T> {
        let home = slice.stream().clone();
        let region = self.lend::<T>(slice.len(), Some(&home), true, |stream| {
            slice.device_ptr_mut(stream)
        });
        // SAFETY: the slot and the exclusive borrow last for the scope.
        unsafe { region.as_slice_mut() }
    }

    /// Lends device memory for writing through a shared borrow, as candle hands out its outputs.
    ///
    /// # Safety
    /// Nothing else uses that memory during the scope, by another loan or through cudarc.
    /// cudarc takes the loan for a read, so afterwards only this device's stream and the slice's
    /// own are sure to see the new contents; a reader on a third stream must join one of them.
    #[allow(clippy::mut_from_ref, reason = "that is its purpose")]
    pub unsafe fn write_shared<T: Plain>(
        &'scope self,
        slice: &'env impl DevicePtr<T>,
    ) -> &'scope mut Slice<T> {
        let region = self.lend::<T>(slice.len(), Some(slice.stream()), true, |stream| {
            slice.device_ptr(stream)
        });
        // SAFETY: the slot and the borrow last for the scope, and the caller vouches for the rest.
        unsafe { region.as_slice_mut() }
    }

    /// Lends pinned memory for reading.
    pub fn read_pinned<T: Plain>(
        &'scope self,
        slice: &'env PinnedHostSlice<T>,
    ) -> &'scope Slice<T, OnHost> {
        let region = self.lend::<T>(slice.len(), None, false, |stream| {
            // SAFETY: only the address is kept, and it is used in the stream's order.
            let (elements, guard) = unsafe { slice.stream_synced_slice(stream) };
            (elements.as_ptr().expose_provenance() as u64, guard)
        });
        // SAFETY: as in `read`.
        unsafe { region.as_slice() }
    }

    /// Lends pinned memory for writing.
    #[allow(clippy::mut_from_ref, reason = "`slice` is borrowed exclusively")]
    pub fn write_pinned<T: Plain>(
        &'scope self,
        slice: &'env mut PinnedHostSlice<T>,
    ) -> &'scope mut Slice<T, OnHost> {
        let region = self.lend::<T>(slice.len(), None, true, |stream| {
            // SAFETY: as in `read_pinned`.
            let (elements, guard) = unsafe { slice.stream_synced_mut_slice(stream) };
            (elements.as_mut_ptr().expose_provenance() as u64, guard)
        });
        // SAFETY: as in `write`.
        unsafe { region.as_slice_mut() }
    }

    /// Lends one of our slices to cudarc for reading, as a kernel or library argument.
    pub fn view<T: Plain>(&'scope self, slice: &'env Slice<T>) -> Result<CudaView<'scope, T>> {
        Ok(self.wrap(slice, Mode::Read)?.as_view())
    }

    /// Lends one of our slices to cudarc for writing.
    pub fn view_mut<T: Plain>(
        &'scope self,
        slice: &'env mut Slice<T>,
    ) -> Result<CudaViewMut<'scope, T>> {
        Ok(self.wrap(slice, Mode::Write)?.as_view_mut())
    }

    #[allow(clippy::mut_from_ref, reason = "each call makes a new slice")]
    fn wrap<T: Plain, M: Memory>(
        &'scope self,
        slice: &Slice<T, M>,
        mode: Mode,
    ) -> Result<&'scope mut CudaSlice<T>> {
        unsafe fn release<T>(slice: NonNull<()>) {
            // SAFETY: the pointer came from the box below, and the scope's borrows have ended.
            unsafe { Box::from_raw(slice.cast::<CudaSlice<T>>().as_ptr()) }.leak();
        }
        let Region { address, len, slot } = slice.region();
        let device = self.device;
        device.bound_stream()?;
        let visit = Visit::on_queue(slot, mode, device.place, &device.queue)?;
        // SAFETY: the memory is borrowed for the scope, at whose end `release` leaks the slice.
        let wrapped = unsafe { device.wrap(address, len) }?;
        let mut wrapped = NonNull::from(Box::leak(Box::new(wrapped)));
        self.views.borrow_mut().push(View {
            visit,
            slice: wrapped.cast(),
            release: release::<T>,
        });
        // SAFETY: the box lives until the scope ends, and nothing else reaches it before.
        Ok(unsafe { wrapped.as_mut() })
    }

    /// `borrow` makes the stream that it is given wait for cudarc's events.
    fn lend<T>(
        &self,
        len: usize,
        home: Option<&Arc<CudaStream>>,
        writes: bool,
        borrow: impl FnOnce(&'env CudaStream) -> (u64, SyncOnDrop<'env>),
    ) -> Region {
        let device = self.device;
        let mut guard = None;
        let lend = || {
            Storage::check_len(len)?;
            let ours = device.bound_stream()?;
            device.queue.fence_before_waiting()?;
            if let Some(home) = home {
                // cudarc tracks nothing until its context value has made a stream.
                device.follow(home)?;
            }
            let (address, new_guard) = borrow(ours.cudarc());
            // cudarc keeps one read event for each slice, so ours must cover the reader before us.
            if let SyncOnDrop::Record(Some((event, _))) = guard.insert(new_guard) {
                ours.cudarc().wait(event)?;
            }
            ours.cudarc().context().check_err()?;
            Ok((address, device.queue.mark()?))
        };
        let lent: Result<_> = lend();
        let address = lent.as_ref().map_or(0, |lent| lent.0);
        let storage = Storage::Borrowed(address);
        let Ok(registration) = Registration::new(device.place, storage, "lent slice") else {
            return Region::new::<T>(0, 0, Slot::UNUSED);
        };
        match lent {
            Ok((_, submission)) => registration.note_use(&device.queue, submission),
            Err(error) => registration.refuse(error),
        }
        if !writes {
            registration.make_read_only();
        }
        let len = Storage::check_len(len).map_or(0, |()| len);
        let region = Region::new::<T>(address, len, registration.slot());
        let home = home.filter(|_| guard.is_some()).cloned();
        self.loans.borrow_mut().push(Lent {
            registration,
            guard,
            home,
        });
        region
    }
}

/// Ends the loans, also when the scope's closure panics.
struct End<'a, 'scope, 'env>(&'a Scope<'scope, 'env>);

impl Drop for End<'_, '_, '_> {
    fn drop(&mut self) {
        let scope = self.0;
        for loan in scope.loans.take() {
            loan.end(scope.device);
        }
        for view in scope.views.take() {
            view.end(scope.device);
        }
    }
}

impl Lent<'_> {
    /// Orders cudarc's later work on the memory after the launches that use it.
    fn end(self, device: &Device) {
        self.registration.refuse(error!(
            InUse,
            "the slice's `lend` scope has ended; put the whole launch inside it"
        ));
        let uses = table::uses(self.registration.slot());
        let returned = device.bound_stream().and_then(|ours| {
            device.queue.fence_before_waiting()?;
            for used in uses.iter().filter(|it| !it.is_on(&device.queue)) {
                used.queue.order_before(used.any, ours)?;
            }
            // The guard would skip this unless our stream's context value has made a stream.
            if let Some(SyncOnDrop::Record(Some((event, stream)))) = self.guard {
                stream.wait(event)?;
                event.record(stream)?;
            }
            self.home.iter().try_for_each(|home| device.precede(home))
        });
        if returned.is_err() {
            // The owner may free the memory next, so it must be idle by then.
            uses.iter().for_each(|used| drop(used.queue.wait(used.any)));
        }
    }
}

impl View {
    /// Orders later launches after cudarc's work on the memory.
    fn end(self, device: &Device) {
        // SAFETY: `wrap` made the pair, and the scope's closure has returned. Giving the slice up
        // makes our stream wait for the work that cudarc has tracked.
        unsafe { (self.release)(self.slice) };
        let untracked = |ours: &Stream| device.follow(&ours.cudarc().context().default_stream());
        let joined = device.bound_stream().and_then(untracked);
        match joined.and_then(|()| device.queue.mark()) {
            Ok(submission) => self.visit.note_use(&device.queue, submission),
            Err(error) => log::debug!("cudarc's work on a slice was not noted: {error}"),
        }
    }
}

impl std::fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Scope").field(self.device).finish()
    }
}
