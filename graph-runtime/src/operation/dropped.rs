//! Makes it a compile error when a host statement of a graph function drops an operation.
//!
//! Rust has no bound for "is not an operation", so type inference stands in for one. The macro
//! wraps a statement as `host_call(0, value)`, and the type of that `0` chooses an impl:
//!
//! - For an ordinary value only the impl for `u8` applies, so the `0` is a `u8`.
//! - For a value that holds an operation a second impl applies too. Nothing decides between them,
//!   so the `0` falls back to `i32`. There is no impl for that, and the trait's message is shown.
//!
//! Unlike a choice between methods, this waits until the value's type is known. That matters for
//! `queue.pop_front();` above the first `push_back`.

use crate::record::sealed::Operation;

// What holds an operation is no `crate::Operation`, but must not be dropped either.
impl<O: Operation> Operation for Box<O> {}
impl<O: Operation> Operation for Vec<O> {}
impl<O: Operation, const N: usize> Operation for [O; N] {}
impl<O: Operation, E> Operation for Result<O, E> {}
impl<O: Operation> Operation for (O,) {}
impl<O: Operation, B> Operation for (O, B) {}
impl<O: Operation, B, C> Operation for (O, B, C) {}
impl<O: Operation, B, C, D> Operation for (O, B, C, D) {}
impl<I: Iterator, O: Operation, F: FnMut(I::Item) -> O> Operation for std::iter::Map<I, F> {}

/// Names the type `!`, which stable Rust allows only as a return type.
pub trait Function {
    /// What it returns.
    type Output;
}

impl<T> Function for fn() -> T {
    type Output = T;
}

/// Wraps a call or a variable that is on no stream.
#[inline(always)]
pub fn host_call<T>(_: impl HostCall<T>, value: T) -> T {
    value
}

/// Wraps any other statement that has a value.
#[inline(always)]
pub fn host_value<T>(_: impl HostValue<T>, value: T) -> T {
    value
}

/// The types that the `0` of [`host_call`] can have, for a value of type `T`.
#[diagnostic::on_unimplemented(
    message = "this operation is on no stream, so it would never run",
    label = "put `#[stream(..)]` on it, or on a block around it",
    note = "in a function that declares streams, under `#[host]`, and in a `let` or a \
        closure, other statements are host code",
    note = "instead of `let .. else`, or a closure with several operations, use `if let` or `for`",
    note = "take operations out of a tuple, `Box`, `Result` or collection first, and write each \
        as a statement; to discard one, write `let _ = ..;`"
)]
pub trait HostCall<T> {}

/// Likewise for [`host_value`].
#[diagnostic::on_unimplemented(
    message = "this statement drops an operation, so it would never run",
    label = "write `let operation = ..;` and then `operation;` on a stream",
    note = "only a call or a variable is recorded; a field, a macro, and what is in a tuple, \
        `Box` or collection need a variable each"
)]
pub trait HostValue<T> {}

macro_rules! implement_both {
    ($([$($generics:tt)*] $value:ty => $integer:ty;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> HostCall<$value> for $integer {}
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> HostValue<$value> for $integer {}
    )+};
}

implement_both! {
    [T] T => u8;
    [O: Operation] O => u16;
    [A, O: Operation] (A, O) => u32;
    [A, O: Operation, C] (A, O, C) => u32;
    [A, B, O: Operation] (A, B, O) => u64;
    [A, O: Operation, C, D] (A, O, C, D) => u32;
    [A, B, O: Operation, D] (A, B, O, D) => u64;
    [A, B, C, O: Operation] (A, B, C, O) => u128;
    // A value such as `exit(1)` gets its type by fallback too, at the same time as the `0`.
    [] () => i32;
    [] <fn() -> ! as Function>::Output => i32;
    [] Option<()> => i32;
    [] Option<<fn() -> ! as Function>::Output> => i32;
}

/// Wraps a call of `insert` or `replace`, whose old value in an `Option` may be dropped.
#[inline(always)]
pub fn host_store<T>(_: impl HostStore<T>, value: T) -> T {
    value
}

/// As [`HostCall`], for [`host_store`].
#[diagnostic::on_unimplemented(
    message = "this operation is on no stream, so it would never run",
    label = "put `#[stream(..)]` on it, or on a block around it",
    note = "to discard one, write `let _ = ..;`"
)]
pub trait HostStore<T> {}
#[diagnostic::do_not_recommend]
impl<T> HostStore<T> for u8 {}
#[diagnostic::do_not_recommend]
impl<O: Operation> HostStore<O> for u16 {}
#[diagnostic::do_not_recommend]
impl<T> HostStore<Option<T>> for i32 {}

/// Ends a branch that is there only to have its types checked, so that it moves no variable.
pub fn never_reached() -> ! {
    unreachable!("this is called only under `if false`")
}
