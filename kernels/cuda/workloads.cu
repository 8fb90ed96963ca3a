// Integer mixing kernels of chosen sizes and durations, for the benchmark and the copy examples.

#include "grid.cuh"

__device__ unsigned scramble(unsigned x, unsigned rounds) {
  for (unsigned r = 0; r < rounds; r++) x = (x ^ (x >> 13)) * 2654435761u + r;
  return x;
}

extern "C" __global__ void layer(unsigned position, const unsigned* from, unsigned* to) {
  unsigned t = thread_index();
  to[t] = from[(t * 33 + 1) % 8192] * 31 + position + t;
}

extern "C" __global__ void blend(const unsigned* from, unsigned* to, unsigned rounds, unsigned n) {
  unsigned t = thread_index();
  to[t] = scramble(from[t] + 3 * from[(t + 4099) & (n - 1)], rounds) + t;
}

extern "C" __global__ void process(unsigned* data, unsigned rounds, unsigned n) {
  unsigned t = thread_index();
  if (t < n) data[t] = scramble(data[t], rounds);
}

extern "C" __global__ void relax(unsigned* data, const unsigned* step) {
  unsigned t = thread_index();
  data[t] = data[t] * 31 + *step + t;
}

extern "C" __global__ void advance(unsigned* step, unsigned* unfinished, unsigned steps) {
  *unfinished = ++*step < steps;
}
