// Kernels with the habits of other people's code, for the benchmark.

#include "grid.cuh"

__constant__ unsigned FACTORS[4] = {3, 5, 7, 11};

extern "C" __global__ void triple(unsigned* __restrict__ to, const unsigned* __restrict__ from, unsigned n) {
  for (unsigned at = thread_index(); at < n; at += gridDim.x * blockDim.x) to[at] = from[at] * 3 + 1;
}

extern "C" __global__ void checked(unsigned* to, const unsigned* from, unsigned n) {
  unsigned t = thread_index();
  assert(t < n);
  to[t] = from[(t + 1) % n] * FACTORS[blockIdx.x % 4] + t;
}

extern "C" __global__ void linger(unsigned* count, unsigned cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
  if (thread_index() == 0) *count += 1;
}

// A library's kernel, whose launcher asks for a programmatic launch.
extern "C" __global__ void smooth_eagerly(float* to, const float* from, unsigned n) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  unsigned t = thread_index();
  if (t < n) to[t] = 0.875f * from[t] + 0.125f * from[(t + 257) % n];
}
