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

pub use real::{Element, Real};

use crate::driver::{is_present, toolkit};
use crate::error::{Result, error};
use crate::{Buffer, Device, Error, ErrorKind, Library};
use cudarc::cublas::sys;
use cudarc::driver::CudaStream;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What NVIDIA recommends for Hopper. Without a workspace, cuBLAS adds allocation nodes.
const WORKSPACE_BYTES: usize = 32 << 20;

/// A cuBLAS handle with its own workspace. Matrices are column-major, and their sizes are checked
/// against the slices. On a host device, plain loops stand in.
#[derive(Clone, Debug)]
pub struct Cublas(Library<Option<Handle>>);

struct Handle {
    raw: sys::cublasHandle_t,
    context: crate::driver::Context,
    workspace: Buffer<u8>,
}

// SAFETY: a cuBLAS handle may be used from any thread, and `Library` lets one do so at a time.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: we own the handle, and `Library` has waited for its launches.
            unsafe { sys::cublasDestroy_v2(self.raw) };
        }
    }
}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    match status {
        sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        failure => Err(error!(Driver, "cuBLAS failed with {failure:?}")),
    }
}

impl Cublas {
    /// Loads cuBLAS if need be, and makes a handle for `device`.
    pub fn new(device: &Device) -> Result<Self> {
        let Some(gpu) = device.place.gpu() else {
            return Library::new(device, None).map(Self);
        };
        if !is_present!(cudarc::cublas::sys) {
            toolkit::preload("cublas");
        }
        if !is_present!(cudarc::cublas::sys) {
            return Err(error!(
                Unavailable,
                "cuBLAS (libcublas) was not found; install the CUDA toolkit or its \
                 `libcublas` package, and set `CUDA_PATH` if it is not in /usr/local/cuda"
            ));
        }
        let (workspace, mut raw) = (device.zeros(WORKSPACE_BYTES)?, std::ptr::null_mut());
        gpu.context.bind()?;
        // SAFETY: the library is present, and the output is valid.
        check(unsafe { sys::cublasCreate_v2(&mut raw) })?;
        Library::new(
            device,
            Some(Handle {
                raw,
                context: gpu.context,
                workspace,
            }),
        )
        .map(Self)
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Sets the handle up for a call on `stream` that has its scalars where `scalars` says.
fn ready(
    handle: &mut Option<Handle>,
    stream: &CudaStream,
    scalars: sys::cublasPointerMode_t,
) -> Outcome<sys::cublasHandle_t> {
    let Handle { raw, workspace, .. } =
        handle.as_ref().ok_or("the handle was made for the host")?;
    let start = workspace.region().address as *mut _;
    // SAFETY: the handle, its workspace and the stream are alive.
    unsafe {
        // Setting the stream resets the workspace.
        check(sys::cublasSetStream_v2(*raw, stream.cu_stream().cast()))?;
        check(sys::cublasSetWorkspace_v2(*raw, start, workspace.len()))?;
        check(sys::cublasSetPointerMode_v2(*raw, scalars))?;
    }
    Ok(*raw)
}
