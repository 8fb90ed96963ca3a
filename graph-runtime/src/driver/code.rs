//! The driver's result codes by name, and what to tell the user about each.
//!
//! They are numbers, since the driver may be newer than cudarc's bindings and have more of them.

use super::find;
use crate::error::{Error, ErrorKind};
use cudarc::driver::{DriverError, sys};
use std::ffi::{CStr, c_char};
use std::ops::RangeInclusive;

pub(crate) const INVALID_VALUE: u32 = 1;
const OUT_OF_MEMORY: u32 = 2;
const NO_BINARY_FOR_GPU: u32 = 209;
pub(crate) const UNSUPPORTED_PTX_VERSION: u32 = 222;
pub(crate) const INVALID_HANDLE: u32 = 400;
pub(crate) const NOT_FOUND: u32 = 500;
pub(crate) const LAUNCH_OUT_OF_RESOURCES: u32 = 701;
pub(crate) const COOPERATIVE_LAUNCH_TOO_LARGE: u32 = 720;
pub(crate) const STREAM_CAPTURE_UNJOINED: u32 = 904;
pub(crate) const STREAM_CAPTURE_ISOLATION: u32 = 905;
pub(crate) const STREAM_CAPTURE_IMPLICIT: u32 = 906;
pub(crate) const INVALID_CLUSTER_SIZE: u32 = 912;
/// From `STREAM_CAPTURE_UNSUPPORTED` to `STREAM_CAPTURE_WRONG_THREAD`.
pub(crate) const STREAM_CAPTURE: RangeInclusive<u32> = 900..=908;

/// A stub, old or mismatched driver, or no device that it can use.
fn means_no_gpu(code: u32) -> bool {
    matches!(code, 34 | 35 | 46 | 100 | 802..=804)
}

/// A bad address, instruction, assertion or the like in a kernel, which ends the context.
fn means_fault(code: u32) -> bool {
    matches!(code, 226 | 700 | 702 | 710 | 714..=719 | 721)
}

/// The driver's compiler, linker or loader has rejected a module.
pub(super) fn means_bad_module(code: u32) -> bool {
    matches!(code, 200 | NO_BINARY_FOR_GPU | 218..=223 | 300..=303 | NOT_FOUND)
}

/// The answer of `cuGetErrorName` or `cuGetErrorString`.
fn ask_driver(function: &str, code: u32) -> Option<String> {
    type Get = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
    let mut text = std::ptr::null();
    // SAFETY: both have this type in `cuda.h`, and on success the output is a constant C string.
    unsafe {
        (find::<Get>(function)?(code, &mut text) == 0)
            .then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

#[cold]
pub(super) fn describe(result: sys::CUresult, function: &str) -> Error {
    let code = result as u32;
    let (kind, advice) = match code {
        OUT_OF_MEMORY => (
            ErrorKind::OutOfMemory,
            "drop buffers that are not needed and call `Device::synchronize`, or ask for less",
        ),
        NO_BINARY_FOR_GPU => (
            ErrorKind::Driver,
            "the binary was compiled for another architecture; compile it for this GPU, or give \
             PTX or source",
        ),
        _ if means_no_gpu(code) => (
            ErrorKind::Unavailable,
            "check that `nvidia-smi` lists a GPU and that `CUDA_VISIBLE_DEVICES` does not hide \
             it, and otherwise install the NVIDIA driver, version 550 or later",
        ),
        _ if means_fault(code) => (
            ErrorKind::Driver,
            "a kernel faulted, and CUDA refuses all further work in this process. Run again with \
             `GRAPH_RUNTIME_EXECUTOR=streams-sync` to have the node named",
        ),
        _ => (
            ErrorKind::Driver,
            &*ask_driver("cuGetErrorString", code).unwrap_or_else(|| "no reason was given".into()),
        ),
    };
    let name = ask_driver("cuGetErrorName", code).unwrap_or_else(|| format!("{result:?}"));
    let message = format!("{function} failed with {name} ({code}); {advice}");
    Error::new(kind, message).with_driver_code(code)
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        describe(error.0, "a driver call")
    }
}
