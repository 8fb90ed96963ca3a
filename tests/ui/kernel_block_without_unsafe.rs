use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
extern "C" {
    safe fn scale(x: &mut [u32]);
}

fn main() {
    let _ = scale;
}
