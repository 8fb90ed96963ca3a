//! Integer mixing kernels of chosen sizes and durations.

use graph_runtime::prelude::*;

/// The length of the slices of [`layer`].
pub const LAYER_WORDS: usize = 32 * 256;
/// The length of the data of [`relax`].
pub const RELAX_WORDS: usize = 64 * 256;

#[cuda_kernels(source = "cuda/workloads.cu", module = MODULE)]
unsafe extern "C" {
    /// A stand-in for one small kernel of a decoder.
    #[requires(from.len() == LAYER_WORDS, to.len() == LAYER_WORDS)]
    #[launch(grid = 32, block = 256)]
    #[twin(layer_twin)]
    pub safe fn layer(position: u32, from: &[u32], to: &mut [u32]);

    /// Mixes two distant elements, for a time that grows with `rounds`.
    #[requires(n >= 256 && n.is_power_of_two())]
    #[launch(grid = n / 256, block = 256)]
    #[twin(blend_twin)]
    pub safe fn blend(from: &[u32], to: &mut [u32], rounds: u32, #[len(from, to)] n: u32);

    /// Scrambles each element in place.
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(|data, rounds, _| data.iter_mut().for_each(|x| *x = scramble(*x, rounds)))]
    pub safe fn process(data: &mut [u32], rounds: u32, #[len(data)] n: u32);

    /// Mixes the step number into every element.
    #[requires(data.len() == RELAX_WORDS)]
    #[launch(grid = 64, block = 256)]
    #[twin(relax_twin)]
    pub safe fn relax(data: &mut [u32], step: &u32);

    /// Counts a step, and says whether it was not the last.
    #[launch(grid = 1, block = 1)]
    #[twin(advance_twin)]
    pub safe fn advance(step: &mut u32, unfinished: &mut u32, steps: u32);
}

#[cuda_kernels(source = "cuda/device_loop.cu", dynamic_parallelism, module = CHAIN_MODULE)]
unsafe extern "C" {
    /// Runs [`relax`] until `step` reaches `steps`, by one tail launch for each step.
    #[requires(data.len() == RELAX_WORDS)]
    #[launch(grid = 1, block = 1)]
    #[twin(relax_chain_twin)]
    pub safe fn relax_chain(data: &mut [u32], step: &mut u32, steps: u32, is_first: bool);
}

// Holds the kernel of the benchmark's hand-written while node, which only the driver launches.
#[cuda_kernels(source = "cuda/device_loop.cu", module = WHILE_MODULE)]
unsafe extern "C" {}

fn scramble(x: u32, rounds: u32) -> u32 {
    (0..rounds).fold(x, |x, round| {
        (x ^ (x >> 13))
            .wrapping_mul(2_654_435_761)
            .wrapping_add(round)
    })
}

fn layer_twin(position: u32, from: &[u32], to: &mut [u32]) {
    for (t, to) in to.iter_mut().enumerate() {
        let mixed = from[(t * 33 + 1) % LAYER_WORDS].wrapping_mul(31);
        *to = mixed.wrapping_add(position).wrapping_add(t as u32);
    }
}

fn blend_twin(from: &[u32], to: &mut [u32], rounds: u32, _: u32) {
    for (t, to) in to.iter_mut().enumerate() {
        let far = from[(t + 4099) % from.len()].wrapping_mul(3);
        *to = scramble(from[t].wrapping_add(far), rounds).wrapping_add(t as u32);
    }
}

fn relax_twin(data: &mut [u32], step: &u32) {
    for (t, x) in (0..).zip(data) {
        *x = x.wrapping_mul(31).wrapping_add(*step).wrapping_add(t);
    }
}

fn advance_twin(step: &mut u32, unfinished: &mut u32, steps: u32) {
    *step = step.wrapping_add(1);
    *unfinished = u32::from(*step < steps);
}

fn relax_chain_twin(data: &mut [u32], step: &mut u32, steps: u32, is_first: bool) {
    *step = step.wrapping_add(u32::from(!is_first));
    while *step < steps {
        relax_twin(data, step);
        *step += 1;
    }
}
