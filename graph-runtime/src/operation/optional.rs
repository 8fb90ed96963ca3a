//! An operation that may be absent.

use crate::plan::Kind;
use crate::record::{Hook, Node, Operation, sealed};

impl<O> sealed::Operation for Option<O> {}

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
