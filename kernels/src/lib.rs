//! The kernels of the examples and the benchmark: their declarations, and their twins for the host.

pub mod bfs;
pub mod branches;
pub mod decoder_shapes;
pub mod fork_join;
pub mod gpt2;
pub mod habits;
pub mod heat;
pub mod idioms;
pub mod llama;
pub mod particles;
pub mod quicksort;
pub mod recurrent;
pub mod solver;
pub mod spectral;
pub mod training;
pub mod waves;
pub mod workloads;

use graph_runtime::Module;

/// Every module, for compiling them all without a GPU.
pub static MODULES: &[&Module] = &[
    &bfs::MODULE,
    &branches::MODULE,
    &decoder_shapes::MODULE,
    &fork_join::MODULE,
    &gpt2::MODULE,
    &habits::MODULE,
    &heat::MODULE,
    &idioms::MODULE,
    &llama::MODULE,
    &particles::MODULE,
    &quicksort::MODULE,
    &recurrent::MODULE,
    &solver::MODULE,
    &spectral::MODULE,
    &training::MODULE,
    &waves::MODULE,
    &workloads::MODULE,
    &workloads::CHAIN_MODULE,
    &workloads::WHILE_MODULE,
];

/// Compiles and runs the code in the manual. The library crates cannot, as their packages lack it.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/control-flow.md")]
#[doc = include_str!("../../docs/inspecting.md")]
#[doc = include_str!("../../docs/interop.md")]
#[doc = include_str!("../../docs/kernels.md")]
#[doc = include_str!("../../docs/language.md")]
#[doc = include_str!("../../docs/libraries.md")]
#[doc = include_str!("../../docs/memory.md")]
#[doc = include_str!("../../docs/several-gpus.md")]
#[doc = include_str!("../../docs/temporaries.md")]
#[doc = include_str!("../../docs/tuning.md")]
#[doc = include_str!("../../docs/tutorial.md")]
struct Manual;
