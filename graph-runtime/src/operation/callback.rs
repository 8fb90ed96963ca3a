//! Host callbacks.

#![allow(unsafe_code, reason = "it makes slices of pinned memory")]

use super::{Operation, Pointer, for_borrows, for_tuples, operation};
use crate::memory::{Mode, OnHost, Pinned, Plain, Slice};
use crate::plan::{CallbackParameters, Kind};
use crate::record::Writer;
use crate::resources::Job;

/// Runs `function` on the host at this point of the graph, with the pinned memory in `memory`.
///
/// `memory` is `()`, a borrow of pinned memory, or a tuple of those; the function gets them as
/// ordinary slices. It runs on a thread of the driver, where it cannot use devices, buffers or
/// graphs. Its panic comes back as an error from the first wait that covers the launch.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let (numbers, mut total) = (device.pinned::<u32>(3)?, device.pinned::<u32>(1)?);
/// let sum = callback((&numbers, &mut total), |(numbers, total)| {
///     total[0] = 40 + numbers.len() as u32;
/// });
/// Graph::new(&device).launch(sum)?;
/// assert_eq!(total.read()?, [43]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn callback<M, F>(memory: M, function: F) -> impl Operation
where
    M: Touched,
    F: for<'s> FnOnce(<M::Parts as Parts>::Slices<'s>) + Send + 'static,
{
    operation("callback", |hook| {
        hook.emit("callback", |writer, _| {
            let parts = memory.record(writer);
            let job = writer.resources.jobs.len();
            writer.value(&CallbackParameters { job });
            // SAFETY: only `Job::run` calls this, and its caller vouches for the memory.
            let run = move || function(unsafe { parts.slices() });
            writer.resources.jobs.push(Some(Job(Box::new(run))));
            Ok(Kind::Callback)
        })
    })
}

/// The pinned memory that a [`callback`] uses: `&x`, `&mut x`, or a tuple of those.
#[diagnostic::on_unimplemented(
    message = "a callback cannot touch `{Self}`",
    note = "it takes `&` or `&mut` borrows of pinned memory, alone or in a tuple; `copy` \
        device memory to a `Pinned` first"
)]
pub trait Touched {
    #[doc(hidden)]
    type Parts: Parts;

    #[doc(hidden)]
    fn record(self, writer: &mut Writer) -> Self::Parts;
}

/// The addresses of a callback's memory.
pub trait Parts: Send + 'static {
    type Slices<'s>;

    /// # Safety
    /// As for `Job::run`, throughout `'s`.
    unsafe fn slices<'s>(self) -> Self::Slices<'s>;
}

pub struct Read<T>(Pointer<T>);
pub struct Write<T>(Pointer<T>);

impl<T: Plain> Parts for Read<T> {
    type Slices<'s> = &'s [T];

    unsafe fn slices<'s>(self) -> &'s [T] {
        // SAFETY: by the caller's promise.
        unsafe { self.0.as_slice() }
    }
}

impl<T: Plain> Parts for Write<T> {
    type Slices<'s> = &'s mut [T];

    unsafe fn slices<'s>(self) -> &'s mut [T] {
        // SAFETY: by the caller's promise; the pointer came from an exclusive borrow.
        unsafe { self.0.as_mut_slice() }
    }
}

macro_rules! borrows {
    ($mode:ident: $($borrow:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Plain> Touched for $borrow {
            type Parts = $mode<T>;

            fn record(self, writer: &mut Writer) -> $mode<T> {
                writer.access::<T>(self.region(), Mode::$mode);
                $mode(Pointer::new(self.region().address, self.len()))
            }
        }
    )+};
}
for_borrows!(borrows, Pinned<T>, Slice<T, OnHost>);

macro_rules! tuple {
    ($($name:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit, reason = "any arity")]
        const _: () = {
            #[diagnostic::do_not_recommend]
            impl<$($name: Touched),*> Touched for ($($name,)*) {
                type Parts = ($($name::Parts,)*);

                fn record(self, writer: &mut Writer) -> Self::Parts {
                    let ($($name,)*) = self;
                    ($($name.record(writer),)*)
                }
            }

            impl<$($name: Parts),*> Parts for ($($name,)*) {
                type Slices<'s> = ($($name::Slices<'s>,)*);

                unsafe fn slices<'s>(self) -> Self::Slices<'s> {
                    let ($($name,)*) = self;
                    // SAFETY: by the caller's promise.
                    ($(unsafe { $name.slices() },)*)
                }
            }
        };
    };
}
for_tuples!(tuple);
