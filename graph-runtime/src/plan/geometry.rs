//! The size of a kernel launch.

/// The grid, block and dynamic shared memory of one launch, which a twin can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared_bytes: u32,
}

#[inline(always)]
pub(crate) fn volume([x, y, z]: [u32; 3]) -> u64 {
    u64::from(x) * u64::from(y) * u64::from(z)
}

impl Geometry {
    pub(crate) fn linear(blocks: u32, threads: u32) -> Self {
        Self {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn blocks(&self) -> u64 {
        volume(self.grid)
    }

    #[inline(always)]
    pub(crate) fn block_threads(&self) -> u64 {
        volume(self.block)
    }

    /// The number of threads in the whole grid.
    pub fn threads(&self) -> u64 {
        self.blocks().saturating_mul(self.block_threads())
    }
}
