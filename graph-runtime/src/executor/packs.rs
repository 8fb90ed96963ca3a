//! How many passes of a `#[relaunch]` loop go into one executable.
//!
//! A launch costs the GPU about as much as three small kernels, so passes are launched in packs.
//! Instantiating costs far more for each node than patching, so the packs are short and few.

const SIZES: [usize; 3] = [32, 8, 1];
/// A launch's first plans go in small packs, so that the GPU starts soon.
const WARM_UP_PLANS: u64 = 64;
const MAX_PACK_NODES: usize = 512;

/// The most plans that wait for a pack to fill, however their shapes alternate.
pub(super) const MAX_WAITING: usize = 2 * SIZES[0];

/// The size of the next pack, given `available` plans of `nodes` nodes and `done` before them.
pub(super) fn size(available: usize, nodes: usize, done: u64) -> usize {
    let sizes = &SIZES[usize::from(done < WARM_UP_PLANS)..];
    let fits = |size: &usize| *size <= available && size * nodes <= MAX_PACK_NODES;
    sizes.iter().copied().find(fits).unwrap_or(1)
}
