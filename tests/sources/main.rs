//! Kernel files as people have them, through the real NVRTC and nvcc. None needs a GPU.

#![cfg(unix)]
#![allow(dead_code, reason = "the kernels are only compiled")]

mod binaries;
mod cache;
mod includes;
mod mistakes;
mod nvcc;
mod ordinary;
#[path = "../support/process.rs"]
mod process;
mod symbols;
mod types;
mod with_nvcc;

use graph_runtime::{ErrorKind, Module};

#[track_caller]
fn compiled(module: &Module) -> String {
    module.ptx(90).unwrap_or_else(|error| panic!("{error}"))
}

/// Asserts that the module is refused with a short message that has all the `parts`.
#[track_caller]
fn refused(module: &Module, parts: &[&str]) -> String {
    let error = module.ptx(90).expect_err("it compiles");
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Compile, "{message}");
    assert!(message.lines().count() <= 8, "{message}");
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    println!("{message}");
    message
}
