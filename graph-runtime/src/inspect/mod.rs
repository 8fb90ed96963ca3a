//! Looking at graphs: the plan of an operation, drawings of it, and profiles.
//!
//! ```
//! # use graph_runtime::{prelude::*, inspect::Plan};
//! #[cuda_graph]
//! fn duplicate(x: &mut Slice<u32>, y: &mut Slice<u32>) {
//!     fill(&mut x, 1);
//!     copy(&mut y, &x);
//! }
//!
//! let device = Device::host();
//! let (mut x, mut y) = (device.zeros(4)?, device.zeros(4)?);
//! let plan = Plan::of(&device, duplicate(&mut x, &mut y))?;
//! assert_eq!(plan.nodes()[1].name, "copy");
//! assert_eq!(plan.edges(), [(0, 1)]);
//! println!("{plan}\n{}\n{}", plan.to_dot(), plan.to_mermaid());
//!
//! let profile = Graph::new(&device).profile(duplicate(&mut x, &mut y))?;
//! assert_eq!(profile.spans().len(), 2);
//! # Ok::<(), Error>(())
//! ```

mod builder;
mod draw;
mod outline;
mod profile;

pub use crate::executor::{Candidate, Tuning};
pub use crate::kernel::PlainEdges;
pub use crate::plan::Statement;
pub use profile::{Profile, Span};

use crate::device::Device;
use crate::error::Result;
use crate::options::Options;
use crate::plan::Geometry;
use crate::record::{Inspector, Operation, Recorder};
use crate::sync::lock;
use builder::PlanBuilder;
use std::ops::Range;
use std::panic::Location;
use std::sync::{Arc, Mutex};

/// The nodes and edges that launching an operation would make. It prints as text, and
/// with `{:#}` also lists the accesses.
///
/// Empty work has no node, and a run of like `#[relaunch]` passes appears once. The arms of a
/// conditional follow its node, and what follows the conditional follows them. Under
/// `streams(auto)` it has the edges of a steady launch, not those of one whose slices keep moving.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    nodes: Vec<Node>,
    edges: Vec<(usize, usize)>,
    clusters: Vec<Cluster>,
}

/// One node of a [`Plan`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// The kernel's name, or `copy`, `fill`, `callback`, `while` and so on.
    pub name: &'static str,
    /// The innermost declared stream, such as `s1` or `lane[2]`.
    pub stream: Option<String>,
    /// The source file of its statement.
    pub file: &'static str,
    /// The line of its statement.
    pub line: u32,
    /// A kernel's grid and block.
    pub geometry: Option<Geometry>,
    /// The memory that it touches, in argument order.
    pub accesses: Vec<Access>,
    /// The innermost of [`Plan::clusters`] that holds it.
    pub cluster: Option<usize>,
}

/// A range of memory that a [`Node`] touches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// Buffers are numbered from 0 in the order of their first use.
    pub buffer: usize,
    /// The bytes, counted from the buffer's start. A pitched copy gives its first to its last.
    pub bytes: Range<usize>,
    /// How they are used.
    pub kind: AccessKind,
}

/// How a [`Node`] uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// Through `&[T]`.
    Read,
    /// Through `&mut [T]`.
    Write,
    /// Through `&[AtomicU32]` or the like.
    Atomic,
    /// Through a raw pointer, which the race check passes over.
    Unchecked,
}

/// A nested graph function, an arm of a conditional, or the passes of a `#[relaunch]` loop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cluster {
    /// The function's name, or a description.
    pub name: String,
    /// The cluster that holds this one.
    pub parent: Option<usize>,
}

impl Plan {
    /// Runs the operation's host code and checks the result, races included, but launches nothing.
    /// With a host device this needs neither a GPU nor twins.
    #[track_caller]
    pub fn of(device: &Device, operation: impl Operation) -> Result<Self> {
        let builder = Arc::<Mutex<PlanBuilder>>::default();
        let filled = builder.clone();
        let add: Inspector =
            Box::new(move |plan, layout, passes| lock(&filled).add(plan, layout, passes));
        Recorder::new(device, Options::new().as_given(), Some(add))
            .launch(operation, Location::caller())?;
        Ok(std::mem::take(&mut lock(&builder).plan))
    }

    /// The nodes in source order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Pairs of an earlier and a later node, as indices into [`nodes`](Self::nodes).
    pub fn edges(&self) -> &[(usize, usize)] {
        &self.edges
    }

    /// The clusters, each after its parent.
    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// Whether a path of edges leads from node `earlier` to node `later`.
    pub fn is_ordered(&self, earlier: usize, later: usize) -> bool {
        // Edges are sorted by their later node, so one sweep follows every path.
        let mut reached = vec![false; self.nodes.len()];
        for &(from, to) in &self.edges {
            reached[to] |= from == earlier || reached[from];
        }
        reached.get(later) == Some(&true)
    }
}
