//! The rewriter on real kernels. Its rules are tested in `graph-runtime/compile`.

mod compiled;
#[path = "../../graph-runtime/compile/tests/ptx/ptxas.rs"]
mod ptxas;
#[path = "../../graph-runtime/compile/tests/ptx/variants.rs"]
mod variants;
