//! Every call into the CUDA driver: `Result` wrappers and owning handles, no policy.
//!
//! A [`Context`] exists only after the driver has been found and its version checked. Every handle
//! here is made from one, so cudarc never meets a missing symbol. Callers keep the context alive and
//! bind it first; destructors do both themselves.

#![allow(unsafe_code, reason = "it calls the driver")]

mod bindings;
mod captured;
pub(crate) mod code;
mod context;
mod event;
mod exclusion;
mod graph;
mod memory;
mod module;
mod patch;
mod stream;
mod task;

pub use exclusion::Hold;

pub(crate) use captured::Captured;
pub(crate) use context::{Context, Properties, open};
pub(crate) use event::Event;
pub(crate) use graph::{Condition, Conditional, Edge, Exec, Graph, GraphRef, Node};
pub(crate) use memory::{DeviceBlock, PinnedBlock};
pub(crate) use module::{Function, Module};
pub(crate) use patch::KernelPatch;
pub(crate) use stream::Stream;
pub(crate) use task::{CopyTask, KernelTask, MemsetTask, Task};

use crate::error::Result;
use cudarc::driver::sys;
use std::sync::LazyLock;

/// The driver's library, or `None` where cudarc would panic over its lack.
static LIBRARY: LazyLock<Option<libloading::Library>> = LazyLock::new(|| {
    let names: &[&str] = match cfg!(windows) {
        true => &["nvcuda.dll"],
        false => &["libcuda.so.1", "libcuda.so"],
    };
    // SAFETY: this only opens NVIDIA's library, whose initializers ask nothing of us.
    let open = |name: &&str| unsafe { libloading::Library::new(*name) }.ok();
    names.iter().find_map(open)
});

/// Calls the driver and checks the result. The caller supplies the `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(cudarc::driver::sys::$function($($argument),*), stringify!($function))
    };
}
use call;

#[inline]
fn check(result: sys::CUresult, function: &str) -> Result<()> {
    match result {
        sys::CUresult::CUDA_SUCCESS => Ok(()),
        failure => Err(code::describe(failure, function)),
    }
}

/// A function of the driver that cudarc lacks, or would panic over if the driver is missing.
///
/// # Safety
/// `F` is the type that `cuda.h` gives it.
unsafe fn find<F: Copy>(function: &str) -> Option<F> {
    // SAFETY: by the caller's promise, and the library is never unloaded.
    Some(*unsafe { LIBRARY.as_ref()?.get(function) }.ok()?)
}
