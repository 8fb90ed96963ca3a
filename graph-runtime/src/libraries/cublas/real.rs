//! The element types that cuBLAS computes with.

use crate::{Plain, bf16, f16};
use cudarc::cublas::sys::{cublasComputeType_t, cudaDataType};
use std::ops::{Add, Mul};

/// The element types of [`Cublas`](super::Cublas): `f64`, `f32`, [`f16`](struct@f16) and [`bf16`].
pub trait Real: Plain + sealed::Real {
    /// The type of sums and of factors on the device: `f64` for `f64`, and otherwise `f32`.
    type Scalar: Real + From<Self> + Into<f64> + sealed::Scalar;

    #[doc(hidden)]
    fn narrow(value: Self::Scalar) -> Self;
}

pub(super) fn wide<T: Real>(value: &T) -> T::Scalar {
    T::Scalar::from(*value)
}

pub(super) mod sealed {
    use super::{Add, Mul, cublasComputeType_t, cudaDataType};

    pub trait Real {
        const DATA_TYPE: cudaDataType;
    }

    pub trait Scalar: Add<Output = Self> + Mul<Output = Self> + PartialEq + Default {
        const COMPUTE_TYPE: cublasComputeType_t;
        fn nearest(value: f64) -> Self;
    }
}

macro_rules! reals {
    ($($name:ident: $code:ident, $scalar:ident, $narrow:path;)+) => {$(
        impl sealed::Real for $name {
            const DATA_TYPE: cudaDataType = cudaDataType::$code;
        }

        impl Real for $name {
            type Scalar = $scalar;

            fn narrow(value: $scalar) -> Self {
                $narrow(value)
            }
        }
    )+};
}
reals! {
    f16: CUDA_R_16F, f32, f16::from_f32;
    bf16: CUDA_R_16BF, f32, bf16::from_f32;
    f32: CUDA_R_32F, f32, f32::from;
    f64: CUDA_R_64F, f64, f64::from;
}

impl sealed::Scalar for f32 {
    const COMPUTE_TYPE: cublasComputeType_t = cublasComputeType_t::CUBLAS_COMPUTE_32F;

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl sealed::Scalar for f64 {
    const COMPUTE_TYPE: cublasComputeType_t = cublasComputeType_t::CUBLAS_COMPUTE_64F;

    fn nearest(value: f64) -> Self {
        value
    }
}
