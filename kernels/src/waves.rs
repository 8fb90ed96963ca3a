//! Sound on a square grid, for the benchmark. The kernels have no twins.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/waves.cu", module = MODULE)]
unsafe extern "C" {
    /// Advances one component of the velocity.
    #[requires(velocity.len() == (side as usize).pow(2), pressure.len() == velocity.len())]
    #[launch(grid = (side.div_ceil(32), side.div_ceil(8)), block = (32, 8))]
    pub safe fn accelerate(velocity: &mut [f32], pressure: &[f32], is_along_y: bool, side: u32);

    /// Advances the pressure. It is stable where the stiffness is at most 2.
    #[requires(pressure.len() == (side as usize).pow(2), stiffness.len() == pressure.len())]
    #[requires(along_x.len() == pressure.len(), along_y.len() == pressure.len())]
    #[launch(grid = (side.div_ceil(32), side.div_ceil(8)), block = (32, 8))]
    pub safe fn compress(
        pressure: &mut [f32],
        along_x: &[f32],
        along_y: &[f32],
        stiffness: &[f32],
        side: u32,
    );

    /// Adds the square of each pressure.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn listen(energy: &mut [f32], pressure: &[f32], #[len(energy, pressure)] n: u32);
}
