//! The kernels of the random programs, and their twins.

use graph_runtime::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[cuda_kernels(source = "tests/random/kernels.cu", module = MODULE)]
unsafe extern "C" {
    #[twin(mix_twin)]
    pub safe fn mix(to: &mut [u32], from: &[u32], salt: u32, cycles: u32, #[len(to, from)] n: u32);

    #[twin(blend_twin)]
    pub safe fn blend(
        to: &mut [u32],
        from: &[u32],
        salt: u32,
        cycles: u32,
        #[len(to, from)] n: u32,
    );

    #[twin(look_up_twin)]
    pub safe fn look_up(
        to: &mut [u32],
        from: &[u32],
        salt: u32,
        cycles: u32,
        #[len(to, from)] n: u32,
    );

    #[twin(add_twin)]
    pub safe fn add(
        to: &[AtomicU32],
        from: &[u32],
        salt: u32,
        cycles: u32,
        #[len(to, from)] n: u32,
    );

    #[twin(decide_twin)]
    pub safe fn decide(
        to: &mut [u32],
        from: &[u32],
        salt: u32,
        cycles: u32,
        #[len(to, from)] n: u32,
    );

    #[requires(counter.len() == 1)]
    #[launch(grid = 1, block = 1)]
    #[twin(count_down_twin)]
    pub safe fn count_down(counter: &mut [u32]);
}

fn mix_twin(to: &mut [u32], from: &[u32], salt: u32, _: u32, _: u32) {
    for (to, from) in to.iter_mut().zip(from.iter().rev()) {
        *to = to.wrapping_mul(31).wrapping_add(*from).wrapping_add(salt);
    }
}

fn blend_twin(to: &mut [u32], from: &[u32], salt: u32, _: u32, _: u32) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = to.wrapping_mul(17).wrapping_add(from ^ salt);
    }
}

fn look_up_twin(to: &mut [u32], from: &[u32], salt: u32, _: u32, _: u32) {
    for (to, from) in to.iter_mut().zip(from) {
        let prime = [3, 5, 7, 11][*from as usize % 4];
        *to = to.wrapping_mul(prime).wrapping_add(salt);
    }
}

fn add_twin(to: &[AtomicU32], from: &[u32], salt: u32, _: u32, _: u32) {
    for (to, from) in to.iter().zip(from) {
        to.fetch_add(from ^ salt, Relaxed);
    }
}

fn decide_twin(to: &mut [u32], from: &[u32], salt: u32, _: u32, _: u32) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = to.wrapping_add(*from).wrapping_add(salt) % 4;
    }
}

fn count_down_twin(counter: &mut [u32]) {
    counter[0] = counter[0].saturating_sub(1);
}
