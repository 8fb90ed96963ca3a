use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    #[twin(scale_twin)]
    safe fn scale(x: &mut [u32]);
}

fn scale_twin(_: &mut [f32]) {}

fn main() {}
