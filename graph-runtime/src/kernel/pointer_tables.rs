//! The device memory that holds the addresses of a table of slices.
//!
//! It is never written after its upload. So a launch in flight cannot see it change, other slices
//! are a patch of one pointer, and it is kept alive as any buffer is.

use crate::device::Device;
use crate::error::Result;
use crate::memory::{Buffer, Mode};
use crate::plan::Access;
use smallvec::SmallVec;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// How many tables a generation holds at first.
const LEAST_GENERATION: usize = 1024;
/// The most that it grows to, and the most dropped tables that are remembered.
const MAX_GENERATION: usize = 1 << 18;

/// One graph's tables, by their contents.
///
/// When the `recent` generation is full, it replaces the `older` one. So a table is dropped once a
/// whole generation of others has been used since. If a dropped table is asked for again, the
/// program cycles through more tables than a generation holds, and the generations grow. Tables that
/// never come back leave them small.
#[derive(Default)]
pub(crate) struct PointerTables {
    recent: HashMap<Box<[u64]>, Buffer<u64>>,
    older: HashMap<Box<[u64]>, Buffer<u64>>,
    /// The hashes of dropped tables.
    dropped: HashSet<u64>,
    /// How many of those have been asked for again.
    returned: usize,
}

fn hash(addresses: &[u64]) -> u64 {
    Xxh3DefaultBuilder.hash_one(addresses)
}

impl PointerTables {
    /// The caller claims the memory before it asks for another table.
    pub fn place(&mut self, device: &Device, rows: &[Access]) -> Result<Access> {
        let addresses: SmallVec<[u64; 16]> = rows.iter().map(|row| row.address).collect();
        self.place_addresses(&addresses, || device.upload(&addresses))
    }

    fn place_addresses(
        &mut self,
        addresses: &[u64],
        upload: impl FnOnce() -> Result<Buffer<u64>>,
    ) -> Result<Access> {
        let read = |buffer: &Buffer<u64>| Access::of::<u64>(buffer.region(), Mode::Read);
        if let Some(buffer) = self.recent.get(addresses) {
            return Ok(read(buffer));
        }
        let buffer = match self.older.remove(addresses) {
            Some(buffer) => buffer,
            None => {
                self.returned += usize::from(self.dropped.remove(&hash(addresses)));
                upload()?
            }
        };
        // With room for twice the tables that returned, those that had not been dropped yet fit too.
        if self.recent.len() >= (LEAST_GENERATION + 2 * self.returned).min(MAX_GENERATION) {
            self.start_generation();
        }
        Ok(read(self.recent.entry(addresses.into()).or_insert(buffer)))
    }

    fn start_generation(&mut self) {
        if self.dropped.len() > MAX_GENERATION {
            self.dropped.clear();
        }
        self.dropped.extend(self.older.keys().map(|it| hash(it)));
        self.older = std::mem::take(&mut self.recent);
    }
}

#[cfg(test)]
#[path = "../../tests/unit/pointer_tables.rs"]
mod tests;
