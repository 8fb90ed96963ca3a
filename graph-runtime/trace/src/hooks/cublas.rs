//! cuBLAS's hooks. What its other functions issue is caught by the net.

use super::{SUCCESS, Status, destroying, find, held};
use crate::registry::{defer, hold_stream, lock};
use crate::session::ProductKey;
use graph_runtime::cudarc::driver::sys::CUstream;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::{LazyLock, Mutex};

/// `CUBLAS_STATUS_NOT_INITIALIZED` and `CUBLAS_STATUS_EXECUTION_FAILED`.
const MISSING: Status = 1;
const REFUSED: Status = 13;

type Handle = *mut c_void;
type Pointer = *const c_void;
type Getter<T> = unsafe extern "C" fn(Handle, *mut T) -> Status;

/// The handles that were given a workspace of the program's, which ours must not replace.
static WITH_WORKSPACE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

struct Api {
    get_stream: Getter<CUstream>,
    set_stream: unsafe extern "C" fn(Handle, CUstream) -> Status,
    set_workspace: unsafe extern "C" fn(Handle, u64, usize) -> Status,
    /// The pointer mode comes first.
    settings: [Getter<i32>; 4],
}

static API: LazyLock<Option<Api>> = LazyLock::new(|| {
    // SAFETY: the types are those of `cublas_api.h`.
    unsafe {
        Some(Api {
            get_stream: find("cublasGetStream_v2\0")?,
            set_stream: find("cublasSetStream_v2\0")?,
            set_workspace: find("cublasSetWorkspace_v2\0")?,
            settings: [
                find("cublasGetPointerMode_v2\0")?,
                find("cublasGetMathMode\0")?,
                find("cublasGetAtomicsMode\0")?,
                find("cublasGetSmCountTarget\0")?,
            ],
        })
    }
});

/// # Safety
/// The handle is alive.
unsafe fn stream_of(handle: Handle) -> CUstream {
    let mut stream = std::ptr::null_mut();
    // SAFETY: by the caller's promise, and the output is valid.
    let ask = |api: &Api| unsafe { (api.get_stream)(handle, &mut stream) };
    API.as_ref().map(ask);
    stream
}

fn in_order(name: &'static str, stream: CUstream, real: impl FnOnce() -> Status) -> Status {
    held(hold_stream(name, stream), name, REFUSED, real)
}

/// The size of a product's two factors, by its `cublasComputeType_t` and its result's
/// `cudaDataType`; `None` for complex numbers and for what is not known here.
fn factor_size(compute_type: i32, result_type: i32) -> Option<usize> {
    // f32, f64, f16, i8, i32 and bf16.
    [0, 1, 2, 3, 10, 14].contains(&result_type).then_some(())?;
    match compute_type {
        64 | 65 => Some(2),
        68 | 69 | 72..=75 | 77 => Some(4),
        70 | 71 => Some(8),
        _ => None,
    }
}

/// Adds the handle's settings and the two factors, of `size` bytes each, to a product's key.
///
/// # Safety
/// The handle and the factors are the product's.
unsafe fn complete(
    mut key: ProductKey,
    handle: Handle,
    factors: [Pointer; 2],
    size: Option<usize>,
) -> Option<ProductKey> {
    let mut settings = [0; 4];
    for (get, setting) in API.as_ref()?.settings.iter().zip(&mut settings) {
        // SAFETY: by the caller's promise, and the output is valid.
        (unsafe { get(handle, setting) } == SUCCESS).then_some(())?;
    }
    key.extend(settings.map(|it| it as u64));
    for factor in factors {
        let mut bytes = factor.addr().to_ne_bytes();
        if settings[0] == 0 && !factor.is_null() {
            bytes = [0; 8];
            // SAFETY: in this pointer mode the factors are in host memory.
            unsafe { bytes.as_mut_ptr().copy_from(factor.cast(), size?) };
        }
        key.push(u64::from_ne_bytes(bytes));
    }
    Some(key)
}

