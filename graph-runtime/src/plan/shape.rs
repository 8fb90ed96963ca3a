//! A plan's nodes and edges, in a form that is compared as plain bytes.

use super::{Site, same, span};
use smallvec::{SmallVec, smallvec};
use std::hash::BuildHasher;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

/// Added to a kind's code for a node whose only dependency is the node before it.
const FOLLOWS_PREVIOUS: u32 = 1 << 15;

/// What a node is. Everything here is fixed for an executable; everything else can be patched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Only orders: a wait, the end of a function, or empty work.
    Join,
    Kernel(KernelKind),
    Copy {
        to_host: bool,
        from_host: bool,
        pitched: bool,
        /// Both sides are device memory, and one at least is another device's.
        between_devices: bool,
    },
    /// A fill with elements of 1, 2 or 4 bytes.
    Memset {
        on_host: bool,
    },
    /// A fill with other elements, by a kernel.
    Fill,
    Callback,
    Library {
        /// If not, nothing may ever capture it: its function runs once for each launch.
        is_captured: bool,
    },
    Timestamp,
    /// Each conditional is followed by an `Arm` and its nodes for every arm, and then by `End`.
    While {
        capped: bool,
    },
    Select,
    Arm,
    End,
}

impl Kind {
    /// Whether no graph may hold it, so that every executor issues it to a stream at each launch.
    #[inline(always)]
    pub(crate) fn is_direct(self) -> bool {
        match self {
            Self::Library { is_captured } => !is_captured,
            Self::Copy {
                between_devices, ..
            } => between_devices,
            _ => false,
        }
    }

    /// A different number for every value.
    #[inline(always)]
    fn code(self) -> u32 {
        let bits = |bits: [bool; 4]| bits.iter().fold(0, |all, &bit| all << 1 | u16::from(bit));
        let (tag, details) = match self {
            Self::Join => (0, 0),
            Self::Kernel(KernelKind(bits)) => (1, bits),
            Self::Copy {
                to_host,
                from_host,
                pitched,
                between_devices,
            } => (2, bits([to_host, from_host, pitched, between_devices])),
            Self::Memset { on_host } => (3, on_host.into()),
            Self::Fill => (4, 0),
            Self::Callback => (5, 0),
            Self::Library { is_captured } => (6, is_captured.into()),
            Self::Timestamp => (7, 0),
            Self::While { capped } => (8, capped.into()),
            Self::Select => (9, 0),
            Self::Arm => (10, 0),
            Self::End => (11, 0),
        };
        tag | u32::from(details) << 16
    }
}

/// What lets a kernel be at the ends of programmatic edges.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Edges {
    Plain,
    Variant,
    /// Its variant may read symbols before it waits.
    VariantReadingEarly,
    /// Its own code waits, and may read slices before that.
    Own,
}

/// A kernel node's traits and launch attributes: two bits for its [`Edges`], two flags, and four
/// bits for each side of its cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelKind(u16);

impl KernelKind {
    pub(crate) fn new(edges: Edges, launches_kernels: bool) -> Self {
        Self(if launches_kernels { 4 } else { edges as u16 })
    }

    /// Either attribute rules out programmatic edges. A cluster has at most 16 blocks, so a side
    /// of 16 can be stored as 0.
    pub fn with_attributes(self, cooperative: bool, cluster: [u8; 3]) -> Self {
        let [x, y, z] = cluster.map(|side| u16::from(side % 16));
        Self(self.0 & 4 | u16::from(cooperative) << 3 | x << 4 | y << 8 | z << 12)
    }

    pub(crate) fn edges(self) -> Edges {
        use Edges::*;
        [Plain, Variant, VariantReadingEarly, Own][usize::from(self.0 & 3)]
    }

    pub fn launches_kernels(self) -> bool {
        self.0 & 4 != 0
    }

    pub fn is_cooperative(self) -> bool {
        self.0 & 8 != 0
    }

