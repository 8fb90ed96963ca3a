use graph_runtime::prelude::*;

#[cuda_kernels(code = "")]
unsafe extern "C" {
    #[programmatic(early(wieghts))]
    safe fn project(to: &mut [f32], weights: &[f32]);

    #[programmatic]
    #[plain_edges]
    safe fn undecided(to: &mut [f32]);
}

fn main() {}
