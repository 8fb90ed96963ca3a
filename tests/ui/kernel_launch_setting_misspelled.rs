use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    #[launch(grid = 1, blocks = 32)]
    safe fn scale(x: &mut [u32]);
}

fn main() {
    let _ = scale;
}
