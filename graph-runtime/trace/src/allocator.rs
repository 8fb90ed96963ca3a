//! A cache of device memory, so that a step gets the addresses of the step before.
//!
//! Each block is one stream-ordered allocation of the driver, so a block that outlives the cache is
//! freed like any other. All uses are on one stream, so a freed block can be handed out at once.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

const LEAST_BYTES: usize = 512;
/// Sizes are rounded up by less than a quarter, and by less than this.
const MAX_ROUNDING: usize = 2 << 20;
/// The free blocks may take this much more than twice the most that was ever in use at once.
const SLACK_BYTES: usize = 64 << 20;

/// How many blocks of all caches have each hash, so that most foreign frees take no lock.
static BLOCK_COUNTS: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; 1 << 14];

fn count_for(address: u64) -> &'static AtomicU32 {
    &BLOCK_COUNTS[FxBuildHasher.hash_one(address) as usize % BLOCK_COUNTS.len()]
}

/// False only if no cache has a block at this address.
pub fn may_be_block(address: u64) -> bool {
    count_for(address).load(SeqCst) > 0
}

/// The size of the block for a request. A KV cache keeps its size for many steps.
pub fn block_size(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 8).clamp(LEAST_BYTES, MAX_ROUNDING);
    bytes.checked_next_multiple_of(step)
}

#[derive(Default)]
pub struct Allocator {
    /// The size of each block that is in use.
    in_use: FxHashMap<u64, usize>,
    /// The addresses of each size, in order. Always taking the last makes the choice depend only on
    /// which blocks are free, and not on the order in which they were freed.
    free: FxHashMap<usize, Vec<u64>>,
    pub free_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
}

impl Allocator {
    /// A free block of this [`block_size`].
    pub fn take(&mut self, size: usize) -> Option<u64> {
        let address = self.free.get_mut(&size)?.pop()?;
        self.free_bytes -= size;
        self.hand_out(address, size);
        Some(address)
    }

    /// Notes a new block that is in use. If the cache has grown too large, that goes to `released`.
    pub fn add(&mut self, address: u64, size: usize, released: &mut Vec<u64>) {
        count_for(address).fetch_add(1, SeqCst);
        self.hand_out(address, size);
        if self.free_bytes > 2 * self.peak_bytes + SLACK_BYTES {
            self.release(released);
        }
    }

    fn hand_out(&mut self, address: u64, size: usize) {
        self.used_bytes += size;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        self.in_use.insert(address, size);
    }

    /// Takes a block back; `None` if the address is none of those in use.
    pub fn give_back(&mut self, address: u64) -> Option<()> {
        let size = self.in_use.remove(&address)?;
        self.used_bytes -= size;
        self.free_bytes += size;
        let blocks = self.free.entry(size).or_default();
        blocks.insert(blocks.partition_point(|&other| other > address), address);
        Some(())
    }

    /// Leaves a block that is in use to the driver.
    pub fn forget(&mut self, address: u64) {
        if let Some(size) = self.in_use.remove(&address) {
            self.used_bytes -= size;
            count_for(address).fetch_sub(1, SeqCst);
        }
    }

    /// Gives up every free block.
    pub fn release(&mut self, released: &mut Vec<u64>) {
        for address in self.free.drain().flat_map(|(_, blocks)| blocks) {
            count_for(address).fetch_sub(1, SeqCst);
            released.push(address);
        }
        self.free_bytes = 0;
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        for &address in self.in_use.keys() {
            count_for(address).fetch_sub(1, SeqCst);
        }
    }
}
