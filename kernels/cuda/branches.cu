// Small kernels around a branch, as a particle code has for rebuilding its neighbour lists.

#include "grid.cuh"

extern "C" __device__ void cudaGraphSetConditional(cudaGraphConditionalHandle, unsigned);

extern "C" __global__ void stir(unsigned* x, unsigned add, unsigned n) {
  unsigned t = thread_index();
  if (t < n) x[t] = x[t] * 31 + add;
}

extern "C" __global__ void decide(unsigned* x, unsigned* step, unsigned* flag, unsigned period, unsigned n) {
  unsigned t = thread_index();
  if (t < n) x[t] += t;
  if (t == 0) *flag = ++*step % period == 0;
}

// For the baseline: `decide`, which sets the condition of an if node itself.
extern "C" __global__ void decide_for_node(unsigned* x, unsigned* step, cudaGraphConditionalHandle condition,
                                           unsigned period, unsigned n) {
  unsigned t = thread_index();
  if (t < n) x[t] += t;
  if (t == 0) cudaGraphSetConditional(condition, ++*step % period == 0);
}
