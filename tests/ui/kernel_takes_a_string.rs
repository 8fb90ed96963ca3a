use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(name: String);
}

fn main() {
    let _ = scale;
}
