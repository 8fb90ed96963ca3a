//! The memory that a node touches.

use crate::memory::{Mode, Region, Slot};
use std::ops::Range;

/// A byte range that a node touches. An absent argument has address 0.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Access {
    pub address: u64,
    pub bytes: u64,
    pub slot: Slot,
    pub mode: Mode,
    /// See [`Access::with_word`]. Three bytes, so that an access fills three words exactly.
    word: [u8; 3],
}

impl Access {
    const NO_WORD: usize = 0xff_ffff;
    pub const ABSENT: Self = Self {
        address: 0,
        bytes: 0,
        slot: Slot::UNUSED,
        mode: Mode::RawRead,
        word: [0xff; 3],
    };

    #[inline(always)]
    pub fn of<T>(Region { address, len, slot }: Region, mode: Mode) -> Self {
        Self {
            address,
            bytes: (len * size_of::<T>()) as u64,
            slot,
            mode,
            ..Self::ABSENT
        }
    }

    /// Notes which of the node's words holds the address. Only then can it be a temporary's.
    #[inline(always)]
    pub fn with_word(self, word: usize) -> Self {
        let [low, middle, high, ..] = word.min(Self::NO_WORD).to_le_bytes();
        let word = [low, middle, high];
        Self { word, ..self }
    }

    pub(super) fn word(&self) -> Option<usize> {
        let [low, middle, high] = self.word;
        Some(u32::from_le_bytes([low, middle, high, 0]) as usize).filter(|&it| it != Self::NO_WORD)
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }
}

/// Narrows an access to `width` bytes out of every `pitch`, for `rows` rows out of every `period`
/// bytes. In two dimensions that is one row, and the period is the pitch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pitch {
    pub access: usize,
    pub width: u64,
    pub pitch: u64,
    pub rows: u64,
    pub period: u64,
}

impl Pitch {
    /// The start of the first row at or after `offset`, both counted from the start of the access.
    pub fn row_from(&self, offset: u64) -> u64 {
        let plane = offset - offset % self.period;
        match (offset - plane).div_ceil(self.pitch) {
            row if row < self.rows => plane + row * self.pitch,
            _ => plane + self.period,
        }
    }
}
