//! The owners of memory: [`Buffer`] and [`Pinned`].

#![allow(unsafe_code, reason = "it owns raw memory")]

use super::{OnDevice, OnHost, Plain, Region, Registration, Slice, Storage};
use crate::context::Place;
use crate::error::Result;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

macro_rules! owner {
    ($(#[$docs:meta])* $name:ident, $memory:ident, $noun:literal) => {
        $(#[$docs])*
        pub struct $name<T> {
            region: Region,
            #[allow(dead_code, reason = "pinned memory only holds it")]
            pub(crate) registration: Registration,
            element: PhantomData<T>,
        }

        impl<T: Plain> $name<T> {
            pub(crate) fn zeros(place: Place, len: usize) -> Result<Self> {
                let pinned = <$memory as super::slice::sealed::Memory>::ON_HOST;
                let storage = Storage::zeros(place, std::alloc::Layout::new::<T>(), len, pinned)?;
                let address = storage.address();
                let registration = Registration::new(place, storage, $noun)?;
                if pinned {
                    registration.make_portable();
                }
                // SAFETY: the storage was just allocated for `len` elements of this kind.
                Ok(unsafe { Self::from_parts(registration, address, len) })
            }

            /// # Safety
            /// The registered allocation is of this type's kind, and holds `len` initialized
            /// elements at `address`. `len` has passed `Storage::check_len`.
            pub(crate) unsafe fn from_parts(
                registration: Registration,
                address: u64,
                len: usize,
            ) -> Self {
                let region = Region::new::<T>(address, len, registration.slot());
                Self { region, registration, element: PhantomData }
            }
        }

        impl<T: Plain> Deref for $name<T> {
            type Target = Slice<T, $memory>;

            #[inline(always)]
            fn deref(&self) -> &Self::Target {
                // SAFETY: the registration keeps the slot, by the contract of `from_parts`.
                unsafe { self.region.as_slice() }
            }
        }

        impl<T: Plain> DerefMut for $name<T> {
            #[inline(always)]
            fn deref_mut(&mut self) -> &mut Self::Target {
                // SAFETY: as in `deref`. Only a symbol can have a second owner; the host never
                // holds a reference into one, and claims and the race check keep its users apart.
                unsafe { self.region.as_slice_mut() }
            }
        }

        impl<T: Plain> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

owner! {
    /// Owned device memory, like a `Vec` of fixed length. It derefs to a [`Slice`].
    ///
    /// Dropping it does not block: the memory is freed after the launches that use it.
    ///
    /// ```
    /// # use graph_runtime::prelude::*;
    /// let mut x: Buffer<f32> = Device::host().zeros(4)?;
    /// x[..2].copy_from_slice(&[1.0, 2.0])?;
    /// assert_eq!(x.to_vec()?, [1.0, 2.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    Buffer, OnDevice, "buffer"
}

owner! {
    /// Owned page-locked host memory, for asynchronous copies. It derefs to a [`Slice`].
    ///
    /// Any GPU may use it, whichever allocated it. Dropping it waits for the launches that use it,
    /// and CUDA may wait for all other work too.
    ///
    /// ```
    /// # use graph_runtime::prelude::*;
    /// let device = Device::host();
    /// let (x, mut out) = (device.upload(&[7u32, 8])?, device.pinned(2)?);
    /// Graph::new(&device).launch(copy(&mut out, &x))?;
    /// assert_eq!(out.read()?, [7, 8]); // waits for the copy
    /// # Ok::<(), Error>(())
    /// ```
    Pinned, OnHost, "pinned buffer"
}
