use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    fn scatter(x: &mut [u32]);
}

#[cuda_graph]
fn step(x: &mut Slice<u32>) {
    scatter(&mut x).grid(1).block(32);
}

fn main() {}
