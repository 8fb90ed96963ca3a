use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale<T>(x: &mut [T]);
}

fn main() {
    let _ = scale;
}
