//! Small kernels around a branch, for the benchmark. They have no twins.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/branches.cu", module = MODULE)]
unsafe extern "C" {
    /// Changes every element, so that the result shows each call and their order.
    #[launch(grid = n.div_ceil(128), block = 128)]
    pub safe fn stir(x: &mut [u32], add: u32, #[len(x)] n: u32);

    /// Changes every element, counts a step, and raises the flag in one step of `period`.
    #[requires(period > 0)]
    #[launch(grid = n.div_ceil(128), block = 128)]
    pub safe fn decide(
        x: &mut [u32],
        step: &mut u32,
        flag: &mut u32,
        period: u32,
        #[len(x)] n: u32,
    );
}
