//! The device memory that holds the addresses of a table of slices.
//!
//! It is never written after its upload. So a launch in flight cannot see it change, other slices
//! are a patch of one pointer, and it is kept alive as any buffer is.

use crate::device::Device;
use crate::error::Result;
use crate::memory::{Buffer, Mode};
use crate::plan::Access;
use smallvec::SmallVec;
use std::collections::HashMap;

/// A table is dropped once between this many others and twice as many have been used since.
const GENERATION: usize = 1024;

/// One graph's tables, by their contents.
#[derive(Default)]
pub(crate) struct PointerTables {
    recent: HashMap<Box<[u64]>, Buffer<u64>>,
    older: HashMap<Box<[u64]>, Buffer<u64>>,
}

impl PointerTables {
    /// The caller claims the memory before it asks for another table.
    pub fn place(&mut self, device: &Device, rows: &[Access]) -> Result<Access> {
        let addresses: SmallVec<[u64; 16]> = rows.iter().map(|row| row.address).collect();
        let read = |buffer: &Buffer<u64>| Access::of::<u64>(buffer.region(), Mode::Read);
        if let Some(buffer) = self.recent.get(&*addresses) {
            return Ok(read(buffer));
        }
        let buffer = match self.older.remove(&*addresses) {
            Some(buffer) => buffer,
            None => device.upload(&addresses)?,
        };
        if self.recent.len() == GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        Ok(read(
            self.recent.entry(addresses[..].into()).or_insert(buffer),
        ))
    }
}
