//! Training a perceptron of several layers, for the benchmark. The kernels have no twins.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/training.cu", module = MODULE)]
unsafe extern "C" {
    /// Multiplies row-major matrices. The sizes are those after any transposition.
    #[requires(out.len() == rows as usize * columns as usize)]
    #[requires(a.len() == rows as usize * depth as usize)]
    #[requires(b.len() == depth as usize * columns as usize)]
    #[launch(grid = (columns.div_ceil(16), rows.div_ceil(16)), block = (16, 16))]
    pub safe fn matrix_product(
        out: &mut [f32],
        a: &[f32],
        transpose_a: bool,
        b: &[f32],
        transpose_b: bool,
        rows: u32,
        columns: u32,
        depth: u32,
    );

    /// Adds `bias` to each row, and with `rectify` makes negative results 0.
    #[requires(columns > 0)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn add_bias(
        values: &mut [f32],
        bias: &[f32],
        rectify: bool,
        #[len(bias)] columns: u32,
        #[len(values)] n: u32,
    );

    /// The gradient of the mean cross-entropy after a softmax.
    #[requires(classes > 0, logits.len() == labels.len() * classes as usize)]
    #[requires(gradient.len() == logits.len())]
    #[launch(grid = rows.div_ceil(256), block = 256)]
    pub safe fn loss_gradient(
        gradient: &mut [f32],
        logits: &[f32],
        labels: &[u32],
        classes: u32,
        #[len(labels)] rows: u32,
    );

    /// Clears the gradient where the rectifier's output was 0.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn rectifier_gradient(
        gradient: &mut [f32],
        output: &[f32],
        #[len(gradient, output)] n: u32,
    );

    /// The sum of each column.
    #[requires(matrix.len() == rows as usize * sums.len())]
    #[launch(grid = columns.div_ceil(256), block = 256)]
    pub safe fn column_sums(sums: &mut [f32], matrix: &[f32], rows: u32, #[len(sums)] columns: u32);

    /// Adds 1.
    #[launch(grid = 1, block = 1)]
    pub safe fn count_step(step: &mut f32);

    /// One update by Adam, with the usual constants. Steps count from 1.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn adam(
        parameters: &mut [f32],
        means: &mut [f32],
        squares: &mut [f32],
        gradients: &[f32],
        step: &f32,
        #[len(parameters, means, squares, gradients)] n: u32,
    );
}
