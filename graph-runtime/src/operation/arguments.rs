//! Argument lists for code that `#[cuda_kernels]` has not declared.

#![allow(unsafe_code, reason = "a twin reads through its pointers")]

use super::{for_borrows, for_tuples};
use crate::memory::{Buffer, Mode, Plain, Region, Scratch, Slice};
use crate::plan::{Access, SliceArgument, take};
use crate::record::Writer;
use std::marker::PhantomData;
use std::mem::offset_of;

/// Arguments that state their accesses and can be compared from launch to launch: plain data,
/// `&x` to read device memory, `&mut x` to write it, and tuples, `Vec`s and `Option`s
/// of those. A kernel gets a null pointer for `None`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a library call or a `CudaFunction`",
    note = "pass plain data by value and device memory by `&` or `&mut`, alone or in a tuple, `Vec` or `Option`"
)]
pub trait Arguments {
    /// What a library function receives: the same values, with a [`Pointer`] for each slice.
    type Raw;

    /// Slices pass their length too if `with_lengths`; `size` is told each parameter's size.
    #[doc(hidden)]
    fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize));

    /// Reads what `write` wrote with lengths.
    #[doc(hidden)]
    fn read(words: &mut &[u64]) -> Self::Raw;
}

/// A slice as a library function sees it. On a host device it points at host memory.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<T> {
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Pointer<T> {
    pub(super) fn new(address: u64, len: usize) -> Self {
        Self {
            address,
            len,
            element: PhantomData,
        }
    }

    /// The address of the first element. Write through it only if the slice was passed as `&mut`.
    pub fn as_ptr(&self) -> *mut T {
        self.address as *mut T
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, for a twin.
    ///
    /// # Safety
    /// The caller is the twin that was given this pointer, and the slice ends before it returns.
    pub unsafe fn as_slice<'a>(&self) -> &'a [T] {
        // SAFETY: on a host device this is host memory, and it is the node's turn.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    /// The elements, for a twin to write.
    ///
    /// # Safety
    /// As for [`as_slice`](Self::as_slice). The slice was passed as `&mut`, and this is the only
    /// reference made to it.
    pub unsafe fn as_mut_slice<'a>(&self) -> &'a mut [T] {
        // SAFETY: as above, and by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain> Arguments for T {
    type Raw = T;

    #[inline(always)]
    fn write(self, writer: &mut Writer, _: bool, size: &mut impl FnMut(usize)) {
        size(size_of::<T>());
        writer.value(&self);
    }

    fn read(words: &mut &[u64]) -> T {
        take(words)
    }
}

macro_rules! borrows {
    ($mode:ident: $($borrow:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Plain> Arguments for $borrow {
            type Raw = Pointer<T>;

            #[inline(always)]
            fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize)) {
                size(size_of::<u64>());
                let Region { address, len, slot } = self.region();
                let offset = if with_lengths { offset_of!(SliceArgument, address) } else { 0 };
                writer.pointer::<T>(self.region(), Mode::$mode, offset);
                if with_lengths {
                    let allocation = slot.index() as u64;
                    writer.value_with_allocations(&SliceArgument { allocation, address, len });
                } else {
                    writer.value(&address);
                }
            }

            fn read(words: &mut &[u64]) -> Pointer<T> {
                let SliceArgument { address, len, .. } = take(words);
                Pointer::new(address, len)
            }
        }
    )+};
}
for_borrows!(borrows, Buffer<T>, Slice<T>);
borrows!(Read: &Scratch<'_, T>, &&Scratch<'_, T>, &&mut Scratch<'_, T>);
borrows!(Write: &mut Scratch<'_, T>, &mut &mut Scratch<'_, T>);

impl<A: Arguments> Arguments for Vec<A> {
    type Raw = Vec<A::Raw>;

    fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize)) {
        if with_lengths {
            writer.value(&self.len());
        }
        for item in self {
            item.write(writer, with_lengths, size);
        }
    }

    fn read(words: &mut &[u64]) -> Self::Raw {
        (0..take::<usize>(words)).map(|_| A::read(words)).collect()
    }
}

impl<A: Arguments> Arguments for Option<A> {
    type Raw = Option<A::Raw>;

    fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize)) {
        if with_lengths {
            writer.value(&u64::from(self.is_some()));
        }
        match self {
            Some(argument) => argument.write(writer, with_lengths, size),
            None if with_lengths => {}
            None => {
                writer.accesses([Access::ABSENT]);
                0u64.write(writer, with_lengths, size);
            }
        }
    }

    fn read(words: &mut &[u64]) -> Self::Raw {
        (take::<u64>(words) != 0).then(|| A::read(words))
    }
}

macro_rules! tuple {
    ($($name:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any arity")]
        impl<$($name: Arguments),*> Arguments for ($($name,)*) {
            type Raw = ($($name::Raw,)*);

            #[inline(always)]
            fn write(self, writer: &mut Writer, with_lengths: bool, size: &mut impl FnMut(usize)) {
                let ($($name,)*) = self;
                $($name.write(writer, with_lengths, size);)*
            }

            fn read(words: &mut &[u64]) -> Self::Raw {
                ($($name::read(words),)*)
            }
        }
    };
}
for_tuples!(tuple);
