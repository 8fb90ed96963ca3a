// The loop over `relax` and `advance`, driven from the device without the runtime's help.

#include "workloads.cu"

#ifdef __CUDACC_RDC__
extern "C" __global__ void relax_chain(unsigned* data, unsigned* step, unsigned steps, bool is_first) {
  if (!is_first) ++*step;
  if (*step >= steps) return;
  relax<<<64, 256, 0, cudaStreamFireAndForget>>>(data, step);
  relax_chain<<<1, 1, 0, cudaStreamTailLaunch>>>(data, step, steps, false);
}
#else
extern "C" __device__ void cudaGraphSetConditional(cudaGraphConditionalHandle, unsigned);

extern "C" __global__ void advance_loop(unsigned* step, unsigned steps, cudaGraphConditionalHandle loop) {
  cudaGraphSetConditional(loop, ++*step < steps);
}
#endif
