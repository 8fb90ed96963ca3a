// Small kernels whose effects show order, staleness and overlap.

#define EACH(at, n) for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < n; at += gridDim.x * blockDim.x)

__device__ void dawdle(unsigned microseconds) {
  for (long long start = clock64(); clock64() - start < 1500ll * microseconds;) {}
}

extern "C" __global__ void add(unsigned* x, unsigned by, unsigned n) { EACH(at, n) x[at] += by; }

extern "C" __global__ void append(unsigned* x, unsigned digit, unsigned n) { EACH(at, n) x[at] = x[at] * 10 + digit; }

extern "C" __global__ void slow_set(unsigned* x, unsigned value, unsigned microseconds, unsigned n) {
  dawdle(microseconds);
  EACH(at, n) x[at] = value;
}

extern "C" __global__ void slow_copy(unsigned* to, const unsigned* from, unsigned microseconds, unsigned n) {
  dawdle(microseconds);
  EACH(at, n) to[at] = ((const volatile unsigned*)from)[at];
}

extern "C" __global__ void count_down(unsigned* counter) { *counter -= *counter > 0; }

extern "C" __global__ void tally(unsigned* total, const unsigned* x, unsigned n) { EACH(at, n) atomicAdd(total, x[at]); }

extern "C" __global__ void poke(unsigned* x, long long at, unsigned value) { x[at] = value; }

// ptxas moves this kernel's first load to its very start.
extern "C" __global__ void look_up(const unsigned* __restrict__ table, const unsigned* __restrict__ key,
                                   unsigned* __restrict__ found, unsigned stride) {
  unsigned t = blockIdx.x * blockDim.x + threadIdx.x, sum = 0, at = *key;
  for (int row = 0; row < 8; row++) sum += table[t + row * stride + at % 8];
  found[t] = sum + at;
}
