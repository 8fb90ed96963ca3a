//! Kernels with the habits of other people's code, for the benchmark. They have no twins.

use graph_runtime::prelude::*;

#[cuda_kernels(source = "cuda/habits.cu", module = MODULE)]
unsafe extern "C" {
    /// Loads and stores in a loop, through `__restrict__` pointers.
    pub safe fn triple(to: &mut [u32], from: &[u32], #[len(to, from)] n: u32);

    /// Has an `assert` and a constant table.
    #[launch(grid = n / 256, block = 256)]
    pub safe fn checked(to: &mut [u32], from: &[u32], #[len(to, from)] n: u32);

    /// Keeps every thread busy for so many cycles, and counts.
    pub safe fn linger(count: &mut u32, cycles: u32);
}
