//! The macros of the stream language. `#[cuda_graph]` replaces them; anywhere else they are errors.

/// `record!(stream)`: an [`Event`](crate::Event) that follows the stream's operations so far.
#[macro_export]
macro_rules! record {
    ($($stream:tt)*) => {
        ::core::compile_error!("`record!` only works in the body of a `#[cuda_graph]` function")
    };
}

/// `wait!(stream, event);`: orders the stream's later operations after an [`Event`](crate::Event).
#[macro_export]
macro_rules! wait {
    ($($arguments:tt)*) => {
        ::core::compile_error!("`wait!` only works as a statement of a `#[cuda_graph]` function")
    };
}

/// `on_device!(&flag)`: the condition of a `while`, `if` or `match` that the GPU decides.
///
/// The flag is one `u32` or `i32`. A loop tests it before each pass and takes an optional cap; if
/// the flag is still set after the loop, the cap was hit.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_graph]
/// fn until_clear(busy: &mut Slice<u32>) {
///     while on_device!(&busy, max = 100) {
///         fill(&mut busy, 0);
///     }
/// }
///
/// let device = Device::host();
/// let mut busy = device.upload(&[1])?;
/// Graph::new(&device).launch(until_clear(&mut busy))?;
/// assert_eq!(busy.to_vec()?, [0]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! on_device {
    ($($arguments:tt)*) => {
        ::core::compile_error!(
            "`on_device!` only works as the whole condition of a `while`, `if` or `match` in \
             a `#[cuda_graph]` function"
        )
    };
}

/// `scratch!(T, len)`: a temporary of `len` elements, which are not cleared.
///
/// It is a [`Scratch`](crate::Scratch), and is used like a buffer. Its memory belongs to the
/// [`Graph`](crate::Graph), and other temporaries have it when their users come before or after.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_graph]
/// fn exchange(x: &mut Slice<u32>, y: &mut Slice<u32>) {
///     let mut old = scratch!(u32, x.len());
///     copy(&mut old, &x);
///     copy(&mut x, &y);
///     copy(&mut y, &old);
/// }
///
/// let device = Device::host();
/// let (mut x, mut y) = (device.upload(&[1])?, device.upload(&[2])?);
/// Graph::new(&device).launch(exchange(&mut x, &mut y))?;
/// assert_eq!(y.to_vec()?, [1]);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! scratch {
    ($element:ty, $len:expr $(,)?) => {
        ::core::compile_error!(
            "`scratch!` only works as a value in the body of a `#[cuda_graph]` function; elsewhere \
             use `device.zeros(len)?`"
        )
    };
    ($($arguments:tt)*) => {
        ::core::compile_error!("expected an element type and a length, as in `scratch!(f32, len)`")
    };
}
