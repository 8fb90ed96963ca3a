//! [`Operation`]: what a graph is made of.

use super::{BoxedOperation, Hook, Node};

pub(crate) mod sealed {
    /// Other crates cannot name this. It also holds for a kernel call that lacks its geometry.
    pub trait Operation {}
}

/// Work that does nothing until it is launched, as a future does nothing until it is awaited.
///
/// Kernel calls, [`copy`](crate::copy), [`fill`](crate::fill), [`callback`](crate::callback), library
/// calls and calls of `#[cuda_graph]` functions are operations, so a plain function can return one:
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
        should run on the host, but under `on_device!` move it out of the body instead",
    note = "operations are kernel calls, `copy`, `fill`, `callback`, library calls and \
        `#[cuda_graph]` functions"
)]
pub trait Operation: sealed::Operation + Sized {
    #[doc(hidden)]
    fn record(self, hook: Hook<'_>) -> Node;

    /// Erases the operation's type; see [`BoxedOperation`].
    fn boxed<'a>(self) -> BoxedOperation<'a>
    where
        Self: 'a,
    {
        BoxedOperation(Box::new(|hook| self.record(hook)))
    }
}
