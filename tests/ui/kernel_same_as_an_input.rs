use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn add(#[same_as(b)] a: &[f32], b: &[f32], out: &mut [f32]);
}

fn main() {}
