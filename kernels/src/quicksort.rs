//! A recursive sort by dynamic parallelism.

use graph_runtime::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering};

const CUTOFF: usize = 4096;
/// `cudaErrorInvalidConfiguration`.
const INVALID_CONFIGURATION: u32 = 9;

#[cuda_kernels(source = "cuda/quicksort.cu", dynamic_parallelism, module = MODULE)]
unsafe extern "C" {
    /// Sorts `keys`. If a launch from the device fails, its error code goes to `failure`, and the
    /// keys are left partly sorted.
    #[launch(grid = 1, block = 512)]
    #[twin(quicksort_twin)]
    pub safe fn quicksort(
        keys: &mut [u32],
        scratch: &mut [u32],
        #[len(keys, scratch)] n: u32,
        child_threads: u32,
        failure: &AtomicU32,
    );
}

fn quicksort_twin(
    keys: &mut [u32],
    _: &mut [u32],
    _: u32,
    child_threads: u32,
    failure: &AtomicU32,
) {
    if keys.len() <= CUTOFF {
        return keys.sort_unstable();
    }
    let (smaller, _, larger) = keys.select_nth_unstable(keys.len() / 2);
    for side in [smaller, larger] {
        match child_threads {
            1..=1024 => quicksort_twin(side, &mut [], 0, child_threads, failure),
            _ => failure.store(INVALID_CONFIGURATION, Ordering::Relaxed),
        }
    }
}
