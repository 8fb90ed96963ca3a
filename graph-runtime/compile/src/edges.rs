//! Which kernels of a unit can be at the ends of programmatic edges.

use crate::{Code, DeclaredEdges, Unit, Wanted, ptx};

const LEAST_ARCHITECTURE: u32 = 90;

/// How a kernel can be at the end of a programmatic edge.
#[derive(Clone, Debug, PartialEq)]
pub enum Edges {
    /// It cannot, for this reason.
    Plain(String),
    /// It is declared `#[programmatic]`, and its code for this architecture does wait.
    OwnWait,
    /// Through the variant that is called [`ptx::variant_name`].
    Variant {
        /// Whether it may read constant memory, which ptxas can do before the wait.
        reads_constants: bool,
        /// Whether it may be slower than the original, having lost its read-only loads.
        needs_trial: bool,
    },
}

fn declared(kernel: &Wanted<'_>) -> DeclaredEdges {
    let declared = kernel.declared.map(|declared| declared.edges);
    declared.unwrap_or(DeclaredEdges::Unspecified)
}

impl Unit<'_> {
    /// The edges of each kernel, and the PTX with their variants. `symbols` are the kernels' linker
    /// names, and `module` is the PTX, if there is any and it is understood.
    pub(crate) fn add_variants(
        &self,
        module: Option<&ptx::Module<'_>>,
        symbols: &[String],
        architecture: u32,
        launches_kernels: bool,
    ) -> (Vec<Edges>, Option<String>) {
        let kernels = || self.kernels.iter().map(declared).zip(symbols);
        let is_cubin = matches!(self.code, Code::Cubin(_));
        let obstacle = match architecture < LEAST_ARCHITECTURE {
            true => Some("programmatic edges need compute capability 9.0"),
            false => launches_kernels.then_some("its module uses dynamic parallelism"),
        };
        let wants_variant = |entry: &str| {
            kernels().any(|(edges, symbol)| symbol == entry && edges == DeclaredEdges::Unspecified)
        };
        let rewritten = match (obstacle, module) {
            (Some(reason), _) => Err(reason),
            (None, Some(module)) => module.rewrite(wants_variant),
            (None, None) if is_cubin => Err("a cubin has no PTX to add a variant to"),
            (None, None) => Err(ptx::NOT_UNDERSTOOD),
        };
        // A wait is often under `#if __CUDA_ARCH__ >= 900`, and so missing from PTX for an older
        // target. Of a cubin we take the declaration's word.
        let waiting = module.map(ptx::Module::waiting_functions);
        let waits = |symbol: &str| is_cubin || waiting.iter().any(|all| all.contains(symbol));
        let plain = |reason: &str| Edges::Plain(reason.to_owned());
        let edges_of = |(declared, symbol): (_, &String)| match (declared, obstacle, &rewritten) {
            (DeclaredEdges::Plain, ..) => plain("it is declared `#[plain_edges]`"),
            (DeclaredEdges::Own(_), None, _) if waits(symbol) => Edges::OwnWait,
            (DeclaredEdges::Own(_), None, _) => {
                plain("it is declared `#[programmatic]`, but has no `griddepcontrol.wait`")
            }
            (.., Err(reason)) => plain(reason),
            (.., Ok(rewritten)) => match rewritten.ruled_out.get(symbol) {
                Some(reason) => plain(reason),
                None => Edges::Variant {
                    reads_constants: rewritten.reading_constants.contains(symbol),
                    needs_trial: rewritten.needing_trials.contains(symbol),
                },
            },
        };
        let edges = kernels().map(edges_of).collect();
        let with_variants = rewritten.ok().filter(|it| !it.eligible.is_empty());
        (edges, with_variants.map(|rewritten| rewritten.ptx))
    }
}
