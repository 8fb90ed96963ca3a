//! Three small kernels, of which two can run side by side.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/fork_join.cu", module = MODULE)]
unsafe extern "C" {
    /// Mixes `b` and every 32nd element of `c` into `a`.
    #[requires(c.len() == 32 * a.len())]
    #[twin(first_twin)]
    pub safe fn first(i: u32, a: &mut [u32], b: &[u32], c: &[u32], #[len(a, b)] n: u32);

    /// Mixes `a` into `b`.
    #[twin(left_twin)]
    pub safe fn left(i: u32, a: &[u32], b: &mut [u32], #[len(a, b)] n: u32);

    /// Mixes `a`, repeated, into `c`.
    #[requires(a.len() == 512)]
    #[twin(right_twin)]
    pub safe fn right(i: u32, a: &[u32], c: &mut [u32], #[len(c)] n: u32);
}

fn first_twin(i: u32, a: &mut [u32], b: &[u32], c: &[u32], _: u32) {
    for (t, a) in a.iter_mut().enumerate() {
        *a = a
            .wrapping_mul(31)
            .wrapping_add(b[t])
            .wrapping_add(c[t * 32])
            .wrapping_add(i);
    }
}

fn left_twin(i: u32, a: &[u32], b: &mut [u32], _: u32) {
    for (a, b) in a.iter().zip(b) {
        *b = b.wrapping_mul(17).wrapping_add(a ^ i);
    }
}

fn right_twin(i: u32, a: &[u32], c: &mut [u32], _: u32) {
    for ((t, c), a) in (0..).zip(c).zip(a.iter().cycle()) {
        *c = c
            .wrapping_mul(13)
            .wrapping_add(*a)
            .wrapping_add(i.wrapping_mul(t));
    }
}
