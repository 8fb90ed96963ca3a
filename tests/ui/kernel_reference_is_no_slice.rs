use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn scale(x: &mut Slice<u32>);
}

fn main() {
    let _ = scale;
}