    /// Zeros for no clusters.
    pub fn cluster(self) -> [u8; 3] {
        match [4, 8, 12].map(|shift| (self.0 >> shift) as u8 & 15) {
            [0, 0, 0] => [0; 3],
            sides => sides.map(|side| if side == 0 { 16 } else { side }),
        }
    }
}

/// Two plans of one shape share an executable.
#[derive(Clone, Default)]
pub(crate) struct Shape {
    /// For each node the address of its site, and its kind with the end of its dependencies.
    nodes: Vec<[u64; 2]>,
    /// The dependencies of the nodes without [`FOLLOWS_PREVIOUS`], which are earlier nodes.
    pub dependencies: Vec<u32>,
    /// See [`Shape::pin`]: a node and an id, in the order of the nodes.
    pins: Vec<[u64; 2]>,
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        same(&self.nodes, &other.nodes)
            && same(&self.dependencies, &other.dependencies)
            && same(&self.pins, &other.pins)
    }
}

impl Shape {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.dependencies.clear();
        self.pins.clear();
    }

    /// Ties the next node to one library handle, kernel or priority, which no patch may exchange.
    #[inline]
    pub fn pin(&mut self, id: u64) {
        self.pins.push([self.len() as u64, id]);
    }

    pub fn hash(&self) -> u64 {
        Xxh3DefaultBuilder.hash_one((&self.nodes, &self.dependencies, &self.pins))
    }

    fn pins_of(&self, node: usize) -> &[[u64; 2]] {
        let start_of = |node| self.pins.partition_point(|pin| pin[0] < node as u64);
        &self.pins[start_of(node)..start_of(node + 1)]
    }

    /// Adds a node that follows the previous one, or the dependencies added since that one.
    #[inline(always)]
    pub fn push(&mut self, site: &'static Site, kind: Kind, follows_previous: bool) {
        let code = kind.code() | (u32::from(follows_previous) * FOLLOWS_PREVIOUS);
        let rest = u64::from(code) | (self.dependencies.len() as u64) << 32;
        let site = std::ptr::from_ref(site).addr() as u64;
        self.nodes.push([site, rest]);
    }

    pub fn dependencies_of(&self, node: usize) -> SmallVec<[u32; 4]> {
        if self.nodes[node][1] as u32 & FOLLOWS_PREVIOUS != 0 {
            return smallvec![node as u32 - 1];
        }
        self.dependencies[span(node, |node| (self.nodes[node][1] >> 32) as u32)].into()
    }

    /// The same nodes, each with the dependencies at its index.
    pub fn with_edges(&self, edges: &[SmallVec<[u32; 4]>]) -> Self {
        let mut shape = self.clone();
        shape.dependencies.clear();
        for ([_, rest], after) in shape.nodes.iter_mut().zip(edges) {
            shape.dependencies.extend(after);
            let code = *rest as u32 & !FOLLOWS_PREVIOUS;
            *rest = u64::from(code) | (shape.dependencies.len() as u64) << 32;
        }
        shape
    }

    /// Becomes `other`, which [`Shape::with_edges`] made from an equal shape.
    pub fn take_edges_of(&mut self, other: &Self) {
        self.nodes.clone_from(&other.nodes);
        self.dependencies.clone_from(&other.dependencies);
    }

    /// How a node differs from the one in its place in `old`, in words that follow its name.
    pub fn difference_from(&self, old: &Self, node: usize) -> Option<&'static str> {
        let [site, rest] = self.nodes[node];
        let Some(&[_, old_rest]) = old.nodes.get(node).filter(|old| old[0] == site) else {
            return Some("is new in this place");
        };
        let kind_in = |rest: u64| rest as u32 & !FOLLOWS_PREVIOUS;
        match kind_in(old_rest) {
            kind if kind == kind_in(rest) && old.pins_of(node) == self.pins_of(node) => {
                let differs = old.dependencies_of(node) != self.dependencies_of(node);
                differs.then_some("has other dependencies")
            }
            kind if kind == Kind::Join.code() => Some("is no longer empty"),
            _ if kind_in(rest) == Kind::Join.code() => Some("became empty"),
            _ => Some("changed its kind, launch attributes or library handle"),
        }
    }
}
