#include "grid.cuh"

extern "C" __global__ void activate(float input, const float* sums, float* state, unsigned n) {
  unsigned t = thread_index();
  if (t < n) state[t] = tanhf(sums[t] + input);
}
