//! Device and pinned allocations, and blocking copies.
//!
//! Blocks have no destructor, because only their owner knows when the GPU is done with them.

use super::{Context, Event, Stream, call};
use crate::error::Result;
use cudarc::driver::sys::CU_MEMHOSTALLOC_PORTABLE as PORTABLE;
use std::ffi::c_void;

/// Device memory, from the same allocator that cudarc uses, so that either can free it.
pub(crate) struct DeviceBlock(pub u64);

impl DeviceBlock {
    /// The memory may be used after the work on `stream` so far.
    pub fn allocate(stream: &Stream, bytes: usize) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the output is valid, and the stream is alive.
        unsafe {
            match Self::is_stream_ordered(stream) {
                true => call!(cuMemAllocAsync(&mut address, bytes, stream.raw())),
                false => call!(cuMemAlloc_v2(&mut address, bytes)),
            }
        }?;
        Ok(Self(address))
    }

    fn is_stream_ordered(stream: &Stream) -> bool {
        stream.context().cudarc().has_async_alloc()
    }

    /// # Safety
    /// The address is an allocation that the caller owns, and `stream` is ordered after every use.
    pub unsafe fn free(self, stream: &Stream) -> Result<()> {
        if Self::is_stream_ordered(stream) {
            // SAFETY: by the caller's promise.
            return unsafe { call!(cuMemFreeAsync(self.0, stream.raw())) };
        }
        let unused = Event::new(stream.context())?;
        stream.record(&unused)?;
        stream.context().drop_apart(move || {
            // SAFETY: by the caller's promise, every use precedes the event.
            _ = unused
                .synchronize()
                .and_then(|()| unsafe { call!(cuMemFree_v2(self.0)) });
        });
        Ok(())
    }
}

/// Page-locked host memory, for every context. It is cached normally, unlike cudarc's, so the host
/// reads it quickly.
pub(crate) struct PinnedBlock(pub u64);

impl PinnedBlock {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        let mut pointer = std::ptr::null_mut::<c_void>();
        // SAFETY: the output is valid, and on success it points to `bytes` bytes.
        unsafe {
            call!(cuMemHostAlloc(&mut pointer, bytes, PORTABLE))?;
            pointer.cast::<u8>().write_bytes(0, bytes);
        }
        Ok(Self(pointer.expose_provenance() as u64))
    }

    /// # Safety
    /// Every use of the memory has finished.
    pub unsafe fn free(self, context: Context) {
        // SAFETY: by the caller's promise.
        context.drop_apart(move || _ = unsafe { call!(cuMemFreeHost(self.0 as *mut c_void)) });
    }
}

impl Stream {
    /// # Safety
    /// `from` and `to` are valid for `bytes` bytes, and nothing else writes `from` or uses `to`.
    pub unsafe fn download(&self, to: *mut u8, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: by the caller's promise; the copy ends before this returns.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.raw())) }?;
        self.synchronize()
    }

    /// # Safety
    /// As for [`Stream::download`].
    pub unsafe fn upload(&self, to: u64, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: by the caller's promise; the copy ends before this returns.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.raw())) }?;
        self.synchronize()
    }
}
