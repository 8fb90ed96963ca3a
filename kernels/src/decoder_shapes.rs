//! Kernels with the shapes of a Llama decoder's, for the benchmark. They have no twins.

use graph_runtime::bf16;
use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/decoder_shapes.cu", module = MODULE)]
unsafe extern "C" {
    /// Multiplies by a row-major matrix.
    #[requires(matrix.len() == out.len() * input.len(), out.len().is_multiple_of(4), columns.is_multiple_of(8))]
    #[requires(matrix.is_aligned_to(16), input.is_aligned_to(16))]
    #[launch(grid = out.len() / 4, block = 128)]
    pub safe fn matrix_vector(
        out: &mut [bf16],
        matrix: &[bf16],
        input: &[bf16],
        #[len(input)] columns: u32,
    );

    /// Scales each group of `size` elements to a mean square of 1.
    #[requires(size > 0, input.len() == out.len())]
    #[launch(grid = out.len() / size as usize, block = 256)]
    pub safe fn unit_groups(out: &mut [bf16], input: &[bf16], size: u32);

    /// Halves `sum`, and adds a bounded function of `input`.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn squash_into(sum: &mut [bf16], input: &[bf16], #[len(sum, input)] n: u32);

    /// A function of `input` alone.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn squash(out: &mut [bf16], input: &[bf16], #[len(out, input)] n: u32);

    /// Makes up small weights.
    #[launch(grid = n.div_ceil(256), block = 256)]
    pub safe fn scatter_weights(weights: &mut [bf16], seed: u32, #[len(weights)] n: u32);
}
