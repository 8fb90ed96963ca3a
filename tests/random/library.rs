//! The library of the random programs. A handle is a count, which only `count` uses.

use graph_runtime::Library;
use graph_runtime::cudarc::driver::sys::{cuMemcpyAsync, cuMemsetD32Async};
use graph_runtime::prelude::*;

/// Copies `from`, and then sets the first element to `salt`.
pub fn stamp<'a>(
    library: &'a Library<u32>,
    to: &'a mut Slice<u32>,
    from: &'a Slice<u32>,
    salt: u32,
    is_declared_stateless: bool,
) -> Option<impl Operation + 'a> {
    // SAFETY: both functions read `from` and write `to`, which have one length that is not 0.
    (!to.is_empty()).then(|| unsafe {
        let call = library.call((to, from, salt), |_, (to, from, salt), stream| {
            let (address, stream) = (to.as_ptr() as u64, stream.cu_stream());
            cuMemcpyAsync(address, from.as_ptr() as u64, 4 * to.len(), stream).result()?;
            Ok(cuMemsetD32Async(address, salt, 1, stream).result()?)
        });
        let call = if is_declared_stateless {
            call.stateless()
        } else {
            call
        };
        call.twin(|_, (to, from, salt)| {
            let to = to.as_mut_slice();
            to.copy_from_slice(from.as_slice());
            to[0] = salt;
        })
    })
}

/// Counts the call, and fills `to` with the count and `salt`.
pub fn count<'a>(
    library: &'a Library<u32>,
    to: &'a mut Slice<u32>,
    salt: u32,
) -> Option<impl Operation + 'a> {
    // SAFETY: both functions write `to` only.
    (!to.is_empty()).then(|| unsafe {
        let call = library.call((to, salt), |count, (to, salt), stream| {
            *count += 1;
            let (address, stream) = (to.as_ptr() as u64, stream.cu_stream());
            Ok(cuMemsetD32Async(address, *count ^ salt, to.len(), stream).result()?)
        });
        call.twin(|count, (to, salt)| {
            *count += 1;
            to.as_mut_slice().fill(*count ^ salt);
        })
    })
}
