//! The values that the kernels take, and the sizes that they admit.

use graph_runtime::Plain;

/// The sizes of an attention head that there is a kernel for.
pub const HEAD_SIZES: [u32; 3] = [32, 64, 128];

/// Which token of which sequence a row stands for.
#[derive(Clone, Copy, Debug, Plain)]
#[repr(C, align(16))]
pub struct Place {
    /// The sequence's part of the cache.
    pub slot: u32,
    /// How many tokens come before this one.
    pub position: u32,
    /// The sequence's seed for sampling.
    pub seed: u64,
}

/// The angle by which one position turns one pair of a head's numbers.
#[derive(Clone, Copy, Debug, Plain)]
#[repr(C, align(8))]
pub struct Rotation {
    pub(super) cos: f32,
    pub(super) sin: f32,
}

/// The sizes of a layer's attention and of its cache.
#[derive(Clone, Copy, Debug, Plain)]
#[repr(C)]
pub struct Attention {
    /// One of [`HEAD_SIZES`].
    pub head_size: u32,
    /// The query heads.
    pub heads: u32,
    /// The heads of keys and values, each of which serves as many query heads.
    pub kv_heads: u32,
    /// The positions in one slot.
    pub context: u32,
    /// The sequences that the cache holds.
    pub slots: u32,
}

impl Attention {
    /// The numbers in one position's queries.
    pub fn queries(&self) -> usize {
        self.heads as usize * self.head_size as usize
    }

    /// The numbers in one position's keys, or in its values.
    pub fn keys(&self) -> usize {
        self.kv_heads as usize * self.head_size as usize
    }

    /// The numbers in one position's queries, keys and values.
    pub fn outputs(&self) -> usize {
        self.queries() + 2 * self.keys()
    }

    /// The pairs in a head, each of which has a [`Rotation`].
    pub fn pairs(&self) -> usize {
        self.head_size as usize / 2
    }

    /// The numbers in the cache.
    pub fn cache_len(&self) -> usize {
        (self.slots as usize * self.context as usize).saturating_mul(2 * self.keys())
    }

    pub(super) fn is_valid(&self) -> bool {
        HEAD_SIZES.contains(&self.head_size)
            && (1..=self.heads).contains(&self.kv_heads)
            && self.heads.is_multiple_of(self.kv_heads)
            && self.heads < 1 << 16
            && self.context.min(self.slots) > 0
    }

    pub(super) fn entry(&self, slot: u32, position: u32) -> usize {
        let slot = slot.min(self.slots - 1) as usize;
        (slot * self.context as usize + position.min(self.context - 1) as usize) * 2 * self.keys()
    }
}

/// How a one-row product divides its matrix: a thread has eight columns of a tile of rows.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    rows: usize,
    widest: usize,
    /// As many threads as an H100 has registers for, rounded down to a power of two.
    threads: usize,
}

impl Tiling {
    /// That of the products that begin with a norm.
    pub const NORMED: Self = Self {
        rows: 16,
        widest: 4096,
        threads: 1 << 16,
    };
    /// That of [`project_residual`](super::project_residual).
    pub const RESIDUAL: Self = Self {
        rows: 8,
        widest: 8192,
        threads: 1 << 17,
    };

    /// Whether the kernels take a matrix of this size, with `len` numbers in all.
    pub fn admits(self, rows: usize, width: usize, len: usize) -> bool {
        (1..=self.widest).contains(&width)
            && width.is_multiple_of(8)
            && rows.is_multiple_of(self.rows)
            && rows.checked_mul(width) == Some(len)
            && u32::try_from(len).is_ok()
    }

    /// The threads of a block, for a matrix of this width.
    pub fn block(self, width: u32) -> usize {
        (width as usize).div_ceil(8).max(1).next_multiple_of(32)
    }

    /// The blocks for a matrix of this size.
    pub fn grid(self, rows: usize, width: u32) -> usize {
        (rows / self.rows).min(self.threads / self.block(width))
    }
}
