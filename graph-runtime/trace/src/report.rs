//! [`Report`]: what a tracer has done.

use std::collections::BTreeMap;
use std::fmt;

/// The counts of a [`Tracer`](crate::Tracer). It prints as a few lines.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Closures that were traced.
    pub runs: u64,
    /// Kernels that were recorded, with the copies and fills that became kernels.
    pub kernels: u64,
    /// Those of them that went round the hooks, and were captured from the stream.
    pub caught: u64,
    /// cuBLAS calls with new arguments. The others reused an earlier call's kernels.
    pub new_products: u64,
    /// Segments that were launched as graphs.
    pub launches: u64,
    /// Segments that were too short or too new for a graph, and were issued kernel by kernel.
    pub on_stream: u64,
    /// Executables built.
    pub builds: u64,
    /// Nodes that were given new parameters.
    pub patches: u64,
    /// Device memory that is kept for later runs, and that no allocation uses now.
    pub cached_bytes: usize,
    /// How many segments each cause has ended: `"full"`, `"end of run"`, or a CUDA function's name.
    pub segment_ends: BTreeMap<&'static str, u64>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "runs: {}, kernels: {}", self.runs, self.kernels)?;
        writeln!(f, "caught round the hooks: {}", self.caught)?;
        writeln!(f, "new cuBLAS products: {}", self.new_products)?;
        writeln!(f, "launches: {}, builds: {}", self.launches, self.builds)?;
        writeln!(f, "patches: {}", self.patches)?;
        writeln!(f, "segments without a graph: {}", self.on_stream)?;
        writeln!(f, "cached memory: {} KiB", self.cached_bytes >> 10)?;
        let ends = self.segment_ends.iter();
        let ends = Vec::from_iter(ends.map(|(cause, count)| format!("{cause} {count}")));
        write!(f, "segments ended by: {}", ends.join(", "))
    }
}
