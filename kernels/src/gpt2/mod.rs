//! One decode step of GPT-2 in `f32`.
//!
//! A matrix has one row for each output. A KV cache has one entry for each position: the keys of
//! all heads, and then their values.
//!
//! A *normed product* is `weights * x / sqrt(variance(x) + epsilon) + bias`. That is a layer norm
//! and a linear layer in one, once the norm's gain, shift and centring are folded into the weights.

mod float4;
mod twins;

pub use float4::Float4;

use graph_runtime::prelude::*;

/// The numbers in one attention head, in every size of GPT-2.
pub const HEAD_SIZE: usize = 64;

const HEAD_WIDTH: usize = HEAD_SIZE / 4;

#[cuda_kernels(source = "cuda/gpt2.cu", module = MODULE)]
unsafe extern "C" {
    /// Sets `x` to the sum of row `token` of `words` and row `position` of `positions`. A token
    /// past the last row counts as the last.
    #[requires(!x.is_empty(), words.len() >= x.len())]
    #[requires((position as usize) < positions.len() / x.len())]
    #[launch(grid = width.div_ceil(64), block = 64)]
    #[twin(twins::embed)]
    pub safe fn embed(
        position: u32,
        token: &u32,
        words: &[Float4],
        positions: &[Float4],
        x: &mut [Float4],
        #[len(words)] words_len: u32,
        #[len(x)] width: u32,
    );

    /// Writes a third of the normed product to `query`, and the rest to the cache at `position`.
    #[requires(!x.is_empty(), bias.len() == 3 * 4 * x.len())]
    #[requires(weights.len() == bias.len() * x.len())]
    #[requires((position as usize) < cache.len() / (2 * x.len()))]
    #[launch(grid = rows.div_ceil(8), block = 256)]
    #[twin(twins::project_qkv)]
    pub safe fn project_qkv(
        position: u32,
        x: &[Float4],
        weights: &[Float4],
        bias: &[f32],
        epsilon: f32,
        query: &mut [Float4],
        cache: &mut [Float4],
        #[len(x, query)] width: u32,
        #[len(bias)] rows: u32,
    );

    /// Sets `y` to each head's attention over the cache, up to and including `position`.
    #[requires(!query.is_empty(), query.len().is_multiple_of(HEAD_WIDTH))]
    #[requires((position as usize) < cache.len() / (2 * query.len()))]
    #[launch(grid = query.len() / HEAD_WIDTH, block = 512)]
    #[twin(twins::attend)]
    pub safe fn attend(
        position: u32,
        query: &[Float4],
        cache: &[Float4],
        y: &mut [Float4],
        #[len(query, y)] width: u32,
    );

    /// Adds `weights * x + bias` to `y`.
    #[requires(!x.is_empty(), bias.len() == 4 * y.len())]
    #[requires(Some(weights.len()) == bias.len().checked_mul(x.len()))]
    #[launch(grid = bias.len() / 2, block = 256)]
    #[twin(twins::project_residual)]
    pub safe fn project_residual(
        x: &[Float4],
        weights: &[Float4],
        bias: &[f32],
        y: &mut [Float4],
        #[len(x)] width: u32,
    );

    /// Sets `y` to the GELU, in its tanh form, of the normed product.
    #[requires(!x.is_empty(), bias.len() == 4 * y.len())]
    #[requires(weights.len() == bias.len() * x.len())]
    #[launch(grid = rows.div_ceil(8), block = 256)]
    #[twin(twins::project_gelu)]
    pub safe fn project_gelu(
        x: &[Float4],
        weights: &[Float4],
        bias: &[f32],
        epsilon: f32,
        y: &mut [Float4],
        #[len(x)] width: u32,
        #[len(bias)] rows: u32,
    );

    /// Sets `logits` to the normed product.
    #[requires(!x.is_empty(), weights.len() == bias.len() * x.len())]
    #[launch(grid = rows.div_ceil(8), block = 256)]
    #[twin(twins::project_logits)]
    pub safe fn project_logits(
        x: &[Float4],
        weights: &[Float4],
        bias: &[f32],
        epsilon: f32,
        logits: &mut [f32],
        #[len(x)] width: u32,
        #[len(bias, logits)] rows: u32,
    );

    /// Sets `token` to the index of the first greatest logit, passing over NaNs.
    #[launch(grid = 1, block = 1024)]
    #[twin(twins::argmax)]
    pub safe fn argmax(logits: &[f32], token: &mut u32, #[len(logits)] len: u32);
}
