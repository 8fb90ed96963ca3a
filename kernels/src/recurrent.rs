//! The activation of a small recurrent network.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/recurrent.cu", module = MODULE)]
unsafe extern "C" {
    /// `state = tanh(sums + input)`.
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(activate_twin)]
    pub safe fn activate(input: f32, sums: &[f32], state: &mut [f32], #[len(sums, state)] n: u32);
}

fn activate_twin(input: f32, sums: &[f32], state: &mut [f32], _: u32) {
    state
        .iter_mut()
        .zip(sums)
        .for_each(|(state, sum)| *state = (sum + input).tanh());
}
