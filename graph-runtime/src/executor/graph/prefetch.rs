//! What a kernel fetches into L2 while it waits: the start of its largest read-only arguments.

use crate::memory::Mode;
use crate::plan::Access;
use crate::ptx::PREFETCHES;
use std::ops::Range;

pub(super) type Prefetches = [Range<u64>; PREFETCHES];

/// Smaller arguments are mostly what the kernel before has just written.
const LEAST_BYTES: u64 = 64 << 10;
/// More than this takes bandwidth from the kernel that is still running.
const MOST_BYTES: u64 = 4 << 20;

#[inline]
pub(super) fn prefetches(accesses: &[Access]) -> Prefetches {
    let mut largest = [(0, 0); PREFETCHES];
    for access in accesses {
        if access.mode == Mode::Read && access.bytes >= LEAST_BYTES.max(largest[0].0) {
            largest[0] = (access.bytes, access.address);
            largest.sort_unstable();
        }
    }
    let count = largest.iter().filter(|it| it.0 > 0).count().max(1);
    largest.map(|(bytes, address)| address..address + bytes.min(MOST_BYTES / count as u64))
}
