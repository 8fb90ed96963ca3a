use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(#[pined] x: &[f32]);
}

fn main() {}
