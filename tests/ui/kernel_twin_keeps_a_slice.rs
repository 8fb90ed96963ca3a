use graph_runtime::prelude::*;

static KEPT: std::sync::OnceLock<&'static [u32]> = std::sync::OnceLock::new();

fn keep_twin(x: &'static [u32]) {
    KEPT.get_or_init(|| x);
}

#[cuda_kernels(code = "__global__ void keep(const unsigned*) {}")]
unsafe extern "C" {
    #[twin(keep_twin)]
    safe fn keep(x: &'static [u32]);
}

fn main() {}
