//! [`Operation`]: what a graph is made of.

use super::dropped::{DropWatch, Unrecorded};
use super::{BoxedOperation, Hook, Node};
use crate::plan::Kind;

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
///
/// An operation that is dropped while a body runs refuses that launch, with the line that made it.
/// To drop one on purpose, [`discard`](Operation::discard) it.
#[must_use = "an operation does nothing until it is on a stream or launched"]
#[diagnostic::on_unimplemented(
    message = "this is host code, not an operation",
    label = "this gives `{Self}`",
    note = "on a stream every call statement is an operation; put `#[host]` on one that \
        should run on the host, but under `on_device!` move it out of the body instead",
    note = "operations are kernel calls, `copy`, `fill`, `callback`, library calls and \
        `#[cuda_graph]` functions"
)]
pub trait Operation: Sized {
    /// Other crates cannot name these types, and so cannot implement the trait.
    #[doc(hidden)]
    fn record(self, hook: Hook<'_>) -> Node;

    /// Erases the operation's type; see [`BoxedOperation`].
    fn boxed<'a>(self) -> BoxedOperation<'a>
    where
        Self: 'a,
    {
        BoxedOperation(Box::new(|hook| self.record(hook)))
    }

    /// Drops the operation, and any that it holds, without refusing the launch. In a graph function
    /// `operation.discard();` is always host code.
    ///
    /// ```
    /// # use graph_runtime::prelude::*;
    /// #[cuda_graph]
    /// fn only_if(is_wanted: bool, operation: impl Operation) {
    ///     if is_wanted {
    ///         operation;
    ///     } else {
    ///         operation.discard();
    ///     }
    /// }
    ///
    /// let device = Device::host();
    /// let mut x = device.zeros::<u32>(1)?;
    /// Graph::new(&device).launch(only_if(false, fill(&mut x, 7)))?;
    /// assert_eq!(x.to_vec()?, [0]);
    /// # Ok::<(), Error>(())
    /// ```
    fn discard(self) {
        let _ignored = DropWatch::begin();
        drop(self);
    }
}

/// An operation made of the function that records it.
struct Recorded<F>(F, Unrecorded);

#[track_caller]
#[inline(always)]
pub(crate) fn operation(
    name: &'static str,
    record: impl FnOnce(Hook<'_>) -> Node,
) -> impl Operation {
    Recorded(record, Unrecorded::new(name))
}

#[diagnostic::do_not_recommend]
impl<F: FnOnce(Hook<'_>) -> Node> Operation for Recorded<F> {
    #[inline(always)]
    fn record(self, hook: Hook<'_>) -> Node {
        self.1.recorded();
        self.0(hook)
    }
}

/// `None` is empty work, which keeps the ordering through it.
#[diagnostic::do_not_recommend]
impl<O: Operation> Operation for Option<O> {
    #[inline(always)]
    fn record(self, hook: Hook<'_>) -> Node {
        match self {
            Some(operation) => operation.record(hook),
            None => {
                let name = hook.name_or("None");
                hook.emit(name, |_, _| Ok(Kind::Join))
            }
        }
    }
}
