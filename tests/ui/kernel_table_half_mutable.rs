use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scatter(rows: &[&mut [f32]]);
}

fn main() {}
