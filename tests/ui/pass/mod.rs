//! Right programs that a careless macro would reject.

mod configuration;
mod host_statements;
mod meaning;
mod names;
mod not_races;

use graph_runtime::prelude::*;

/// A graph on the host, and buffers with these contents.
fn setup<const N: usize>(contents: [&[u32]; N]) -> (Graph, [Buffer<u32>; N]) {
    let device = Device::host();
    let buffers = contents.map(|values| device.upload(values).unwrap());
    (Graph::new(&device), buffers)
}
