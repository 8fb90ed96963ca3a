use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(by: u32, x: &mut [u32], #[len(x)] n: u32);
}

#[cuda_graph]
fn step(x: &Slice<u32>) {
    scale(2, &mut x).grid(1).block(32);
}

fn main() {}
