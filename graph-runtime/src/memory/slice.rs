//! [`Slice`]: a borrowed range of a buffer.

#![allow(unsafe_code, reason = "a slice is a packed pointer")]

use super::{Plain, Provisional, SCRATCH_ALIGNMENT, Slot};
use crate::error::{Result, error};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Index, IndexMut, RangeBounds};

const LENGTH_BITS: u32 = 40;
pub(crate) const MAX_LEN: usize = (1 << LENGTH_BITS) - 1;
pub(crate) const MAX_SLOTS: usize = 1 << (usize::BITS - LENGTH_BITS);

pub(super) mod sealed {
    pub trait Memory {
        const ON_HOST: bool;
    }
}

/// Where a [`Slice`] lives: [`OnDevice`] or [`OnHost`].
pub trait Memory: sealed::Memory + Send + Sync + 'static {}

/// Device memory, owned by a [`Buffer`](crate::Buffer).
#[derive(Debug)]
pub enum OnDevice {}

/// Page-locked host memory, owned by a [`Pinned`](crate::Pinned).
#[derive(Debug)]
pub enum OnHost {}

impl Memory for OnDevice {}
impl Memory for OnHost {}

impl sealed::Memory for OnDevice {
    const ON_HOST: bool = false;
}

impl sealed::Memory for OnHost {
    const ON_HOST: bool = true;
}

/// A range of a [`Buffer`](crate::Buffer) or a [`Pinned`](crate::Pinned), used like `[T]`.
///
/// An operation reads a `&Slice` and writes a `&mut Slice`.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let mut x = device.upload(&[1u8, 2, 0, 0])?;
/// let (low, high) = x.split_at_mut(2);
/// Graph::new(&device).launch(copy(high, low))?;
/// assert_eq!(x.to_vec()?, [1, 2, 1, 2]);
/// # Ok::<(), Error>(())
/// ```
// A reference to this points at no bytes. Its address is that of the first element, and its length
// holds both the element count and the slot of the allocation table.
#[repr(transparent)]
pub struct Slice<T, M = OnDevice> {
    marker: PhantomData<(T, M)>,
    packed: [()],
}

/// What a reference to a [`Slice`] carries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub address: u64,
    pub len: usize,
    pub slot: Slot,
}

impl Region {
    /// An address of 0, which cudarc gives empty slices, becomes one that a reference can hold.
    pub fn new<T>(address: u64, len: usize, slot: Slot) -> Self {
        let dangling = align_of::<T>() as u64;
        let address = if address == 0 { dangling } else { address };
        Self { address, len, slot }
    }

    /// # Safety
    /// The slot stays registered for `'a`, and the region lies inside its allocation, which is of
    /// kind `M`. The address is not 0, and the length is at most [`MAX_LEN`].
    #[inline(always)]
    pub unsafe fn as_slice<'a, T, M>(self) -> &'a Slice<T, M> {
        // SAFETY: a slice of `()` covers no bytes, so any non-null pointer and length are valid.
        unsafe { &*self.pointer() }
    }

    /// # Safety
    /// As for [`Region::as_slice`], and the caller has the exclusive right to the region.
    #[inline(always)]
    pub unsafe fn as_slice_mut<'a, T, M>(self) -> &'a mut Slice<T, M> {
        // SAFETY: as in `as_slice`.
        unsafe { &mut *self.pointer() }
    }

    #[inline(always)]
    fn pointer<T, M>(self) -> *mut Slice<T, M> {
        let packed = self.slot.index() << LENGTH_BITS | self.len & MAX_LEN;
        let start = std::ptr::without_provenance_mut::<()>(self.address as usize);
        std::ptr::slice_from_raw_parts_mut(start, packed) as *mut Slice<T, M>
    }
}

impl<T: Plain, M: Memory> Slice<T, M> {
    #[inline(always)]
    pub(crate) fn region(&self) -> Region {
        let packed = self.packed.len();
        Region {
            address: self.packed.as_ptr().addr() as u64,
            len: packed & MAX_LEN,
            slot: Slot::at(packed >> LENGTH_BITS),
        }
    }

    #[inline]
    fn part(&self, range: impl RangeBounds<usize>) -> Option<Region> {
        let whole = self.region();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => whole.len,
        };
        (start <= end && end <= whole.len).then(|| Region {
            address: whole.address + (start * size_of::<T>()) as u64,
            len: end - start,
            slot: whole.slot,
        })
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.region().len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the first element's address is a multiple of `bytes`, for the `#[requires]` of a
    /// kernel with vector loads. Whole buffers on a GPU, and temporaries, are aligned to 256.
    #[inline]
    pub fn is_aligned_to(&self, bytes: usize) -> bool {
        let address = self.region().address;
        let is_final = Provisional::of(address).is_none();
        address.is_multiple_of(bytes as u64)
            && (SCRATCH_ALIGNMENT.is_multiple_of(bytes) || is_final)
    }

    /// The first element's address, as kernels see it. A use of the memory through the number is
    /// neither ordered nor checked, and does not keep the buffer alive. `None` for a
    /// temporary, which has no address until its launch is complete.
    #[inline]
    pub fn address(&self) -> Option<u64> {
        Some(self.region().address).filter(|&it| Provisional::of(it).is_none())
    }

