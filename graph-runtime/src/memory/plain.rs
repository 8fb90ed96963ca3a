//! The types that can cross to the device, and their description for checks against C++.

#![allow(unsafe_code, reason = "being plain data is a promise")]

use graph_compile::Type;
use half::{bf16, f16};

/// Plain data: what buffers hold and kernels take by value.
///
/// Integers, floats, [`f16`](struct@f16), [`bf16`] and arrays of plain data are plain. Derive it
/// for a `#[repr(C)]` struct; its size, field names, offsets and types are then checked against
/// the C++ struct when a kernel that takes it is compiled.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[derive(Clone, Copy, Debug, PartialEq, Plain)]
/// #[repr(C)]
/// struct Particle {
///     position: [f32; 3],
///     mass: f64,
/// }
///
/// let particles = Device::host().zeros::<Particle>(4)?;
/// assert_eq!(particles.to_vec()?[3].mass, 0.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Safety
/// Every bit pattern is a valid value, and the type holds no pointer to host memory. Implement it
/// only through the derive; its items are not public API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data, so it cannot go to the device",
    note = "use a number or an array, or put `#[derive(Clone, Copy, Plain)]` and \
        `#[repr(C)]` on a struct of them; a `u8` stands for a `bool`"
)]
pub unsafe trait Plain: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const TYPE: Type;

    /// Writes the value's bytes to the start of `bytes`, leaving padding as it is.
    #[doc(hidden)]
    fn write_bytes(&self, bytes: &mut [u8]);
}

/// What a kernel takes by value: plain data, and `bool`, which only the host may produce.
///
/// # Safety
/// `TYPE` has the size of `Self`, and `write` writes a valid value.
pub unsafe trait Value: Copy {
    /// The layout to check against C++.
    const TYPE: Type;

    /// As [`Plain::write_bytes`].
    fn write(&self, bytes: &mut [u8]);
}

// SAFETY: by the contract of `Plain`.
#[diagnostic::do_not_recommend]
unsafe impl<T: Plain> Value for T {
    const TYPE: Type = T::TYPE;

    #[inline(always)]
    fn write(&self, bytes: &mut [u8]) {
        self.write_bytes(bytes);
    }
}

// SAFETY: a `bool` is one byte, 0 or 1.
#[diagnostic::do_not_recommend]
unsafe impl Value for bool {
    const TYPE: Type = Type::Scalar {
        name: "bool",
        class: 'b',
        size: 1,
    };

    fn write(&self, bytes: &mut [u8]) {
        bytes[0] = u8::from(*self);
    }
}

macro_rules! scalars {
    ($($class:literal: $($name:ident)+;)+) => {$($(
        // SAFETY: every bit pattern is a valid number.
        unsafe impl Plain for $name {
            const TYPE: Type =
                Type::Scalar { name: stringify!($name), class: $class, size: size_of::<Self>() };

            #[inline(always)]
            fn write_bytes(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
            }
        }
    )+)+};
}

scalars! {
    'i': i8 i16 i32 i64 isize;
    'u': u8 u16 u32 u64 usize;
    'f': f32 f64;
    'h': f16;
    'g': bf16;
}

// SAFETY: an array adds no bytes and no invariant to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {
    const TYPE: Type = Type::Array {
        element: &T::TYPE,
        len: N,
    };

    #[inline]
    fn write_bytes(&self, bytes: &mut [u8]) {
        for (index, element) in self.iter().enumerate() {
            element.write_bytes(&mut bytes[index * size_of::<T>()..]);
        }
    }
}

// SAFETY: it is `#[repr(C)]`, with two fields of one type and no invariant.
#[cfg(feature = "num-complex")]
unsafe impl<T: Plain> Plain for num_complex::Complex<T> {
    // C++ has several complex types, whose fields have other names or are private.
    const TYPE: Type = <[T; 2] as Plain>::TYPE;

    #[inline]
    fn write_bytes(&self, bytes: &mut [u8]) {
        [self.re, self.im].write_bytes(bytes);
    }
}

#[cfg(feature = "float8")]
macro_rules! small_floats {
    ($($class:literal: $name:ident),+) => {$(
        // SAFETY: it is a transparent `u8`, and every bit pattern is a valid number.
        #[diagnostic::do_not_recommend]
        unsafe impl Plain for float8::$name {
            const TYPE: Type = Type::Scalar { name: stringify!($name), class: $class, size: 1 };

            #[inline(always)]
            fn write_bytes(&self, bytes: &mut [u8]) {
                bytes[0] = self.to_bits();
            }
        }
    )+};
}

#[cfg(feature = "float8")]
small_floats!('4': F8E4M3, '5': F8E5M2);
