//! The plan: what a launch will do, as plain data that every executor reads.

mod label;
mod layout;
mod order;
mod race;

pub(crate) use label::{Label, Scope, ScopeKind};
pub(crate) use layout::{Layout, Section, Step};
pub(crate) use race::Footprints;

use crate::memory::{Mode, Value};
use crate::operation::{Job, Shared};
use std::ops::Range;

/// One statement of a graph function.
#[derive(Debug)]
pub struct Site {
    pub(crate) name: &'static str,
    /// The stream as the source names it; empty in a function with one stream.
    pub(crate) stream: &'static str,
    pub(crate) file: &'static str,
    pub(crate) line: u32,
}

impl Site {
    /// Describes a statement.
    pub const fn new(
        name: &'static str,
        stream: &'static str,
        file: &'static str,
        line: u32,
    ) -> Self {
        Self {
            name,
            stream,
            file,
            line,
        }
    }
}

/// The site of the operation that is passed to `launch` itself.
pub(crate) static ROOT: Site = Site::new("", "", "", 0);

/// What a node is. Everything here is fixed for an executable; everything else can be patched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Only orders: a wait, the end of a function, or empty work.
    Join,
    Kernel(KernelKind),
    Copy {
        to_host: bool,
        from_host: bool,
        pitched: bool,
    },
    /// A fill with elements of 1, 2 or 4 bytes.
    Memset {
        on_host: bool,
    },
    /// A fill with other elements, by a kernel.
    Fill,
    Callback,
    /// An executable keeps to one handle, so that no graph outlives a handle that it has used.
    Library {
        handle: u32,
    },
    Timestamp,
    /// Each of the two conditionals is followed by an `Arm` with its nodes for every arm, then `End`.
    While {
        capped: bool,
    },
    Select,
    Arm,
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct KernelKind {
    /// It can be at either end of a programmatic edge.
    pub programmatic: bool,
    pub launches_kernels: bool,
    pub cooperative: bool,
    pub cluster: [u8; 3],
}

/// The nodes and edges. Two plans of one shape share an executable.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Shape {
    pub nodes: Vec<ShapeNode>,
    /// Every node's dependencies, which are earlier nodes.
    pub dependencies: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct ShapeNode {
    pub site: &'static Site,
    pub kind: Kind,
    pub dependencies_end: u32,
}

impl PartialEq for ShapeNode {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.site, other.site)
            && self.dependencies_end == other.dependencies_end
            && self.kind == other.kind
    }
}

impl Shape {
    pub fn dependencies_of(&self, node: usize) -> &[u32] {
        &self.dependencies[span(node, |node| self.nodes[node].dependencies_end)]
    }
}

/// The part of a flat list that belongs to `node`, given where each node's part ends.
#[inline(always)]
pub(crate) fn span(node: usize, end: impl Fn(usize) -> u32) -> Range<usize> {
    node.checked_sub(1).map_or(0, &end) as usize..end(node) as usize
}

/// A byte range that a node touches. An absent argument has address 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Access {
    pub address: u64,
    pub bytes: u64,
    pub slot: u32,
    pub mode: Mode,
}

/// Narrows an access to `width` bytes out of every `pitch`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pitch {
    pub access: usize,
    pub width: u64,
    pub pitch: u64,
}

/// What is known of a node besides its shape and its words.
#[derive(Clone, Copy)]
pub(crate) struct Details {
    pub name: &'static str,
    pub accesses_end: u32,
    pub scope: u32,
    /// The index into a stream array.
    pub lane: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub shape: Shape,
    /// Every node's parameters. A node is patched exactly when its words change.
    pub words: Vec<u64>,
    pub words_ends: Vec<u32>,
    pub details: Vec<Details>,
    pub accesses: Vec<Access>,
    pub pitches: Vec<Pitch>,
    /// Words that hold a slot until submission, and then the id of its allocation. The driver ties
    /// a copy to allocations, and a new one can have an old one's address.
    pub allocation_words: Vec<usize>,
    pub scopes: Vec<Scope>,
    /// A callback's first word indexes this.
    pub jobs: Vec<Option<Job>>,
    /// A library call's or timestamp's first word indexes this.
    pub shared: Vec<Shared>,
}

impl Plan {
    pub fn len(&self) -> usize {
        self.shape.nodes.len()
    }

    pub fn clear(&mut self) {
        self.shape.nodes.clear();
        self.shape.dependencies.clear();
        self.words.clear();
        self.words_ends.clear();
        self.details.clear();
        self.accesses.clear();
        self.pitches.clear();
        self.allocation_words.clear();
        self.scopes.clear();
        self.jobs.clear();
        self.shared.clear();
    }

    #[inline]
    pub fn kind(&self, node: usize) -> Kind {
        self.shape.nodes[node].kind
    }

    #[inline]
    pub fn words_of(&self, node: usize) -> &[u64] {
        &self.words[span(node, |node| self.words_ends[node])]
    }

    pub fn access_span(&self, node: usize) -> Range<usize> {
        span(node, |node| self.details[node].accesses_end)
    }

    pub fn accesses_of(&self, node: usize) -> &[Access] {
        &self.accesses[self.access_span(node)]
    }

    /// The byte ranges that an access really covers.
    pub fn ranges_of(&self, access: usize) -> impl Iterator<Item = Range<u64>> + Clone + use<> {
        let Access { address, bytes, .. } = self.accesses[access];
        let found = self
            .pitches
            .binary_search_by_key(&access, |pitch| pitch.access)
            .ok();
        let (width, pitch) = found.map_or((bytes, bytes), |at| {
            (self.pitches[at].width, self.pitches[at].pitch)
        });
        (address..address + bytes)
            .step_by(pitch.max(1) as usize)
            .map(move |start| start..start + width)
    }

    pub fn shared_of(&self, node: usize) -> &Shared {
        &self.shared[self.words_of(node)[0] as usize]
    }

    pub fn take_job(&mut self, node: usize) -> Option<Job> {
        let index = self.words_of(node)[0] as usize;
        self.jobs[index].take()
    }

    /// The first node that uses the allocation in `slot`.
    pub fn user_of(&self, slot: u32) -> Option<usize> {
        let uses = |access: &Access| access.slot == slot && access.address != 0;
        (0..self.len()).find(|&node| self.accesses_of(node).iter().any(uses))
    }
}

pub(crate) fn bytes_of(words: &[u64]) -> &[u8] {
    // SAFETY: words are initialized and have no padding.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// Appends a value, starting on a new word and with its padding zeroed.
#[inline(always)]
pub(crate) fn push_value<T: Value>(words: &mut Vec<u64>, value: &T) {
    if size_of::<T>() <= 8 && size_of::<T>() > 0 {
        let mut bytes = [0; 8];
        value.write(&mut bytes);
        return words.push(u64::from_ne_bytes(bytes));
    }
    let start = words.len();
    words.resize(start + size_of::<T>().div_ceil(8), 0);
    // SAFETY: the words just added hold at least this many bytes, and any bytes are valid words.
    value.write(unsafe {
        std::slice::from_raw_parts_mut(words[start..].as_mut_ptr().cast(), size_of::<T>())
    });
}

/// # Safety
/// `words` starts with a `T` from [`push_value`].
pub(crate) unsafe fn take_value<T: Value>(words: &mut &[u64]) -> T {
    let (value, rest) = words.split_at(size_of::<T>().div_ceil(8));
    *words = rest;
    // SAFETY: by the caller's promise, and `value` is long enough.
    unsafe { value.as_ptr().cast::<T>().read_unaligned() }
}
