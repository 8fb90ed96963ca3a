// Three small kernels, each taking the pass number. `left` and `right` can run side by side.

#include "grid.cuh"

extern "C" __global__ void first(unsigned i, unsigned* a, const unsigned* b, const unsigned* c, unsigned n) {
  unsigned t = thread_index();
  if (t < n) a[t] = a[t] * 31 + b[t] + c[t * 32] + i;
}

extern "C" __global__ void left(unsigned i, const unsigned* a, unsigned* b, unsigned n) {
  unsigned t = thread_index();
  if (t < n) b[t] = b[t] * 17 + (a[t] ^ i);
}

extern "C" __global__ void right(unsigned i, const unsigned* a, unsigned* c, unsigned n) {
  unsigned t = thread_index();
  if (t < n) c[t] = c[t] * 13 + a[t % 512] + i * t;
}
