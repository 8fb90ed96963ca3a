use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(by: u32, x: &mut [u32], #[len(x)] n: u32);
}

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    scale(2, &mut x).block(32);
}

fn main() {}
