//! Reading and writing slices from the host, after the launches that use them.

#![allow(unsafe_code, reason = "it copies raw memory")]

use super::{Memory, Mode, OnHost, Plain, Slice, Visit};
use crate::driver::Stream;
use crate::error::{Result, error};

impl Visit {
    /// The stream to copy on, or `None` where the host can address the memory itself.
    fn transfer_stream<M: Memory>(&self, bytes: usize) -> Result<Option<&'static Stream>> {
        match self.place.gpu() {
            Some(gpu) if !M::ON_HOST && bytes > 0 => {
                gpu.context.bind().map(|()| Some(&gpu.transfers))
            }
            _ => Ok(None),
        }
    }
}

impl<T: Plain, M: Memory> Slice<T, M> {
    /// Copies the elements to the host, after the launches that write this buffer.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let region = self.region();
        let visit = Visit::wait(region.slot, Mode::Read)?;
        let mut values = Vec::<T>::new();
        let reserved = values.try_reserve_exact(region.len);
        reserved
            .map_err(|error| error!(OutOfMemory, "cannot copy {self:?} to the host: {error}"))?;
        let to = values.as_mut_ptr().cast::<u8>();
        let bytes = region.len * size_of::<T>();
        // SAFETY: both sides hold `bytes` bytes, earlier writes have finished, and the visit keeps
        // new ones out. The copy initializes every element.
        unsafe {
            match visit.transfer_stream::<M>(bytes)? {
                Some(stream) => stream.download(to, region.address, bytes)?,
                None => to.copy_from_nonoverlapping(region.address as *const u8, bytes),
            }
            values.set_len(region.len);
        }
        Ok(values)
    }

    /// Overwrites the elements with `values`, after the launches that use this buffer.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        let region = self.region();
        if values.len() != region.len {
            let given = values.len();
            return Err(error!(
                InvalidArgument,
                "cannot copy {given} values into {self:?}; slice one side"
            ));
        }
        let visit = Visit::wait(region.slot, Mode::Write)?;
        let from = values.as_ptr().cast::<u8>();
        let bytes = size_of_val(values);
        // SAFETY: both sides hold `bytes` bytes, earlier uses have finished, and the visit keeps
        // new ones out.
        unsafe {
            match visit.transfer_stream::<M>(bytes)? {
                Some(stream) => stream.upload(region.address, from, bytes)?,
                None => from.copy_to_nonoverlapping(region.address as *mut u8, bytes),
            }
        }
        Ok(())
    }

    /// Whether every launch that uses this buffer has finished, so that access would not block.
    pub fn is_ready(&self) -> Result<bool> {
        let slot = self.region().slot;
        drop(Visit::begin(slot, Mode::Read)?);
        for used in super::table::uses(slot) {
            if !used.queue.poll(used.any)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl<T: Plain> Slice<T, OnHost> {
    /// The elements, after the launches that write this buffer.
    pub fn read(&self) -> Result<&[T]> {
        let region = self.region();
        Visit::wait(region.slot, Mode::Read)?;
        // SAFETY: earlier writes have finished, none is recorded, and a new one needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(region.address as *const T, region.len) })
    }

    /// The elements for writing, after the launches that use this buffer.
    pub fn write(&mut self) -> Result<&mut [T]> {
        let region = self.region();
        Visit::wait(region.slot, Mode::Write)?;
        // SAFETY: earlier uses have finished, none is recorded, and a new one needs `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(region.address as *mut T, region.len) })
    }
}
