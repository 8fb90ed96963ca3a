//! Typed cuBLAS calls as nodes.
//!
//! ```
//! # use graph_runtime::prelude::*;
//! use graph_runtime::cublas::Cublas;
//! use graph_runtime::cudarc::cublas::{GemvConfig, sys::cublasOperation_t::CUBLAS_OP_N};
//!
//! let device = Device::host();
//! let blas = Cublas::new(&device)?;
//! let (a, x) = (device.upload(&[1.0f32, 2.0, 3.0, 4.0])?, device.upload(&[1.0, 10.0])?);
//! let mut y = device.zeros(2)?;
//! let (trans, alpha, beta) = (CUBLAS_OP_N, 1.0, 0.0);
//! let config = GemvConfig { trans, m: 2, n: 2, alpha, lda: 2, incx: 1, beta, incy: 1 };
//! Graph::new(&device).launch(blas.gemv(config, &a, &x, &mut y))?;
//! assert_eq!(y.to_vec()?, [31.0, 42.0]);
//! # Ok::<(), Error>(())
//! ```

mod products;
mod real;
mod vectors;

pub use products::linear;
pub use real::Real;

use super::{Outcome, invalid};
use crate::{Device, Error, ErrorKind, Library, Pointer, SharedLibrary};
use cudarc::cublas::sys;
use cudarc::driver::CudaStream;

const FILES: [&str; 5] = [
    "libcublas.so.13",
    "libcublas.so.12",
    "libcublas.so",
    "cublas64_13.dll",
    "cublas64_12.dll",
];

/// What NVIDIA recommends for Hopper. Without a workspace, cuBLAS adds allocation nodes.
const WORKSPACE_BYTES: usize = 32 << 20;

/// A cuBLAS handle with its own workspace. Matrices are column-major, and their sizes are checked
/// against the slices. On a host device, plain loops stand in.
#[derive(Clone, Debug)]
pub struct Cublas(Library<Option<Handle>>);

struct Handle {
    raw: sys::cublasHandle_t,
    workspace: Pointer<u8>,
}

// SAFETY: a cuBLAS handle may be used from any thread, and `Library` lets one do so at a time.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: we own the handle, and `Library` has waited for its launches.
        unsafe { sys::cublasDestroy_v2(self.raw) };
    }
}

fn check(status: sys::cublasStatus_t) -> Outcome {
    match status {
        sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        failure => Err(format!("cuBLAS failed with {failure:?}").into()),
    }
}

#[allow(
    dead_code,
    unused_imports,
    reason = "cudarc has the function only if it loads at run time"
)]
fn is_present() -> bool {
    unsafe fn is_culib_present() -> bool {
        true
    }
    {
        use sys::*;
        // SAFETY: this only opens NVIDIA's library.
        unsafe { is_culib_present() }
    }
}

impl Cublas {
    /// Loads cuBLAS if need be, and makes a handle for `device`.
    pub fn new(device: &Device) -> Result<Self, Error> {
        if device.is_host() {
            return Library::new(device, None).map(Self);
        }
        // SAFETY: this is NVIDIA's library.
        if !(is_present() || (unsafe { SharedLibrary::open(&FILES) }.is_ok() && is_present())) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "cuBLAS (libcublas) was not found; install the CUDA toolkit or its \
                 `libcublas` package, and set `CUDA_PATH` if it is not in /usr/local/cuda",
            ));
        }
        let library = Library::with_workspace(device, WORKSPACE_BYTES, |workspace| {
            let mut raw = std::ptr::null_mut();
            // SAFETY: the library is present, and the output is valid.
            check(unsafe { sys::cublasCreate_v2(&mut raw) })?;
            let handle = Handle { raw, workspace };
            // By default cuBLAS may add the partial sums of an `f16` or `bf16` product in that type.
            let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            // SAFETY: the handle is alive.
            check(unsafe { sys::cublasSetMathMode(raw, mode) })?;
            Ok(Some(handle))
        });
        library.map(Self)
    }
}

/// Sets the handle up for a call on `stream` that has its scalars where `scalars` says.
fn ready(
    handle: &mut Option<Handle>,
    stream: &CudaStream,
    scalars: sys::cublasPointerMode_t,
) -> Outcome<sys::cublasHandle_t> {
    let Handle { raw, workspace } = handle.as_ref().ok_or("the handle was made for the host")?;
    let start = workspace.as_ptr().cast();
    // SAFETY: the handle, its workspace and the stream are alive.
    unsafe {
        // Setting the stream resets the workspace.
        check(sys::cublasSetStream_v2(*raw, stream.cu_stream().cast()))?;
        check(sys::cublasSetWorkspace_v2(*raw, start, workspace.len()))?;
        check(sys::cublasSetPointerMode_v2(*raw, scalars))?;
    }
    Ok(*raw)
}
