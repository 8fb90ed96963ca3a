//! Kernels with `const __restrict__` inputs and loops, for the benchmark. They have no twins.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/idioms.cu", module = MODULE)]
unsafe extern "C" {
    /// Scales each row to a mean square of 1, and then each column by its weight.
    #[requires(width > 0, out.len() == x.len())]
    #[launch(grid = x.len() / width as usize, block = 1024)]
    pub safe fn rms_norm(out: &mut [f32], x: &[f32], weight: &[f32], #[len(weight)] width: u32);

    /// Turns the pairs of each row.
    #[requires(width > 0, width.is_multiple_of(2))]
    #[launch(grid = n.div_ceil(512), block = 256)]
    pub safe fn rotate(
        out: &mut [f32],
        x: &[f32],
        angles: &[f32],
        #[len(angles)] width: u32,
        #[len(out, x)] n: u32,
    );

    /// The activation of a gated layer.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn silu_times(out: &mut [f32], gate: &[f32], up: &[f32], #[len(out, gate, up)] n: u32);

    /// Its threads load and store many times each, which its variant does far more slowly.
    #[requires(width > 0, out.len() == x.len())]
    #[launch(grid = x.len() / width as usize, block = 64)]
    pub safe fn negate_rows(out: &mut [f32], x: &[f32], width: u32);

    /// Adds `update` to `x`.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn add_residual(x: &mut [f32], update: &[f32], #[len(x, update)] n: u32);
}
