//! The kernels of the examples and the benchmark: their declarations, and their twins for the host.

pub mod fork_join;
pub mod workloads;

use graph_runtime::Module;

/// Every module, for compiling them all without a GPU.
pub static MODULES: &[&Module] = &[&fork_join::MODULE, &workloads::MODULE, &workloads::CHAIN_MODULE, &workloads::WHILE_MODULE];
