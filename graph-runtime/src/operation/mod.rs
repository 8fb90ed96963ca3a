//! The operations other than kernel calls and graph functions.

mod arguments;
mod callback;
mod copy;
mod fill;
pub(crate) mod library;
mod timer;

pub use arguments::{Arguments, Pointer};
pub use callback::{Touched, callback};
pub use copy::{copy, copy_2d};
pub use fill::fill;
pub use timer::Timer;

pub(crate) use callback::Job;
pub(crate) use copy::decode_copy;
pub(crate) use fill::FillNode;
pub(crate) use timer::Timestamp;

use crate::record::{Hook, Node};
use crate::sealed;
use std::sync::Arc;

/// Work that does nothing until it is launched, as a future does nothing until it is awaited.
///
/// Kernel calls, [`copy`], [`fill`], [`callback`], library calls and calls of `#[cuda_graph]`
/// functions are operations, so a plain function can return one:
///
/// ```
/// # use graph_runtime::prelude::*;
/// fn clear_tail(x: &mut Slice<f32>) -> impl Operation + '_ {
///     fill(&mut x[1..], 0.0)
/// }
///
/// let device = Device::host();
/// let mut x = device.upload(&[1.0, 2.0])?;
/// Graph::new(&device).launch(clear_tail(&mut x))?;
/// assert_eq!(x.to_vec()?, [1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[must_use = "an operation does nothing until it is launched"]
#[diagnostic::on_unimplemented(
    message = "this is host code, not an operation",
    label = "this gives `{Self}`",
    note = "on a stream every call statement is an operation; put `#[host]` on one that \
        should run on the host",
    note = "operations are kernel calls, `copy`, `fill`, `callback`, library calls and \
        `#[cuda_graph]` functions"
)]
pub trait Operation: sealed::Operation + Sized {
    #[doc(hidden)]
    fn record(self, hook: Hook<'_>) -> Node;
}

/// An operation made of the function that records it.
struct Recorded<F>(F);

#[inline(always)]
fn operation(record: impl FnOnce(Hook<'_>) -> Node) -> impl Operation {
    Recorded(record)
}

impl<F> sealed::Operation for Recorded<F> {}

#[diagnostic::do_not_recommend]
impl<F: FnOnce(Hook<'_>) -> Node> Operation for Recorded<F> {
    #[inline(always)]
    fn record(self, hook: Hook<'_>) -> Node {
        self.0(hook)
    }
}

/// The operation that `make` returns when it is recorded; `None` is empty work.
#[cfg(any(feature = "cublas", feature = "nccl"))]
pub(crate) fn checked<O: Operation>(
    name: &'static str,
    make: impl FnOnce() -> crate::error::Result<Option<O>>,
) -> impl Operation {
    operation(move |hook| match make() {
        Ok(Some(operation)) => operation.record(hook),
        other => hook.emit(name, |_, _| other.map(|_| crate::plan::Kind::Join)),
    })
}

/// Something that a node's executable must keep alive.
#[derive(Clone)]
pub(crate) enum Shared {
    Library(library::Erased),
    Timestamp(Arc<Timestamp>),
}

impl Shared {
    pub fn address(&self) -> usize {
        match self {
            Self::Library(library) => Arc::as_ptr(&library.inner).addr(),
            Self::Timestamp(timestamp) => Arc::as_ptr(timestamp).addr(),
        }
    }
}

/// Implements a trait for tuples, by calling `$implement` with each list of type names.
macro_rules! for_tuples {
    ($implement:ident) => {
        for_tuples!($implement: A B C D E F G H I J K L M N O P);
    };
    ($implement:ident:) => {
        $implement!();
    };
    ($implement:ident: $first:ident $($rest:ident)*) => {
        $implement!($first $($rest)*);
        for_tuples!($implement: $($rest)*);
    };
}
use for_tuples;

/// Calls `$implement` with each way in which a graph function may hold a slice of `$owner`, since
/// a generic parameter gets no deref coercion.
macro_rules! for_borrows {
    ($implement:ident, $owner:ty, $slice:ty) => {
        $implement!(Read: &$slice, &&$slice, &&mut $slice, &$owner, &&$owner, &&mut $owner);
        $implement!(Write: &mut $slice, &mut &mut $slice, &mut $owner, &mut &mut $owner);
    };
}
use for_borrows;
