//! Operations on whole slices. Their scalars stay on the device, so they work under `on_device!`.

use super::real::sealed::{Real as _, Scalar};
use super::real::wide;
use super::{Cublas, Outcome, Real, check, invalid, ready};
use crate::{Error, Operation, Pointer, Slice, checked};
use cudarc::cublas::sys::cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE as ON_DEVICE;
use cudarc::cublas::sys::{cublasAxpyEx, cublasDotEx, cublasNrm2Ex, cublasScalEx};
use cudarc::driver::{CudaStream, result::memset_d8_async};
use std::ffi::c_void;

impl Cublas {
    /// Sets the one element of `result` to the sum of `x[i] * y[i]`.
    #[track_caller]
    pub fn dot<'a, T: Real>(
        &'a self,
        x: &'a Slice<T>,
        y: &'a Slice<T>,
        result: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        // SAFETY: both functions read `x` and `y`, of one length, and write `result[0]`.
        checked("dot", move || unsafe {
            check_lengths([x.len(), y.len()], ("result", result.len()))?;
            let call = self.0.call((x, y, result), |handle, (x, y, to), stream| {
                if x.is_empty() {
                    return clear(to, stream);
                }
                let [of, sums] = [T::DATA_TYPE, T::Scalar::DATA_TYPE];
                let blas = ready(handle, stream, ON_DEVICE)?;
                let n = x.len() as i32;
                let [x, y, to] = [x, y, to].map(untyped);
                check(cublasDotEx(blas, n, x, of, 1, y, of, 1, to, of, sums))
            });
            Ok(call.stateless().named("dot").twin(|_, (x, y, to)| {
                let terms = x.as_slice().iter().zip(y.as_slice());
                let sum = terms.fold(0.0, |sum, (x, y)| sum + (wide(x) * wide(y)).into());
                to.as_mut_slice()[0] = T::narrow(Scalar::nearest(sum));
            }))
        })
    }

    /// Sets the one element of `result` to the Euclidean norm of `x`.
    #[track_caller]
    pub fn nrm2<'a, T: Real>(
        &'a self,
        x: &'a Slice<T>,
        result: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        // SAFETY: both functions read `x` and write `result[0]`.
        checked("nrm2", move || unsafe {
            check_lengths([x.len(); 2], ("result", result.len()))?;
            let call = self.0.call((x, result), |handle, (x, to), stream| {
                if x.is_empty() {
                    return clear(to, stream);
                }
                let [of, sums] = [T::DATA_TYPE, T::Scalar::DATA_TYPE];
                let blas = ready(handle, stream, ON_DEVICE)?;
                let n = x.len() as i32;
                let [x, to] = [x, to].map(untyped);
                check(cublasNrm2Ex(blas, n, x, of, 1, to, of, sums))
            });
            Ok(call.stateless().named("nrm2").twin(|_, (x, to)| {
                let terms = x.as_slice().iter().map(|x| wide(x).into());
                to.as_mut_slice()[0] = T::narrow(Scalar::nearest(terms.fold(0.0, f64::hypot)));
            }))
        })
    }

    /// `y += alpha[0] * x`.
    #[track_caller]
    pub fn axpy<'a, T: Real>(
        &'a self,
        alpha: &'a Slice<T::Scalar>,
        x: &'a Slice<T>,
        y: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        // SAFETY: both functions read `alpha[0]` and `x`, and write `y`, which is as long.
        checked("axpy", move || unsafe {
            check_lengths([x.len(), y.len()], ("alpha", alpha.len()))?;
            if x.is_empty() {
                return Ok(None);
            }
            let call = self.0.call((alpha, x, y), |handle, (alpha, x, y), stream| {
                let [of, sums] = [T::DATA_TYPE, T::Scalar::DATA_TYPE];
                let blas = ready(handle, stream, ON_DEVICE)?;
                let n = x.len() as i32;
                let [alpha, x, y] = [untyped(alpha), untyped(x), untyped(y)];
                check(cublasAxpyEx(blas, n, alpha, sums, x, of, 1, y, of, 1, sums))
            });
            let call = call.twin(|_, (alpha, x, y)| {
                for (y, x) in y.as_mut_slice().iter_mut().zip(x.as_slice()) {
                    *y = T::narrow(alpha.as_slice()[0] * wide(x) + wide(y));
                }
            });
            Ok(Some(call.stateless().named("axpy")))
        })
    }

    /// `x *= alpha[0]`.
    #[track_caller]
    pub fn scal<'a, T: Real>(
        &'a self,
        alpha: &'a Slice<T::Scalar>,
        x: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        // SAFETY: both functions read `alpha[0]` and write `x`.
        checked("scal", move || unsafe {
            check_lengths([x.len(); 2], ("alpha", alpha.len()))?;
            if x.is_empty() {
                return Ok(None);
            }
            let call = self.0.call((alpha, x), |handle, (alpha, x), stream| {
                let [of, sums] = [T::DATA_TYPE, T::Scalar::DATA_TYPE];
                let blas = ready(handle, stream, ON_DEVICE)?;
                let n = x.len() as i32;
                let [alpha, x] = [untyped(alpha), untyped(x)];
                check(cublasScalEx(blas, n, alpha, sums, x, of, 1, sums))
            });
            let call = call.twin(|_, (alpha, x)| {
                for x in x.as_mut_slice() {
                    *x = T::narrow(alpha.as_slice()[0] * wide(x));
                }
            });
            Ok(Some(call.stateless().named("scal")))
        })
    }
}

fn untyped<T>(pointer: Pointer<T>) -> *mut c_void {
    pointer.as_ptr().cast()
}

fn check_lengths([x, y]: [usize; 2], (name, scalar): (&str, usize)) -> Result<(), Error> {
    Err(invalid(if x != y {
        format!("`x` has {x} elements and `y` has {y}; slice them to one length")
    } else if i32::try_from(x).is_err() {
        format!("cuBLAS takes fewer than 2^31 elements, not {x}; split the slice")
    } else if scalar != 1 {
        format!("`{name}` is one element, but its slice has {scalar}; pass `{name}[i..=i]`")
    } else {
        return Ok(());
    }))
}

/// Writes a sum of nothing. cuBLAS may write that 0 at once, instead of in the stream's order.
///
/// # Safety
/// `result` has one element, which the call may write.
unsafe fn clear<T>(result: Pointer<T>, stream: &CudaStream) -> Outcome {
    let address = result.as_ptr() as u64;
    // SAFETY: by the caller's promise.
    Ok(unsafe { memset_d8_async(address, 0, size_of::<T>(), stream.cu_stream()) }?)
}
