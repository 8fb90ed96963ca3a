use graph_runtime::prelude::*;

#[cuda_kernels(sorce = "scale.cu")]
unsafe extern "C" {
    safe fn scale(x: &mut [u32]);
}

fn main() {
    let _ = scale;
}
