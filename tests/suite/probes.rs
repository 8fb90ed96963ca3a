//! Small kernels whose effects show order, staleness and overlap.

use graph_runtime::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering};

/// Microseconds that are far longer than it takes the host to issue the next operation.
pub const SLOW: u32 = 20_000;

#[cuda_kernels(source = "cuda/probes.cu", module = PROBES)]
unsafe extern "C" {
    #[twin(|x, by, _| x.iter_mut().for_each(|x| *x = x.wrapping_add(by)))]
    pub safe fn add(x: &mut [u32], by: u32, #[len(x)] n: u32);

    /// Appends a decimal digit to each element, which spells out the order of the calls.
    #[launch(grid = n.div_ceil(64), block = 64)]
    #[twin(|x, digit, _| x.iter_mut().for_each(|x| *x = x.wrapping_mul(10).wrapping_add(digit)))]
    pub safe fn append(x: &mut [u32], digit: u32, #[len(x)] n: u32);

    #[launch(grid = 1, block = 64)]
    #[twin(|x, value, _, _| x.fill(value))]
    pub safe fn slow_set(x: &mut [u32], value: u32, microseconds: u32, #[len(x)] n: u32);

    #[launch(grid = 1, block = 64)]
    #[twin(|to, from, _, _| to.copy_from_slice(from))]
    pub safe fn slow_copy(to: &mut [u32], from: &[u32], microseconds: u32, #[len(to, from)] n: u32);

    #[launch(grid = 1, block = 1)]
    #[twin(|counter| *counter = counter.saturating_sub(1))]
    pub safe fn count_down(counter: &mut u32);

    #[launch(grid = 2, block = 32)]
    #[twin(|total, x, _| _ = total.fetch_add(x.iter().sum(), Ordering::Relaxed))]
    pub safe fn tally(total: &AtomicU32, x: &[u32], #[len(x)] n: u32);

    /// # Safety
    /// `at` is in bounds, and nothing unordered touches that element.
    #[launch(grid = 1, block = 1)]
    #[twin(poke_twin)]
    pub fn poke(x: *mut u32, at: i64, value: u32);

    #[requires(table.len() >= 16 && key.len() == 1 && found.len() == 1 && stride == 1)]
    #[launch(grid = 1, block = 1)]
    pub safe fn look_up(table: &[u32], key: &[u32], found: &mut [u32], stride: u32);
}

unsafe fn poke_twin(x: *mut u32, at: i64, value: u32) {
    // SAFETY: the kernel's caller has promised that `at` is in bounds.
    unsafe { x.offset(at as isize).write(value) };
}

/// Adds to every element.
pub fn bump(x: &mut Slice<u32>, by: u32) -> impl Operation + '_ {
    add(x, by).grid(1).block(64)
}
