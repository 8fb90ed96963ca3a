//! Linear layers. One row takes a single kernel of ours, and several take cuBLAS.

use graph_runtime::cublas::{self, Cublas};
use graph_runtime::cudarc::cublas::GemmConfig;
use graph_runtime::prelude::*;
use kernels::llama::{self, Attention, Place, Rotation, Tiling};

/// A matrix with a row of `inputs` numbers for each output.
pub struct Linear {
    pub weights: Buffer<bf16>,
    pub inputs: usize,
}

/// An RMS norm and the linear layer after it.
pub struct NormedLinear {
    pub gain: Buffer<bf16>,
    pub epsilon: f32,
    pub linear: Linear,
}

impl Linear {
    /// Adds the product of each row of `x` to that row of `y`.
    #[cuda_graph]
    pub fn add_to(&self, blas: &Cublas, x: &Slice<bf16>, y: &mut Slice<f32>) {
        if self.is_one_kernel(Tiling::RESIDUAL, x.len()) {
            llama::project_residual(x, &self.weights, &mut y);
        } else {
            blas.gemm_mixed(self.gemm(x.len(), 1.0), &self.weights, x, &mut y);
        }
    }

    pub fn outputs(&self) -> usize {
        self.weights.len() / self.inputs
    }

    pub fn is_one_kernel(&self, tiling: Tiling, input_len: usize) -> bool {
        input_len == self.inputs && tiling.admits(self.outputs(), self.inputs, self.weights.len())
    }

    fn gemm(&self, input_len: usize, beta: f32) -> GemmConfig<f32> {
        let product = cublas::linear([self.outputs(), self.inputs], input_len / self.inputs);
        GemmConfig { beta, ..product }
    }
}

/// The rows of a step, as attention needs to know them.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub shape: Attention,
    pub places: &'a Slice<Place>,
    pub rotations: &'a Slice<Rotation>,
}

impl NormedLinear {
    /// The product alone.
    #[cuda_graph]
    pub fn apply(&self, blas: &Cublas, x: &Slice<f32>, y: &mut Slice<f32>) {
        let Self { gain, linear, .. } = self;
        if linear.is_one_kernel(Tiling::NORMED, x.len()) {
            llama::project_logits(x, gain, self.epsilon, &linear.weights, &mut y);
        } else {
            let mut normed = scratch!(bf16, x.len());
            llama::normalize(x, gain, self.epsilon, &mut normed);
            blas.gemm_mixed(linear.gemm(x.len(), 0.0), &linear.weights, &normed, &mut y);
        }
    }

    /// The product as turned queries, and as keys and values in the cache.
    #[cuda_graph]
    pub fn apply_rotated(
        &self,
        blas: &Cublas,
        x: &Slice<f32>,
        rows: Rows<'_>,
        queries: &mut Slice<bf16>,
        cache: &mut Slice<bf16>,
    ) {
        let Self { gain, linear, .. } = self;
        let Rows {
            shape,
            places,
            rotations,
        } = rows;
        if linear.is_one_kernel(Tiling::NORMED, x.len()) {
            llama::project_qkv(
                x,
                gain,
                self.epsilon,
                &linear.weights,
                shape,
                places,
                rotations,
                &mut queries,
                &mut cache,
            );
        } else {
            let mut sums = scratch!(f32, places.len() * linear.outputs());
            self.apply(blas, x, &mut sums);
            llama::rotate(&sums, shape, places, rotations, &mut queries, &mut cache);
        }
    }

    /// The product with each pair of outputs joined by SwiGLU.
    #[cuda_graph]
    pub fn apply_gated(&self, blas: &Cublas, x: &Slice<f32>, y: &mut Slice<bf16>) {
        let Self { gain, linear, .. } = self;
        if linear.is_one_kernel(Tiling::NORMED, x.len()) {
            llama::project_gated(x, gain, self.epsilon, &linear.weights, &mut y);
        } else {
            let mut sums = scratch!(f32, 2 * y.len());
            self.apply(blas, x, &mut sums);
            llama::gate(&sums, &mut y);
        }
    }
}
