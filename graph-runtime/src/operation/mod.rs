//! The operations other than graph functions.

mod alarm;
mod arguments;
mod bind;
mod callback;
mod copy;
mod fill;
mod kernel;
pub(crate) mod library;
mod shared_library;
mod timer;

pub use alarm::Alarm;
pub use arguments::{Arguments, Pointer};
pub use bind::{Bind, Call, binder, len_of, new_kernel, unmet};
pub use callback::{Touched, callback};
pub use copy::{copy, copy_2d, copy_3d};
pub use fill::fill;
pub use kernel::{Kernel, Set, Unset};
pub use shared_library::SharedLibrary;
pub use timer::Timer;

pub(crate) use bind::RecordCall;

use crate::record::{Operation, operation};

/// The operation that `make` returns at the launch, after checking its arguments. An error refuses
/// the launch, and gets `name` and the source line in front.
///
/// ```
/// # use graph_runtime::{prelude::*, checked, ErrorKind};
/// fn clear_pairs(x: &mut Slice<u8>) -> impl Operation + '_ {
///     checked("clear_pairs", move || match x.len() {
///         len if len % 2 == 0 => Ok(fill(x, 0)),
///         len => Err(Error::new(ErrorKind::InvalidArgument, format!("{len} is odd; pad `x`"))),
///     })
/// }
///
/// let device = Device::host();
/// let error = Graph::new(&device).launch(clear_pairs(&mut device.zeros(3)?)).unwrap_err();
/// assert!(error.to_string().starts_with("`clear_pairs` at"));
/// # Ok::<(), Error>(())
/// ```
#[inline]
#[track_caller]
pub fn checked<O: Operation>(
    name: &'static str,
    make: impl FnOnce() -> crate::error::Result<O>,
) -> impl Operation {
    operation(
        name,
        #[inline(always)]
        move |hook| match make() {
            Ok(operation) => operation.record(hook),
            Err(error) => hook.refuse(name, error),
        },
    )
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
