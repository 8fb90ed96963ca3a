use graph_runtime::prelude::*;

#[cuda_kernels(code = "__global__ void count(unsigned* n) { atomicAdd(n, 1); }")]
unsafe extern "C" {
    safe fn count(#[pinned] n: &AtomicU32);
}

fn main() {}
