use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/scale.cu")]
unsafe extern "C" {
    safe fn scale(x: &mut [u32]);
}

fn main() {
    let _ = scale;
}
