// Quicksort by dynamic parallelism: one block partitions a part, and launches a block for each side.

constexpr unsigned CUTOFF = 4096;

// Sorts up to CUTOFF keys with a bitonic network in shared memory.
__device__ void sort_small(unsigned* keys, unsigned n) {
  __shared__ unsigned padded[CUTOFF];
  for (unsigned at = threadIdx.x; at < CUTOFF; at += blockDim.x) padded[at] = at < n ? keys[at] : ~0u;
  for (unsigned run = 2; run <= CUTOFF; run *= 2)
    for (unsigned gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (unsigned at = threadIdx.x; at < CUTOFF; at += blockDim.x) {
        if (at & gap) continue;
        unsigned low = min(padded[at], padded[at + gap]), high = max(padded[at], padded[at + gap]);
        padded[at] = at & run ? high : low;
        padded[at + gap] = at & run ? low : high;
      }
    }
  __syncthreads();
  for (unsigned at = threadIdx.x; at < n; at += blockDim.x) keys[at] = padded[at];
}

// Takes a place from a counter, with one atomic for all the threads of a warp that want one.
__device__ unsigned take_place(unsigned* counter) {
  unsigned peers = __match_any_sync(__activemask(), (unsigned long long)counter);
  unsigned lane = threadIdx.x % 32, leader = __ffs(peers) - 1, first = 0;
  if (lane == leader) first = atomicAdd(counter, __popc(peers));
  return __shfl_sync(peers, first, leader) + __popc(peers & ((1u << lane) - 1));
}

extern "C" __global__ void quicksort(unsigned* keys, unsigned* scratch, unsigned n, unsigned child_threads,
                                     unsigned* failure) {
  if (n <= CUTOFF) return sort_small(keys, n);
  // The samples are scattered, so that no common order of the keys gives bad pivots.
  unsigned a = keys[n * 2654435761ull % 4294967291u % n], b = keys[n / 2], c = keys[n * 40503ull % 65521 * n / 65521];
  unsigned pivot = max(min(a, b), min(max(a, b), c));

  __shared__ unsigned smaller, larger;
  if (threadIdx.x == 0) smaller = larger = 0;
  __syncthreads();
  for (size_t at = threadIdx.x; at < n; at += blockDim.x) {
    unsigned key = keys[at];
    if (key == pivot) continue;
    unsigned place = take_place(key < pivot ? &smaller : &larger);
    scratch[key < pivot ? place : n - 1 - place] = key;
  }
  __syncthreads();
  for (size_t at = threadIdx.x; at < n; at += blockDim.x)
    keys[at] = at < smaller || at >= n - larger ? scratch[at] : pivot;
  __syncthreads();

  if (threadIdx.x != 0) return;
  unsigned starts[] = {0, n - larger}, sizes[] = {smaller, larger};
  for (int side = 0; side < 2; side++) {
    if (sizes[side] < 2) continue;
    quicksort<<<1, child_threads, 0, cudaStreamFireAndForget>>>(keys + starts[side], scratch + starts[side],
                                                                sizes[side], child_threads, failure);
    // Nothing else would notice that a launch from the device has failed.
    if (cudaError_t error = cudaGetLastError()) atomicCAS(failure, 0, error);
  }
}
