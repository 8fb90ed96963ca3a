use graph_runtime::prelude::*;

#[cuda_kernels(code = "__global__ void clear(unsigned* x) { *x = 0; }")]
unsafe extern "C" {
    safe fn clear(x: &mut u32);
}

#[cuda_graph(streams(a))]
fn step(x: &mut Slice<u32>, y: &mut Slice<u32>) {
    #[stream(a)]
    clear(&mut x).grid(1).block(1);
    clear(&mut y).grid(1).block(1);
}

fn main() {}
