//! Programs written against the release, commit 504afb0. They are frozen: a change that needs an
//! edit here would break users too. New features are tested elsewhere.

mod environment;
mod inspection;
mod kernels;
mod language;
mod libraries;
mod memory;

use graph_runtime::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A graph on the host, and `N` buffers of `len` zeros.
fn on_host<const N: usize>(len: usize) -> (Graph, [Buffer<u32>; N]) {
    let device = Device::host();
    let buffers = std::array::from_fn(|_| device.zeros(len).expect("a small buffer"));
    (Graph::new(&device), buffers)
}
