//! Refusing host code under `on_device!` that changes something which outlives it.
//!
//! Text does not tell `self.advance()` from `self.count()`, so the macro asks rustc. Beside such a
//! call it writes an unreachable copy, whose places are behind [`Watched`]. The answers come back as
//! the types of integer literals: one that only a `u8` fits becomes that, and one that an `i32`
//! fits too falls back to `i32`. Unlike a choice between methods, this waits for inference to end.

use super::{Operation, Origin, Recorder};
use crate::error::error;
use crate::memory::{Buffer, Pinned, Scratch, Slice};
use crate::plan::Site;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::UnwindSafe;

impl Recorder {
    /// Precedes a statement that changes something which outlives its function's call, or the arm
    /// that it is in. Under `on_device!` that refuses the launch, and the statement must not run.
    #[inline]
    pub fn refuses_change(&mut self, site: &'static Site) -> bool {
        if self.open_conditionals > 0 {
            let error = error!(
                Unsupported,
                "under `on_device!` host code runs once, however often the GPU runs the body, so \
                 it may change only its own variables; move this before or after that statement, \
                 or keep the value in a buffer and change it in a kernel. To alternate between two \
                 buffers, write both steps in the body. If this call changes nothing, make it \
                 through a `&` borrow, or put `mut` in its name, as in `next_mut`"
            );
            self.fail_at(Origin::at(site.name, site), error);
        }
        self.open_conditionals > 0
    }
}

/// What rustc has found out about one call: whether it leaves the host's state alone, and whether it
/// gives an operation, a value that can be cloned, or a `Result` of one. `i32` means yes.
#[derive(Clone, Copy)]
pub struct CallTypes<B, O, C, K>(pub B, pub O, pub C, pub K);

/// Stands for a `T` in the unreachable copy. A holder is the function's own, and so may be changed
/// unless it borrows something that can be.
pub struct Watched<T: ?Sized, B, const IS_HOLDER: bool>(Infallible, PhantomData<(B, T)>);

const fn is_yes<Answer>() -> bool {
    size_of::<Answer>() == size_of::<i32>()
}

impl<B, O, C, K> CallTypes<B, O, C, K> {
    /// What can be cloned holds no `&mut`, so the borrow that gave it served only to change something.
    pub fn is_change(&self) -> bool {
        !is_yes::<B>() && (is_yes::<C>() || is_yes::<K>())
    }

    /// For a call whose name says that it changes something, if it is host code.
    pub fn is_named_change(&self) -> bool {
        self.is_change() || !is_yes::<B>() && !is_yes::<O>()
    }

    /// Is never called.
    pub fn watch<T: ?Sized>(&self, _place: *const T) -> Watched<T, B, false> {
        unreachable!("only unreachable code watches a place")
    }

    /// Is never called.
    pub fn watch_holder<T>(&self, _variable: &T) -> Watched<T, B, true> {
        unreachable!("only unreachable code watches a variable")
    }

    /// Returns `value`, whose type the copy has too.
    #[inline(always)]
    pub fn check<R>(&self, value: R, _copy: Option<R>) -> R
    where
        R: IsOperation<O> + IsValue<C> + IsResult<K>,
    {
        value
    }
}

impl<T: ?Sized, B, const IS_HOLDER: bool> Deref for Watched<T, B, IS_HOLDER> {
    type Target = T;

    fn deref(&self) -> &T {
        match self.0 {}
    }
}

impl<T: ?Sized + IsMemory<B>, B> DerefMut for Watched<T, B, false> {
    fn deref_mut(&mut self) -> &mut T {
        match self.0 {}
    }
}

impl<T: IsSelfContained<B>, B> DerefMut for Watched<T, B, true> {
    fn deref_mut(&mut self) -> &mut T {
        match self.0 {}
    }
}

/// No type with a `&mut` or a `&Cell` anywhere in it is `UnwindSafe`.
pub trait IsSelfContained<A> {}
impl<T> IsSelfContained<u8> for T {}
impl<T: UnwindSafe> IsSelfContained<i32> for T {}

/// Borrowing what launches use changes nothing on the host.
pub trait IsMemory<A> {}
impl<T: ?Sized> IsMemory<u8> for T {}
impl<T, M> IsMemory<i32> for Slice<T, M> {}
impl<T> IsMemory<i32> for Buffer<T> {}
impl<T> IsMemory<i32> for Pinned<T> {}
impl<T> IsMemory<i32> for Scratch<'_, T> {}
impl<T: ?Sized + IsMemory<i32>> IsMemory<i32> for &mut T {}

/// Several operations count too.
#[diagnostic::on_unimplemented(message = "write down the type of this call's value, `{Self}`")]
pub trait IsOperation<A> {}
impl<R> IsOperation<u8> for R {}
impl<O: Operation> IsOperation<i32> for O {}
impl<R: IsOperation<i32>, E> IsOperation<i32> for Result<R, E> {}
impl<R: IsOperation<i32>> IsOperation<i32> for Vec<R> {}
impl<R: IsOperation<i32>, const N: usize> IsOperation<i32> for [R; N] {}
impl<R: IsOperation<i32>, S: IsOperation<i32>> IsOperation<i32> for (R, S) {}

pub trait IsValue<A> {}
impl<R> IsValue<u8> for R {}
impl<R: Clone> IsValue<i32> for R {}

/// Many errors cannot be cloned.
#[diagnostic::on_unimplemented(message = "write down the type of this call's value, `{Self}`")]
pub trait IsResult<A> {}
impl<R> IsResult<u8> for R {}
impl<R: Clone, E> IsResult<i32> for Result<R, E> {}

// A call's own type may fall back along with the answers. These are values, which settles it.
impl IsOperation<i32> for i32 {}
impl IsOperation<i32> for f64 {}
impl IsResult<i32> for i32 {}
impl IsResult<i32> for f64 {}
