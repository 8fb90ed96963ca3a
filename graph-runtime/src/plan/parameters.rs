//! The format of each kind of node's words: a struct, and for some a list after it.
//!
//! Operations write these structs, and [`Plan::work`] is the only reader. A field named
//! `allocation` holds a slot of the allocation table, which becomes that allocation's id when the
//! plan is submitted: the driver ties a copy to allocations, and a new one can have an old address.

use super::{Geometry, KernelKind, Kind, Plan, bytes_of, take};
use crate::memory::Plain;
use graph_macros::Plain;
use std::mem::offset_of;

/// The most patterns that a `match on_device!` can have, with the one that catches the rest.
pub(crate) const MAX_CASES: usize = 64;

/// A kernel's place among those that one `Graph` has met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KernelId(pub u32);

/// What lowering needs to know of the loaded kernel with some [`KernelId`].
#[derive(Clone, Copy, Default)]
pub(crate) struct KernelFacts {
    /// For each thread.
    pub registers: u32,
    pub static_shared_bytes: u32,
    /// Its variant may be slower than the original, and is only used where it was timed as faster.
    pub variant_needs_trial: bool,
}

/// Followed by the kernel's arguments, each starting on a new word.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(C)]
pub(crate) struct KernelHeader {
    kernel_and_shared_bytes: u64,
    grid: u64,
    block: u64,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct CopySide {
    pub address: u64,
    pub pitch: usize,
    /// How many rows apart its planes are.
    pub height: usize,
    /// The handle of the memory's context in a copy between two GPU devices, and otherwise 0.
    pub context: usize,
    /// 1 for pinned memory, and 0 for a buffer.
    pub is_pinned: usize,
    pub allocation: u64,
}

/// `planes` planes of `rows` rows of `width` bytes.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct CopyParameters {
    pub to: CopySide,
    pub from: CopySide,
    pub width: usize,
    pub rows: usize,
    pub planes: usize,
}

/// Followed by a pattern of `width` bytes, which goes to `count` places that lie `stride` apart.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct FillHeader {
    pub allocation: u64,
    pub to: u64,
    pub count: usize,
    pub stride: usize,
    pub width: usize,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct CallbackParameters {
    pub job: usize,
}

/// Followed by the call's arguments. The two functions are given by their addresses.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct LibraryHeader {
    pub library: usize,
    pub function: usize,
    pub twin: usize,
}

/// A slice among the arguments of a library call.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct SliceArgument {
    pub allocation: u64,
    pub address: u64,
    pub len: usize,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct TimestampParameters {
    pub timestamp: usize,
    pub id: u64,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct WhileParameters {
    pub flag: u64,
    pub max_passes: u64,
}

/// Followed by the cases.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct SelectHeader {
    pub flag: u64,
    pub is_signed: u64,
}

/// Sends the values of a flag from `low` to `high` to an arm.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub(crate) struct SelectCase {
    pub low: i64,
    pub high: i64,
    pub arm: usize,
}

/// Parameters that have fields named `allocation`, at these offsets.
pub(crate) trait HasAllocations: Plain {
    const OFFSETS: &[usize];
}

impl HasAllocations for CopyParameters {
    const OFFSETS: &[usize] = &[
        offset_of!(Self, to.allocation),
        offset_of!(Self, from.allocation),
    ];
}

impl HasAllocations for FillHeader {
    const OFFSETS: &[usize] = &[offset_of!(Self, allocation)];
}

impl HasAllocations for SliceArgument {
    const OFFSETS: &[usize] = &[offset_of!(Self, allocation)];
}

impl KernelHeader {
    pub const WORDS: usize = size_of::<Self>() / 8;

    #[inline(always)]
    pub fn new(kernel: KernelId, geometry: Geometry) -> Self {
        let pack = |[x, y, z]: [u32; 3]| u64::from(x) | u64::from(y) << 32 | u64::from(z) << 48;
        Self {
            kernel_and_shared_bytes: u64::from(kernel.0) | u64::from(geometry.shared_bytes) << 32,
            grid: pack(geometry.grid),
            block: pack(geometry.block),
        }
    }

    #[inline]
    pub fn kernel(&self) -> KernelId {
        KernelId(self.kernel_and_shared_bytes as u32)
    }

    #[inline]
    pub fn geometry(&self) -> Geometry {
        let unpack = |it: u64| [it as u32, (it >> 32) as u32 & 0xffff, (it >> 48) as u32];
        Geometry {
            grid: unpack(self.grid),
            block: unpack(self.block),
            shared_bytes: (self.kernel_and_shared_bytes >> 32) as u32,
        }
    }
}

/// A node, decoded.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// It only orders other nodes.
    Join,
    Task(TaskWork<'a>),
    Callback(CallbackParameters),
    Library(LibraryWork<'a>),
    Timestamp(TimestampParameters),
    While(WhileParameters),
    /// With the words of its cases.
    Select(SelectHeader, &'a [u64]),
}

/// Work that is one call of the driver.
#[derive(Clone, Copy)]
pub(crate) enum TaskWork<'a> {
    /// With its arguments.
    Kernel(KernelKind, KernelHeader, &'a [u64]),
    Copy(CopyParameters),
    /// Each of these two with its pattern.
    Memset(FillHeader, &'a [u8]),
    Fill(FillHeader, &'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) struct LibraryWork<'a> {
    pub header: LibraryHeader,
    pub arguments: &'a [u64],
}

impl SelectHeader {
    /// The arm that `cases` choose for the bits of the flag.
    pub fn arm_for(&self, mut cases: &[u64], flag: u32) -> Option<usize> {
        let flag = match self.is_signed {
            0 => i64::from(flag),
            _ => i64::from(flag as i32),
        };
        std::iter::from_fn(|| (!cases.is_empty()).then(|| take::<SelectCase>(&mut cases)))
            .find(|case| (case.low..=case.high).contains(&flag))
            .map(|case| case.arm)
    }
}

impl Plan {
    #[inline(always)]
    pub fn work(&self, node: usize) -> Work<'_> {
        let words = &mut self.words_of(node);
        match self.kind(node) {
            Kind::Join | Kind::Arm | Kind::End => Work::Join,
            Kind::Kernel(kind) => Work::Task(TaskWork::Kernel(kind, take(words), words)),
            Kind::Copy { .. } => Work::Task(TaskWork::Copy(take(words))),
            kind @ (Kind::Memset { .. } | Kind::Fill) => {
                let header: FillHeader = take(words);
                let pattern = &bytes_of(words)[..header.width];
                Work::Task(match kind == Kind::Fill {
                    true => TaskWork::Fill(header, pattern),
                    false => TaskWork::Memset(header, pattern),
                })
            }
            Kind::Timestamp => Work::Timestamp(take(words)),
            Kind::Callback => Work::Callback(take(words)),
            Kind::Library { .. } => Work::Library(LibraryWork {
                header: take(words),
                arguments: words,
            }),
            Kind::While { .. } => Work::While(take(words)),
            Kind::Select => Work::Select(take(words), words),
        }
    }

    /// The kernel and geometry of a kernel node.
    #[inline(always)]
    pub fn kernel_header(&self, node: usize) -> Option<KernelHeader> {
        matches!(self.kind(node), Kind::Kernel(_)).then(|| take(&mut self.words_of(node)))
    }

    #[inline(always)]
    pub fn kernel_arguments(&self, node: usize) -> Option<&[u64]> {
        matches!(self.kind(node), Kind::Kernel(_))
            .then(|| &self.words_of(node)[KernelHeader::WORDS..])
    }
}
