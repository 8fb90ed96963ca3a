//! Operations on whole slices. Their scalars stay on the device, so they work under `on_device!`.

use super::real::sealed::{Real as _, Scalar};
use super::{Cublas, Handle, Outcome, Real, check, invalid, ready};
use crate::{Error, Operation, Pointer, Slice, checked};
use cudarc::cublas::sys;
use cudarc::cublas::sys::cublasPointerMode_t::CUBLAS_POINTER_MODE_DEVICE;
use cudarc::driver::CudaStream;

impl Cublas {
    /// Sets the one element of `result` to the sum of `x[i] * y[i]`.
    #[track_caller]
    pub fn dot<'a, T: Real>(
        &'a self,
        x: &'a Slice<T>,
        y: &'a Slice<T>,
        result: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        checked("dot", move || {
            check_lengths([x.len(), y.len()], ("result", result.len()))?;
            // SAFETY: both functions read `x` and `y`, of one length, and write `result[0]`.
            let call = unsafe {
                let call = self.0.call((x, y, result), |handle, (x, y, to), stream| {
                    reduce(handle, stream, x, to, |raw, n, [of, sums]| {
                        let (x, y, to) = (x.as_ptr(), y.as_ptr(), to.as_ptr().cast());
                        sys::cublasDotEx(raw, n, x.cast(), of, 1, y.cast(), of, 1, to, of, sums)
                    })
                });
                call.twin(|_, (x, y, to)| {
                    let terms = x.as_slice().iter().zip(y.as_slice());
                    let sum = terms.fold(0.0, |sum, (x, y)| sum + (wide(x) * wide(y)).into());
                    to.as_mut_slice()[0] = T::narrow(Scalar::nearest(sum));
                })
            };
            Ok(call.named("dot"))
        })
    }

    /// Sets the one element of `result` to the Euclidean norm of `x`.
    #[track_caller]
    pub fn nrm2<'a, T: Real>(
        &'a self,
        x: &'a Slice<T>,
        result: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        checked("nrm2", move || {
            check_lengths([x.len(); 2], ("result", result.len()))?;
            // SAFETY: both functions read `x` and write `result[0]`.
            let call = unsafe {
                let call = self.0.call((x, result), |handle, (x, to), stream| {
                    reduce(handle, stream, x, to, |raw, n, [of, sums]| {
                        let (x, to) = (x.as_ptr().cast(), to.as_ptr().cast());
                        sys::cublasNrm2Ex(raw, n, x, of, 1, to, of, sums)
                    })
                });
                call.twin(|_, (x, to)| {
                    let norm = x
                        .as_slice()
                        .iter()
                        .map(|x| wide(x).into())
                        .fold(0.0, f64::hypot);
                    to.as_mut_slice()[0] = T::narrow(Scalar::nearest(norm));
                })
            };
            Ok(call.named("nrm2"))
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
        checked("axpy", move || {
            check_lengths([x.len(), y.len()], ("alpha", alpha.len()))?;
            if x.is_empty() {
                return Ok(None);
            }
            // SAFETY: both functions read `alpha[0]` and `x`, and write `y`, which is as long.
            let call = unsafe {
                let call = self.0.call((alpha, x, y), |handle, (alpha, x, y), stream| {
                    on_device::<T>(handle, stream, x.len(), |raw, n, [of, sums]| {
                        let (alpha, x, y) = (alpha.as_ptr().cast(), x.as_ptr(), y.as_ptr());
                        sys::cublasAxpyEx(
                            raw,
                            n,
                            alpha,
                            sums,
                            x.cast(),
                            of,
                            1,
                            y.cast(),
                            of,
                            1,
                            sums,
                        )
                    })
                });
                call.twin(|_, (alpha, x, y)| {
                    for (y, x) in y.as_mut_slice().iter_mut().zip(x.as_slice()) {
                        *y = T::narrow(alpha.as_slice()[0] * wide(x) + wide(y));
                    }
                })
            };
            Ok(Some(call.named("axpy")))
        })
    }

    /// `x *= alpha[0]`.
    #[track_caller]
    pub fn scal<'a, T: Real>(
        &'a self,
        alpha: &'a Slice<T::Scalar>,
        x: &'a mut Slice<T>,
    ) -> impl Operation + 'a {
        checked("scal", move || {
            check_lengths([x.len(); 2], ("alpha", alpha.len()))?;
            if x.is_empty() {
                return Ok(None);
            }
            // SAFETY: both functions read `alpha[0]` and write `x`.
            let call = unsafe {
                let call = self.0.call((alpha, x), |handle, (alpha, x), stream| {
                    on_device::<T>(handle, stream, x.len(), |raw, n, [of, sums]| {
                        let (alpha, x) = (alpha.as_ptr().cast(), x.as_ptr().cast());
                        sys::cublasScalEx(raw, n, alpha, sums, x, of, 1, sums)
                    })
                });
                call.twin(|_, (alpha, x)| {
                    for x in x.as_mut_slice() {
                        *x = T::narrow(alpha.as_slice()[0] * wide(x));
                    }
                })
            };
            Ok(Some(call.named("scal")))
        })
    }
}

fn wide<T: Real>(value: &T) -> T::Scalar {
    T::Scalar::from(*value)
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

/// Gives `call` the handle, the length, and the types of `T` and of its scalars.
fn on_device<T: Real>(
    handle: &mut Option<Handle>,
    stream: &CudaStream,
    len: usize,
    call: impl FnOnce(sys::cublasHandle_t, i32, [sys::cudaDataType; 2]) -> sys::cublasStatus_t,
) -> Outcome {
    let raw = ready(handle, stream, CUBLAS_POINTER_MODE_DEVICE)?;
    let types = [T::DATA_TYPE, T::Scalar::DATA_TYPE];
    Ok(check(call(raw, len as i32, types))?)
}

/// As [`on_device`]. A sum of nothing is 0, which cuBLAS may write at once instead of in its turn.
///
/// # Safety
/// `result` has one element, which the call may write.
unsafe fn reduce<T: Real>(
    handle: &mut Option<Handle>,
    stream: &CudaStream,
    x: Pointer<T>,
    result: Pointer<T>,
    call: impl FnOnce(sys::cublasHandle_t, i32, [sys::cudaDataType; 2]) -> sys::cublasStatus_t,
) -> Outcome {
    if !x.is_empty() {
        return on_device::<T>(handle, stream, x.len(), call);
    }
    let (to, stream) = (result.as_ptr() as u64, stream.cu_stream());
    // SAFETY: by the caller's promise.
    Ok(unsafe { cudarc::driver::result::memset_d8_async(to, 0, size_of::<T>(), stream) }?)
}
