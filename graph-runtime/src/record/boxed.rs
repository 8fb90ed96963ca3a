//! [`BoxedOperation`]: an operation whose type is erased.

use super::{Hook, Node, Operation};

/// Any operation, on the heap, from [`Operation::boxed`] or `#[cuda_graph(boxed)]`. It is what a
/// method of a `dyn` trait returns, or a function that chooses between operations.
///
/// ```
/// # use graph_runtime::prelude::*;
/// fn reset<'a>(x: &'a mut Slice<u32>, to: Option<&'a Slice<u32>>) -> BoxedOperation<'a> {
///     match to {
///         Some(values) => copy(x, values).boxed(),
///         None => fill(x, 0).boxed(),
///     }
/// }
///
/// let device = Device::host();
/// let mut x = device.upload(&[1, 2])?;
/// Graph::new(&device).launch(reset(&mut x, None))?;
/// assert_eq!(x.to_vec()?, [0, 0]);
/// # Ok::<(), Error>(())
/// ```
#[must_use = "an operation does nothing until it is on a stream or launched"]
pub struct BoxedOperation<'a>(pub(super) Box<dyn FnOnce(Hook<'_>) -> Node + 'a>);

#[diagnostic::do_not_recommend]
impl Operation for BoxedOperation<'_> {
    #[inline]
    fn record(self, hook: Hook<'_>) -> Node {
        self.0(hook)
    }
}

impl std::fmt::Debug for BoxedOperation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BoxedOperation").finish_non_exhaustive()
    }
}
