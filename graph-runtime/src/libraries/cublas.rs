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

use crate::driver::{is_present, toolkit};
use crate::error::{BoxedError, Result, error};
use crate::operation::checked;
use crate::{Buffer, Device, Library, Operation, Plain, Pointer, Slice};
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::{GemmConfig, GemvConfig, sys};
use cudarc::driver::CudaStream;
use half::f16;

/// What NVIDIA recommends for Hopper. Without a workspace, cuBLAS adds allocation nodes.
const WORKSPACE_BYTES: usize = 32 << 20;

/// The element types of [`Cublas`]: `f32`, and [`f16`](struct@f16) with sums in `f32`.
pub trait Element: Plain + Into<f32> + sealed::Element {}

mod sealed {
    pub trait Element {
        const DATA_TYPE: super::sys::cudaDataType;
        fn from_f32(value: f32) -> Self;
    }
}

impl Element for f32 {}
impl Element for f16 {}

impl sealed::Element for f32 {
    const DATA_TYPE: sys::cudaDataType = sys::cudaDataType::CUDA_R_32F;

    fn from_f32(value: f32) -> Self {
        value
    }
}

impl sealed::Element for f16 {
    const DATA_TYPE: sys::cudaDataType = sys::cudaDataType::CUDA_R_16F;

    fn from_f32(value: f32) -> Self {
        Self::from_f32(value)
    }
}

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

/// The transposes as 0 or 1, then `m`, `n`, `k`, `lda`, `ldb` and `ldc`.
type Sizes = [i32; 8];
type Product<T> = (Sizes, [f32; 2], Pointer<T>, Pointer<T>, Pointer<T>);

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

    /// `c = alpha * op(a) * op(b) + beta * c`.
    pub fn gemm<'a, T: Element>(
        &'a self,
        config: GemmConfig<T>,
        a: &'a Slice<T>,
        b: &'a Slice<T>,
        c: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        let GemmConfig {
            transa,
            transb,
            m,
            n,
            k,
            alpha,
            lda,
            ldb,
            beta,
            ldc,
        } = config;
        let sizes = [
            (transa != CUBLAS_OP_N).into(),
            (transb != CUBLAS_OP_N).into(),
            m,
            n,
            k,
            lda,
            ldb,
            ldc,
        ];
        self.product("gemm", ["a", "b", "c"], sizes, [alpha, beta], (a, b, c))
    }

    /// `y = alpha * op(a) * x + beta * y`, with positive increments.
    pub fn gemv<'a, T: Element>(
        &'a self,
        config: GemvConfig<T>,
        a: &'a Slice<T>,
        x: &'a Slice<T>,
        y: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        let GemvConfig {
            trans,
            m,
            n,
            alpha,
            lda,
            incx,
            beta,
            incy,
        } = config;
        // cuBLAS has no `gemv` for f16. As one-row matrices, vectors have their increments for
        // leading dimensions, and y = x * op(a)^T.
        let (outputs, inputs) = if trans == CUBLAS_OP_N { (m, n) } else { (n, m) };
        let sizes = [
            0,
            (trans == CUBLAS_OP_N).into(),
            1,
            outputs,
            inputs,
            incx,
            lda,
            incy,
        ];
        self.product("gemv", ["x", "a", "y"], sizes, [alpha, beta], (x, a, y))
    }

    fn product<'a, T: Element>(
        &'a self,
        name: &'static str,
        names: [&'static str; 3],
        sizes: Sizes,
        scales: [T; 2],
        (a, b, c): (&'a Slice<T>, &'a Slice<T>, &'a mut Slice<T>),
    ) -> impl Operation + 'a {
        checked(name, move || {
            let [transpose_a, transpose_b, m, n, k, lda, ldb, ldc] = sizes;
            check_matrix(
                names[0],
                if transpose_a == 0 { (m, k) } else { (k, m) },
                lda,
                a.len(),
            )?;
            check_matrix(
                names[1],
                if transpose_b == 0 { (k, n) } else { (n, k) },
                ldb,
                b.len(),
            )?;
            check_matrix(names[2], (m, n), ldc, c.len())?;
            // SAFETY: the three matrices lie within their slices, only `c` and the workspace are
            // written, and the work goes to the given stream.
            let call = unsafe { self.0.call((sizes, scales.map(T::into), a, b, c), issue) };
            Ok((m > 0 && n > 0).then(|| call.twin(multiply).named(name)))
        })
    }
}

