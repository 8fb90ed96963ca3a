//! Llama in `bf16`, with sums and the residual in `f32`.
//!
//! Activations have a *row* for each token of a step, and a matrix has a row for each output. The
//! `project_*` kernels do a whole product, and the work around it, for one token. With more tokens
//! cuBLAS does the products, between [`normalize`] and [`rotate`] or [`gate`].
//!
//! Outputs that are used together are neighbours: the two numbers that a rotation mixes, and a gate
//! with the number that it scales. A cache entry holds one position's keys and then its values.

mod shapes;
mod twins;

pub use shapes::{Attention, HEAD_SIZES, Place, Rotation, Tiling};

use graph_runtime::prelude::*;

/// The candidates that [`nominate`] gives for each row.
pub const NOMINEES: usize = 128;

#[cuda_kernels(source = "cuda/llama/llama.cu", module = MODULE)]
unsafe extern "C" {
    /// Starts a row for each of `tokens`, which follow one another from the place `first`.
    /// `frequencies` are in turns for each position. A token past the vocabulary counts as the last.
    #[requires(vocabulary > 0, words.len() == vocabulary as usize * width as usize)]
    #[requires(places.len() == tokens.len(), Some(x.len()) == tokens.len().checked_mul(width as usize))]
    #[requires(Some(rotations.len()) == tokens.len().checked_mul(frequencies.len()))]
    #[launch(grid = (tokens.len(), width.max(pairs).div_ceil(256)), block = 256)]
    #[twin(twins::embed)]
    pub safe fn embed(
        tokens: &[u32],
        first: Place,
        words: &[bf16],
        frequencies: &[f64],
        x: &mut [f32],
        places: &mut [Place],
        rotations: &mut [Rotation],
        vocabulary: u32,
        width: u32,
        #[len(frequencies)] pairs: u32,
    );

    /// [`normalize`], a product and [`rotate`], for one row.
    #[requires(shape.is_valid(), Tiling::NORMED.admits(shape.outputs(), x.len(), weights.len()))]
    #[requires(x.is_aligned_to(16), gain.is_aligned_to(16), weights.is_aligned_to(16))]
    #[requires(rotations.len() == shape.pairs(), queries.len() == shape.queries())]
    #[requires(cache.len() == shape.cache_len())]
    #[launch(grid = Tiling::NORMED.grid(shape.outputs(), width), block = Tiling::NORMED.block(width))]
    #[programmatic(early(gain, weights))]
    #[twin(twins::project_qkv)]
    pub safe fn project_qkv(
        x: &[f32],
        gain: &[bf16],
        epsilon: f32,
        weights: &[bf16],
        shape: Attention,
        place: &Place,
        rotations: &[Rotation],
        queries: &mut [bf16],
        cache: &mut [bf16],
        #[len(x, gain)] width: u32,
    );

    /// [`normalize`], a product and [`gate`], for one row.
    #[requires(Tiling::NORMED.admits(2 * y.len(), x.len(), weights.len()))]
    #[requires(x.is_aligned_to(16), gain.is_aligned_to(16), weights.is_aligned_to(16))]
    #[launch(grid = Tiling::NORMED.grid(2 * y.len(), width), block = Tiling::NORMED.block(width))]
    #[programmatic(early(gain, weights))]
    #[twin(twins::project_gated)]
    pub safe fn project_gated(
        x: &[f32],
        gain: &[bf16],
        epsilon: f32,
        weights: &[bf16],
        y: &mut [bf16],
        #[len(x, gain)] width: u32,
        #[len(y)] pairs: u32,
    );

    /// [`normalize`] and a product, for one row.
    #[requires(Tiling::NORMED.admits(y.len(), x.len(), weights.len()))]
    #[requires(x.is_aligned_to(16), gain.is_aligned_to(16), weights.is_aligned_to(16))]
    #[launch(grid = Tiling::NORMED.grid(y.len(), width), block = Tiling::NORMED.block(width))]
    #[programmatic(early(gain, weights))]
    #[twin(twins::project_logits)]
    pub safe fn project_logits(
        x: &[f32],
        gain: &[bf16],
        epsilon: f32,
        weights: &[bf16],
        y: &mut [f32],
        #[len(x, gain)] width: u32,
        #[len(y)] rows: u32,
    );

    /// Adds a product to `y`, for one row.
    #[requires(Tiling::RESIDUAL.admits(y.len(), x.len(), weights.len()))]
    #[requires(x.is_aligned_to(16), weights.is_aligned_to(16))]
    #[launch(grid = Tiling::RESIDUAL.grid(y.len(), width), block = Tiling::RESIDUAL.block(width))]
    #[programmatic(early(weights))]
    #[twin(twins::project_residual)]
    pub safe fn project_residual(
        x: &[bf16],
        weights: &[bf16],
        y: &mut [f32],
        #[len(x)] width: u32,
        #[len(y)] rows: u32,
    );

    /// Sets each row of `y` to `gain * x / sqrt(mean(x * x) + epsilon)`.
    #[requires(width > 0, x.len().is_multiple_of(gain.len()), y.len() == x.len())]
    #[launch(grid = x.len() / gain.len(), block = 1024)]
    #[twin(twins::normalize)]
    pub safe fn normalize(
        x: &[f32],
        gain: &[bf16],
        epsilon: f32,
        y: &mut [bf16],
        #[len(gain)] width: u32,
    );

    /// Splits each row of `sums` into queries, keys and values, and turns the first two. The keys
    /// and values go to the row's place in the cache.
    #[requires(shape.is_valid(), cache.len() == shape.cache_len())]
    #[requires(sums.len() == places.len() * shape.outputs())]
    #[requires(rotations.len() == places.len() * shape.pairs())]
    #[requires(queries.len() == places.len() * shape.queries())]
    #[launch(grid = (places.len(), shape.outputs().div_ceil(256)), block = 256)]
    #[twin(twins::rotate)]
    pub safe fn rotate(
        sums: &[f32],
        shape: Attention,
        places: &[Place],
        rotations: &[Rotation],
        queries: &mut [bf16],
        cache: &mut [bf16],
    );

    /// Sets `y` to `silu(gate) * up` for each pair of `sums`.
    #[requires(sums.len() == 2 * y.len())]
    #[launch(grid = len.div_ceil(256), block = 256)]
    #[twin(twins::gate)]
    pub safe fn gate(sums: &[f32], y: &mut [bf16], #[len(y)] len: usize);

    /// Sets each row of `y` to its attention over its slot, up to and including its position.
    #[requires(shape.is_valid(), cache.len() == shape.cache_len())]
    #[requires(queries.len() == places.len() * shape.queries(), y.len() == queries.len())]
    #[requires(queries.is_aligned_to(16), cache.is_aligned_to(16))]
    #[launch(grid = (places.len(), shape.heads), block = 512)]
    #[twin(twins::attend)]
    pub safe fn attend(
        queries: &[bf16],
        cache: &[bf16],
        shape: Attention,
        places: &[Place],
        y: &mut [bf16],
    );

    /// Finds the best token in each of [`NOMINEES`] parts of each row. With a temperature, the
    /// scores get noise that depends on the row's seed and position and on the token.
    #[requires(Some(logits.len()) == places.len().checked_mul(vocabulary as usize))]
    #[requires(candidates.len() == places.len() * NOMINEES)]
    #[launch(grid = (places.len(), NOMINEES), block = 256)]
    #[twin(twins::nominate)]
    pub safe fn nominate(
        logits: &[f32],
        places: &[Place],
        temperature: f32,
        candidates: &mut [u64],
        vocabulary: u32,
    );

    /// Sets each row's slot of `tokens` to its best candidate, or `u32::MAX` if all logits were NaN.
    #[requires(candidates.len() == places.len() * NOMINEES)]
    #[launch(grid = places.len(), block = 32)]
    #[twin(twins::elect)]
    pub safe fn elect(
        candidates: &[u64],
        places: &[Place],
        tokens: &mut [u32],
        #[len(tokens)] slots: u32,
    );
}
