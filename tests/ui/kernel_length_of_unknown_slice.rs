use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(values: &mut [u32], #[len(valeus)] n: u32);
}

fn main() {
    let _ = scale;
}
