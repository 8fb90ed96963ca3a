//! The kinds of allocation, and when each may be freed.

#![allow(unsafe_code, reason = "it allocates and frees")]

use super::recycle::Recyclable;
use super::slice::MAX_LEN;
use super::table::Use;
use crate::context::{Gpu, Keep, Place};
use crate::driver::{DeviceBlock, MemsetTask, PinnedBlock, Stream, Task};
use crate::error::{Error, Result, error};
use crate::sync::without_waiting;
use std::alloc::Layout;
use std::cell::Cell;
use std::sync::{Arc, Mutex};

const GPU_ALIGNMENT: usize = 256;

thread_local! {
    static ACQUIRED_BYTES: Cell<u64> = const { Cell::new(0) };
}

/// How many bytes this thread has put into buffers so far, freed ones included.
#[inline]
pub(crate) fn acquired_bytes() -> u64 {
    ACQUIRED_BYTES.get()
}

pub(crate) fn note_acquired(bytes: usize) {
    ACQUIRED_BYTES.set(acquired_bytes().wrapping_add(bytes as u64));
}

fn too_large(element: Layout, len: usize) -> Error {
    let size = element.size();
    error!(
        OutOfMemory,
        "cannot allocate {len} elements of {size} bytes"
    )
}

fn while_allocating(bytes: usize) -> impl FnOnce(Error) -> Error {
    move |error| error.at(format_args!("allocating {bytes} bytes"))
}

/// The block is ready after what `gpu.transfers` holds.
pub(super) fn allocate(gpu: &Gpu, bytes: usize) -> Result<DeviceBlock> {
    gpu.allocate(bytes).map_err(while_allocating(bytes))
}

/// # Safety
/// The bytes are allocated, and the caller's to write in the order of `stream`.
pub(super) unsafe fn clear(stream: &Stream, to: u64, bytes: usize) -> Result<()> {
    let task = Task::Memset(MemsetTask {
        to,
        value: 0,
        width: 1,
        count: bytes,
    });
    // SAFETY: by the caller's promise.
    unsafe { stream.issue(&task) }
}

pub(crate) enum Storage {
    /// Memory that someone else frees, or no bytes at all.
    Borrowed(u64),
    /// A module's variable, which lives as long as its context.
    Variable(u64),
    /// Memory that stays allocated until its owner is dropped.
    Lent(u64, Keep),
    Heap(u64, Layout),
    Device(DeviceBlock),
    /// Boxed, since a launch walks the table's entries and so wants them small.
    Recyclable(Box<Recyclable>),
    Pinned(PinnedBlock),
}

impl Storage {
    pub fn check_len(len: usize) -> Result<()> {
        if len > MAX_LEN {
            return Err(error!(
                Limit,
                "a buffer holds at most {MAX_LEN} elements, not {len}; split it"
            ));
        }
        Ok(())
    }

    /// The layout of `len` elements, if a buffer in `place` can have it.
    pub fn layout(place: Place, element: Layout, len: usize) -> Result<Layout> {
        Self::check_len(len)?;
        let bytes = element.size().saturating_mul(len);
        let align = element.align();
        if place.gpu().is_some() && bytes > 0 && align > GPU_ALIGNMENT {
            return Err(error!(
                Unsupported,
                "CUDA aligns memory to {GPU_ALIGNMENT} bytes, not {align}; lower the \
                 type's `align`"
            ));
        }
        Layout::from_size_align(bytes, align.max(16)).map_err(|_| too_large(element, len))
    }

    pub fn zeros(place: Place, element: Layout, len: usize, pinned: bool) -> Result<Self> {
        let layout = Self::layout(place, element, len)?;
        let bytes = layout.size();
        if bytes == 0 {
            return Ok(Self::Borrowed(0));
        }
        note_acquired(bytes);
        let Some(gpu) = place.gpu() else {
            // SAFETY: the size is not 0.
            let pointer = unsafe { std::alloc::alloc_zeroed(layout) };
            return match pointer.expose_provenance() as u64 {
                0 => Err(too_large(element, len)),
                address => Ok(Self::Heap(address, layout)),
            };
        };
        if pinned {
            gpu.context.bind()?;
            let block = PinnedBlock::zeroed(bytes).map_err(while_allocating(bytes))?;
            return Ok(Self::Pinned(block));
        }
        let block = allocate(gpu, bytes)?;
        // SAFETY: the block was allocated on this stream with this size, and nothing else knows it.
        unsafe { clear(&gpu.transfers, block.0, bytes) }?;
        gpu.transfers.synchronize()?;
        Ok(Self::Device(block))
    }

    /// Memory that is not cleared on a GPU. `bytes` is not 0.
    pub fn for_temporaries(place: Place, bytes: usize) -> Result<Self> {
        let Some(gpu) = place.gpu() else {
            #[repr(align(256))]
            struct Unit(#[allow(dead_code, reason = "only its layout is used")] u8);
            const { assert!(size_of::<Unit>() == super::SCRATCH_ALIGNMENT) };
            let units = bytes.div_ceil(size_of::<Unit>());
            return Self::zeros(place, Layout::new::<Unit>(), units, false);
        };
        note_acquired(bytes);
        let block = allocate(gpu, bytes)?;
        gpu.transfers.synchronize()?;
        Ok(Self::Device(block))
    }

    pub fn address(&self) -> u64 {
        match *self {
            Self::Borrowed(address)
            | Self::Variable(address)
            | Self::Lent(address, _)
            | Self::Heap(address, _)
            | Self::Device(DeviceBlock(address))
            | Self::Pinned(PinnedBlock(address)) => address,
            Self::Recyclable(ref recyclable) => recyclable.block.0,
        }
    }

    /// Frees the memory after `uses`. If they cannot be waited for, it leaks.
    ///
    /// # Safety
    /// `uses` are all the submissions that use the memory, and no more can be made.
    pub unsafe fn free(self, place: Place, uses: &[Use]) {
        // SAFETY: by the caller's promise.
        if let Err(error) = unsafe { self.try_free(place, uses) } {
            log::debug!("a buffer was not freed: {error}");
        }
    }

    /// # Safety
    /// As for [`Storage::free`].
    unsafe fn try_free(self, place: Place, uses: &[Use]) -> Result<()> {
        match (self, place.gpu()) {
            (Self::Heap(address, layout), _) => {
                // SAFETY: we allocated it with this layout, and host launches are synchronous.
                unsafe { std::alloc::dealloc(address as *mut u8, layout) };
            }
            (Self::Device(block), Some(gpu)) => {
                let mut pending = Vec::new();
                for used in uses {
                    pending.extend(used.queue.event_after(used.any)?);
                }
                gpu.context.bind()?;
                // SAFETY: the uses that have not finished precede these events.
                unsafe { gpu.releases.free(block, pending, &gpu.transfers) }?;
            }
            (Self::Recyclable(recyclable), _) => {
                if let Some(block) = recyclable.recycle(uses) {
                    // SAFETY: by the caller's promise.
                    unsafe { Self::Device(block).free(place, uses) };
                }
            }
            (Self::Pinned(block), Some(gpu)) => {
                uses.iter().try_for_each(|used| used.queue.wait(used.any))?;
                // SAFETY: every use has finished.
                unsafe { block.free(gpu.context) };
            }
            (Self::Lent(_, owner), _) => {
                let owner = Arc::new(Mutex::new(owner));
                for used in uses {
                    without_waiting(|| used.queue.keep_until(used.any, Box::new(owner.clone())));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
