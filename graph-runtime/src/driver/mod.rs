//! Every call into the CUDA driver and NVRTC: `Result` wrappers and owning handles, no policy.
//!
//! A [`Context`] exists only after the driver has been found and its version checked, and is never
//! destroyed. Every handle here is made from one, so cudarc never meets a missing symbol and no
//! handle outlives its context. Callers bind the context first; destructors bind it themselves.

#![allow(unsafe_code, reason = "it calls the driver")]

mod bindings;
mod captured;
pub(crate) mod code;
mod context;
mod graph;
mod memory;
mod module;
pub(crate) mod nvrtc;
mod patch;
mod stream;
mod task;
pub(crate) mod toolkit;

pub(crate) use captured::Captured;
pub(crate) use context::{Context, Properties, open};
pub(crate) use graph::{Condition, Conditional, Exec, Graph, GraphRef, Node};
pub(crate) use memory::{DeviceBlock, PinnedBlock};
pub(crate) use module::{Function, Module, Unloader};
pub(crate) use patch::KernelPatch;
pub(crate) use stream::{Event, Stream};
pub(crate) use task::{CopyTask, KernelTask, MemsetTask, Task};

use crate::error::Result;
use cudarc::driver::sys;
use std::sync::LazyLock;

/// Whether one of cudarc's libraries can be loaded.
///
/// cudarc has `is_culib_present` only when it loads libraries at run time. When the application
/// links them instead, the inner import brings no such name and the outer one answers.
macro_rules! is_present {
    ($($sys:ident)::+) => {{
        mod linked {
            #[allow(dead_code, reason = "shadowed when cudarc loads at run time")]
            pub unsafe fn is_culib_present() -> bool {
                true
            }
        }
        #[allow(unused_imports, reason = "one of the two imports is always idle")]
        {
            use linked::*;
            {
                use $($sys)::+::*;
                // SAFETY: this only opens NVIDIA's library, whose initializers ask nothing of us.
                unsafe { is_culib_present() }
            }
        }
    }};
}
pub(crate) use is_present;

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
    static DRIVER: LazyLock<Option<libloading::Library>> = LazyLock::new(|| {
        let name = if cfg!(windows) {
            "nvcuda.dll"
        } else {
            "libcuda.so.1"
        };
        // SAFETY: this only opens NVIDIA's library, whose initializers ask nothing of us.
        unsafe { libloading::Library::new(name) }.ok()
    });
    // SAFETY: by the caller's promise, and the library is never unloaded.
    Some(*unsafe { DRIVER.as_ref()?.get(function) }.ok()?)
}

/// Reads the zero-terminated text at the start of `bytes`.
fn text_of(bytes: &[u8]) -> String {
    let end = bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

fn c_string(text: &str) -> Result<std::ffi::CString> {
    std::ffi::CString::new(text).map_err(|error| {
        let offset = error.nul_position();
        crate::error::error!(
            Compile,
            "kernel text has a NUL byte at offset {offset}; remove it"
        )
    })
}
