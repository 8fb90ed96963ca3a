use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    safe fn choose(mask: &[bool]);
}

fn main() {}
