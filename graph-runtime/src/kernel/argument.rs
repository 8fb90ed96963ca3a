//! What a kernel takes by value, which may hold slices: how C++ lays it out, how it is written into
//! a node, and how a twin gets it back.

#![allow(
    unsafe_code,
    reason = "it gives twins references to the memory of slices"
)]

use super::TwinArguments;
use crate::memory::{Memory, Mode, Plain, Slice, Value};
use crate::plan::{Access, bytes_of_mut};
use graph_compile::Type;
use smallvec::SmallVec;

/// A parameter that is passed by value, or a field of one.
///
/// # Safety
/// `pack` writes a value of `TYPE`, and hands over each slice that it holds once. `unpack` takes
/// them in the same order.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}` by value",
    note = "use a number, `bool`, a `#[repr(C)]` struct with `#[derive(Clone, Copy, Plain)]`, or a \
        struct of those and of `&Slice<T>` with `#[derive(KernelStruct)]`"
)]
#[doc(hidden)]
pub unsafe trait Argument {
    /// The layout to check against C++.
    const TYPE: Type;
    /// Its alignment in C++.
    const ALIGN: usize;
    /// For a struct: each field's size and alignment in C++.
    const FIELDS: &'static [(usize, usize)] = &[];
    /// What a twin gets.
    type Twin;

    /// Writes the value at byte `at` of the node.
    fn pack(&self, packer: &mut Packer<'_>, at: usize);

    /// # Safety
    /// `bytes` and the next accesses of `arguments` are what `pack` wrote.
    unsafe fn unpack(bytes: &[u8], arguments: &mut TwinArguments<'_>) -> Self::Twin;
}

/// What a twin gets for a `T`.
pub type Twin<T> = <T as Argument>::Twin;

/// A field's size and alignment in C++.
pub const fn field_layout<T: Argument>() -> (usize, usize) {
    (T::TYPE.size(), T::ALIGN)
}

/// An array of slices, whose addresses have yet to be put in device memory.
#[derive(Default)]
pub(crate) struct Table {
    /// The node's word that is to hold the table's address.
    pub word: usize,
    /// The node's access that is to cover the table.
    pub access: usize,
    pub rows: SmallVec<[Access; 16]>,
}

/// The part of a node that is still to be filled.
pub struct Packer<'a> {
    pub(crate) words: &'a mut [u64],
    pub(crate) accesses: &'a mut [Access],
    pub(crate) accesses_used: &'a mut usize,
    pub(crate) tables: &'a mut [Table],
    pub(crate) tables_used: &'a mut usize,
}

impl Packer<'_> {
    #[inline(always)]
    pub(crate) fn slice(&mut self, access: Access, at: usize) {
        self.words[at / 8] = access.address;
        self.accesses[*self.accesses_used] = access.with_word(at / 8);
        *self.accesses_used += 1;
    }

    fn table(&mut self, rows: impl Iterator<Item = Access>, at: usize) {
        self.tables[*self.tables_used] = Table {
            word: at / 8,
            access: *self.accesses_used,
            rows: rows.collect(),
        };
        *self.tables_used += 1;
        self.slice(Access::ABSENT, at);
    }
}

// SAFETY: by the contract of `Value`.
#[diagnostic::do_not_recommend]
unsafe impl<T: Value> Argument for T {
    const TYPE: Type = T::TYPE;
    const ALIGN: usize = align_of::<T>();
    type Twin = T;

    #[inline(always)]
    fn pack(&self, packer: &mut Packer<'_>, at: usize) {
        self.write(&mut bytes_of_mut(packer.words)[at..]);
    }

    unsafe fn unpack(bytes: &[u8], _: &mut TwinArguments<'_>) -> T {
        let value = bytes[..size_of::<T>()].as_ptr().cast::<T>();
        // SAFETY: by the caller's promise.
        unsafe { value.read_unaligned() }
    }
}

/// Implements the trait for one kind of borrow: alone, optional, in an array and in a table.
macro_rules! borrows {
    ($mode:ident, $as_ref:ident, $($mut:tt)?) => {
        // SAFETY: it is one address with its access. The borrow is one that the twin may have.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, T: Plain, M: Memory> Argument for &'a $($mut)? Slice<T, M> {
            const TYPE: Type = Type::Pointer {
                is_const: matches!(Mode::$mode, Mode::Read),
                element: &T::TYPE,
            };
            const ALIGN: usize = 8;
            type Twin = &'a $($mut)? [T];

            #[inline(always)]
            fn pack(&self, packer: &mut Packer<'_>, at: usize) {
                packer.slice(Access::of::<T>(self.region(), Mode::$mode), at);
            }

            unsafe fn unpack(_: &[u8], arguments: &mut TwinArguments<'_>) -> Self::Twin {
                // SAFETY: the access is that of a slice in host memory, which the node has claimed.
                unsafe { &$($mut)? *arguments.next_access() }
            }
        }

        // SAFETY: as above, with a null address for `None`.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, T: Plain, M: Memory> Argument for Option<&'a $($mut)? Slice<T, M>> {
            const TYPE: Type = <&$($mut)? Slice<T, M>>::TYPE;
            const ALIGN: usize = 8;
            type Twin = Option<&'a $($mut)? [T]>;

            #[inline(always)]
            fn pack(&self, packer: &mut Packer<'_>, at: usize) {
                match self {
                    Some(slice) => slice.pack(packer, at),
                    None => packer.slice(Access::ABSENT, at),
                }
            }

            unsafe fn unpack(_: &[u8], arguments: &mut TwinArguments<'_>) -> Self::Twin {
                // SAFETY: as above.
                unsafe { arguments.next_access().$as_ref() }
            }
        }

        // SAFETY: as above, for each in turn.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, T: Plain, M: Memory, const N: usize> Argument
            for [&'a $($mut)? Slice<T, M>; N]
        {
            const TYPE: Type = Type::Array { element: &<&$($mut)? Slice<T, M>>::TYPE, len: N };
            const ALIGN: usize = 8;
            type Twin = [&'a $($mut)? [T]; N];

            #[inline]
            fn pack(&self, packer: &mut Packer<'_>, at: usize) {
                for (index, slice) in self.iter().enumerate() {
                    slice.pack(packer, at + 8 * index);
                }
            }

            unsafe fn unpack(_: &[u8], arguments: &mut TwinArguments<'_>) -> Self::Twin {
                // SAFETY: as above.
                std::array::from_fn(|_| unsafe { &$($mut)? *arguments.next_access() })
            }
        }

        // SAFETY: the table's own access is followed by one for each of its rows.
        #[diagnostic::do_not_recommend]
        unsafe impl<'a, T: Plain, M: Memory> Argument for &'a $($mut)? [&$($mut)? Slice<T, M>] {
            const TYPE: Type =
                Type::Pointer { is_const: true, element: &<&$($mut)? Slice<T, M>>::TYPE };
            const ALIGN: usize = 8;
            type Twin = Vec<&'a $($mut)? [T]>;

            fn pack(&self, packer: &mut Packer<'_>, at: usize) {
                packer.table(self.iter().map(|row| Access::of::<T>(row.region(), Mode::$mode)), at);
            }

            unsafe fn unpack(_: &[u8], arguments: &mut TwinArguments<'_>) -> Self::Twin {
                let rows = arguments.next_access::<u64>().len();
                // SAFETY: as above.
                (0..rows).map(|_| unsafe { &$($mut)? *arguments.next_access() }).collect()
            }
        }
    };
}

borrows!(Read, as_ref,);
borrows!(Write, as_mut, mut);