    /// The same bytes as elements of `U`. They must be a whole number of those, and aligned for
    /// them, and neither type may have padding.
    ///
    /// ```
    /// # use graph_runtime::prelude::*;
    /// let x = Device::host().upload(&[1.0f32, 2.0])?;
    /// assert_eq!(x.cast::<[f32; 2]>()?.to_vec()?, [[1.0, 2.0]]);
    /// assert_eq!(x.cast::<u32>()?.to_vec()?[0], 1f32.to_bits());
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cast<U: Plain>(&self) -> Result<&Slice<U, M>> {
        // SAFETY: the region has the bytes of `self`, which stays borrowed.
        Ok(unsafe { self.region_as::<U>()?.as_slice() })
    }

    /// As [`Slice::cast`], for writing.
    #[track_caller]
    pub fn cast_mut<U: Plain>(&mut self) -> Result<&mut Slice<U, M>> {
        // SAFETY: the region has the bytes of `self`, which stays exclusively borrowed.
        Ok(unsafe { self.region_as::<U>()?.as_slice_mut() })
    }

    #[track_caller]
    fn region_as<U: Plain>(&self) -> Result<Region> {
        let Region { address, len, slot } = self.region();
        let bytes = len * size_of::<T>();
        let size = size_of::<U>();
        let align = align_of::<U>();
        let problem = match bytes.checked_div(size) {
            // The host could read uninitialized bytes through the other type.
            _ if T::TYPE.filled() != size_of::<T>() || U::TYPE.filled() != size => {
                "one of the types has padding; fill it with a field".to_owned()
            }
            Some(0) if bytes == 0 => {
                let address = address.next_multiple_of(align as u64);
                return Ok(Region::new::<U>(address, 0, slot));
            }
            _ if !self.is_aligned_to(align) => {
                format!("it is not aligned to {align} bytes; start it at another element")
            }
            Some(len) if len > MAX_LEN => format!("a slice holds at most {MAX_LEN}; split it"),
            Some(len) if len * size == bytes => return Ok(Region { address, len, slot }),
            _ => format!("its {bytes} bytes are not a multiple of {size}; slice it"),
        };
        Err(error!(
            InvalidArgument,
            "cannot cast {self:?} to `{}` at {}: {problem}",
            U::TYPE,
            std::panic::Location::caller()
        ))
    }

    /// A part of the slice, or `None` if the range is out of bounds.
    #[inline]
    pub fn get(&self, range: impl RangeBounds<usize>) -> Option<&Self> {
        // SAFETY: the part lies inside `self`, which stays borrowed.
        self.part(range).map(|part| unsafe { part.as_slice() })
    }

    /// A writable part of the slice, or `None` if the range is out of bounds.
    #[inline]
    pub fn get_mut(&mut self, range: impl RangeBounds<usize>) -> Option<&mut Self> {
        // SAFETY: the part lies inside `self`, which stays exclusively borrowed.
        self.part(range).map(|part| unsafe { part.as_slice_mut() })
    }

    /// The elements before `mid`, and the rest. Panics if `mid > len`.
    #[track_caller]
    pub fn split_at(&self, mid: usize) -> (&Self, &Self) {
        (&self[..mid], &self[mid..])
    }

    /// The elements before `mid`, and the rest, both writable. Panics if `mid > len`.
    #[track_caller]
    pub fn split_at_mut(&mut self, mid: usize) -> (&mut Self, &mut Self) {
        let (head, tail) = (self[..mid].region(), self[mid..].region());
        // SAFETY: the parts are disjoint and lie inside `self`, which stays exclusively borrowed.
        unsafe { (head.as_slice_mut(), tail.as_slice_mut()) }
    }

    /// Parts of `size` elements, of which the last may be shorter. Panics if `size` is 0.
    #[track_caller]
    pub fn chunks(
        &self,
        size: usize,
    ) -> impl ExactSizeIterator<Item = &Self> + DoubleEndedIterator {
        assert!(size > 0, "the chunk size must not be 0");
        (0..self.len())
            .step_by(size)
            .map(move |start| &self[start..][..size.min(self.len() - start)])
    }

    /// Writable parts of `size` elements, of which the last may be shorter. Panics if `size` is 0.
    #[track_caller]
    pub fn chunks_mut(
        &mut self,
        size: usize,
    ) -> impl ExactSizeIterator<Item = &mut Self> + DoubleEndedIterator {
        // SAFETY: the chunks are disjoint, each is yielded once, and `self` stays exclusively
        // borrowed.
        self.chunks(size)
            .map(|chunk| unsafe { chunk.region().as_slice_mut() })
    }
}

#[cold]
#[track_caller]
fn out_of_bounds(range: impl fmt::Debug, len: usize) -> ! {
    panic!("range {range:?} is out of bounds for a slice of {len} elements")
}

impl<T: Plain, M: Memory, R: RangeBounds<usize> + Clone + fmt::Debug> Index<R> for Slice<T, M> {
    type Output = Self;

    #[inline]
    #[track_caller]
    fn index(&self, range: R) -> &Self {
        match self.get(range.clone()) {
            Some(part) => part,
            None => out_of_bounds(range, self.len()),
        }
    }
}

impl<T: Plain, M: Memory, R: RangeBounds<usize> + Clone + fmt::Debug> IndexMut<R> for Slice<T, M> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, range: R) -> &mut Self {
        let len = self.len();
        match self.get_mut(range.clone()) {
            Some(part) => part,
            None => out_of_bounds(range, len),
        }
    }
}

impl<T: Plain, M: Memory> fmt::Debug for Slice<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = if M::ON_HOST { "pinned" } else { "device" };
        write!(f, "[{}; {}] in {memory} memory", T::TYPE, self.len())
    }
}
