//! What NCCL can reduce, and how. The numbers are those of `nccl.h`.

use crate::{Plain, bf16, f16};
use std::ffi::c_int;

/// The element types that NCCL can reduce.
pub trait Element: Plain + sealed::Element {}

mod sealed {
    pub trait Element {
        const DATA_TYPE: std::ffi::c_int;
    }
}

macro_rules! elements {
    ($($name:ident = $code:literal),+) => {$(
        impl Element for $name {}

        impl sealed::Element for $name {
            const DATA_TYPE: c_int = $code;
        }
    )+};
}
elements!(i8 = 0, u8 = 1, i32 = 2, u32 = 3, i64 = 4, u64 = 5);
elements!(f16 = 6, f32 = 7, f64 = 8, bf16 = 9);

/// How a reduction combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum = 0,
    /// Their product.
    Product = 1,
    /// The largest.
    Max = 2,
    /// The smallest.
    Min = 3,
    /// Their mean.
    Average = 4,
}
