//! A two-dimensional stencil.

use graph_runtime::prelude::*;

/// The size and material of a plate.
#[derive(Clone, Copy, Debug, Plain)]
#[repr(C)]
pub struct Plate {
    /// Cells in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// The share of a temperature difference that crosses in one step; at most 0.25.
    pub diffusion: f32,
}

impl Plate {
    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.width as usize * self.height as usize
    }
}

#[cuda_kernels(source = "cuda/heat.cu", module = MODULE)]
unsafe extern "C" {
    /// Advances the temperatures by one step.
    #[requires(from.len() == plate.cells(), to.len() == plate.cells())]
    #[launch(grid = (plate.width.div_ceil(32), plate.height.div_ceil(8)), block = (32, 8))]
    #[twin(diffuse_twin)]
    pub safe fn diffuse(plate: Plate, from: &[f32], to: &mut [f32]);
}

fn diffuse_twin(plate: Plate, from: &[f32], to: &mut [f32]) {
    let (width, height) = (plate.width as usize, plate.height as usize);
    to.copy_from_slice(from);
    for at in (1..height - 1).flat_map(|y| y * width + 1..(y + 1) * width - 1) {
        let around = from[at - 1] + from[at + 1] + from[at - width] + from[at + width];
        to[at] += plate.diffusion * (around - 4.0 * from[at]);
    }
}