fn check_matrix(name: &str, (rows, columns): (i32, i32), stride: i32, len: usize) -> Result<()> {
    if rows < 0 || columns < 0 || stride < rows.max(1) {
        return Err(error!(
            InvalidArgument,
            "`{name}` is {rows} by {columns} with a stride of {stride}; sizes cannot be \
             negative, and the stride is at least the rows and at least 1"
        ));
    }
    let needed = if rows == 0 || columns == 0 {
        0
    } else {
        (columns as usize - 1) * stride as usize + rows as usize
    };
    if needed > len {
        return Err(error!(
            InvalidArgument,
            "`{name}` is {rows} by {columns} with a stride of {stride}, which needs \
             {needed} elements, but the slice has {len}; correct the sizes"
        ));
    }
    Ok(())
}

fn issue<T: Element>(
    handle: &mut Option<Handle>,
    (sizes, [alpha, beta], a, b, c): Product<T>,
    stream: &CudaStream,
) -> Result<(), BoxedError> {
    let Handle { raw, workspace, .. } =
        handle.as_ref().ok_or("the handle was made for the host")?;
    let [transpose_a, transpose_b, m, n, k, lda, ldb, ldc] = sizes;
    let op = |transpose| {
        if transpose == 0 {
            CUBLAS_OP_N
        } else {
            CUBLAS_OP_T
        }
    };
    // SAFETY: the handle and its workspace are alive, and `product` has checked the matrices.
    unsafe {
        // Setting the stream resets the workspace.
        check(sys::cublasSetStream_v2(*raw, stream.cu_stream().cast()))?;
        check(sys::cublasSetWorkspace_v2(
            *raw,
            workspace.region().address as *mut _,
            workspace.len(),
        ))?;
        Ok(check(sys::cublasGemmEx(
            *raw,
            op(transpose_a),
            op(transpose_b),
            m,
            n,
            k,
            (&raw const alpha).cast(),
            a.as_ptr().cast(),
            T::DATA_TYPE,
            lda,
            b.as_ptr().cast(),
            T::DATA_TYPE,
            ldb,
            (&raw const beta).cast(),
            c.as_ptr().cast(),
            T::DATA_TYPE,
            ldc,
            sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
            sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        ))?)
    }
}

fn multiply<T: Element>(_: &mut Option<Handle>, (sizes, [alpha, beta], a, b, c): Product<T>) {
    let [transpose_a, transpose_b, m, n, k, lda, ldb, ldc] = sizes.map(|size| size as usize);
    // SAFETY: on the host these point at the slices, and the race check keeps `c` apart.
    let (a, b, c) = unsafe {
        let shared = |slice: Pointer<T>| std::slice::from_raw_parts(slice.as_ptr(), slice.len());
        (
            shared(a),
            shared(b),
            std::slice::from_raw_parts_mut(c.as_ptr(), c.len()),
        )
    };
    let at = |matrix: &[T], transpose, stride: usize, row: usize, column: usize| -> f32 {
        matrix[if transpose == 0 {
            column * stride + row
        } else {
            row * stride + column
        }]
        .into()
    };
    for (column, row) in (0..n).flat_map(|column| (0..m).map(move |row| (column, row))) {
        let sum: f32 = (0..k)
            .map(|i| at(a, transpose_a, lda, row, i) * at(b, transpose_b, ldb, i, column))
            .sum();
        let old = if beta == 0.0 {
            0.0
        } else {
            beta * at(c, 0, ldc, row, column)
        };
        c[column * ldc + row] = T::from_f32(alpha * sum + old);
    }
}