/// # Safety
/// The handle is alive, and `real` makes the call that `key` describes.
unsafe fn product(
    name: &'static str,
    handle: Handle,
    key: impl FnOnce() -> Option<ProductKey>,
    real: impl Fn() -> Status,
) -> Status {
    // SAFETY: by the caller's promise.
    let stream = unsafe { stream_of(handle) };
    let deferred = defer(stream, |session| {
        if lock(&WITH_WORKSPACE).contains(&handle.addr()) {
            return Some(real());
        }
        let api = API.as_ref()?;
        // SAFETY: the session keeps its workspace for the kernels that use it. Setting the stream
        // restores the handle's own.
        session.product(key()?, |workspace, bytes| unsafe {
            (api.set_workspace)(handle, workspace, bytes);
            let status = real();
            (api.set_stream)(handle, stream);
            status
        })
    });
    deferred.unwrap_or_else(|| in_order(name, stream, real))
}

/// Hooks for products. The arguments of each are split at its two factors.
macro_rules! products {
    ($(fn $name:ident($($a:ident: $A:ty),+; $($b:ident: $B:ty),+; $($c:ident: $C:ty),+) $size:expr;)+) => {
        hooks! {
            real, NAME;
            $(fn $name(handle: Handle, $($a: $A,)+ alpha: Pointer, $($b: $B,)+ beta: Pointer, $($c: $C,)+) {
                let words = [NAME.as_ptr() as u64, handle as u64, $($a as u64,)+ $($b as u64,)+ $($c as u64,)+];
                product(NAME, handle, || complete(words[..].into(), handle, [alpha, beta], $size), real)
            })+
        }
    };
}

products! {
    fn cublasGemmEx(
        a_op: i32, b_op: i32, m: i32, n: i32, k: i32;
        a: Pointer, a_type: i32, lda: i32, b: Pointer, b_type: i32, ldb: i32;
        c: Pointer, c_type: i32, ldc: i32, compute: i32, algorithm: i32
    ) factor_size(compute, c_type);
    fn cublasGemmStridedBatchedEx(
        a_op: i32, b_op: i32, m: i32, n: i32, k: i32;
        a: Pointer, a_type: i32, lda: i32, a_stride: i64, b: Pointer, b_type: i32, ldb: i32, b_stride: i64;
        c: Pointer, c_type: i32, ldc: i32, c_stride: i64, batch: i32, compute: i32, algorithm: i32
    ) factor_size(compute, c_type);
}

macro_rules! typed_products {
    ($size:literal: $gemm:ident, $batched:ident, $gemv:ident) => {
        products! {
            fn $gemm(a_op: i32, b_op: i32, m: i32, n: i32, k: i32;
                a: Pointer, lda: i32, b: Pointer, ldb: i32; c: Pointer, ldc: i32) Some($size);
            fn $batched(a_op: i32, b_op: i32, m: i32, n: i32, k: i32;
                a: Pointer, lda: i32, a_stride: i64, b: Pointer, ldb: i32, b_stride: i64;
                c: Pointer, ldc: i32, c_stride: i64, batch: i32) Some($size);
            fn $gemv(a_op: i32, m: i32, n: i32;
                a: Pointer, lda: i32, x: Pointer, x_step: i32; y: Pointer, y_step: i32) Some($size);
        }
    };
}

typed_products!(4: cublasSgemm_v2, cublasSgemmStridedBatched, cublasSgemv_v2);
typed_products!(8: cublasDgemm_v2, cublasDgemmStridedBatched, cublasDgemv_v2);

hooks! {
    real, NAME;

    // These wait for their results.
    fn cublasSasum_v2(handle: Handle, n: i32, x: Pointer, step: i32, sum: Pointer) { in_order(NAME, stream_of(handle), real) }
    fn cublasDasum_v2(handle: Handle, n: i32, x: Pointer, step: i32, sum: Pointer) { in_order(NAME, stream_of(handle), real) }

    fn cublasSetWorkspace_v2(handle: Handle, workspace: Pointer, bytes: usize) {
        lock(&WITH_WORKSPACE).insert(handle.addr());
        real()
    }

    fn cublasDestroy_v2(handle: Handle) {
        lock(&WITH_WORKSPACE).remove(&handle.addr());
        destroying(NAME, real)
    }
}
