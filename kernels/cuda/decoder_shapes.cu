// The kernels of a step with the shapes of a Llama decoder: products, and small kernels that stand
// for the rest. They are written plainly, with nothing fused.

#include <cuda_bf16.h>

#include "grid.cuh"

using bf16 = __nv_bfloat16;

__device__ float sum_over_warp(float value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

// A warp for each row, in blocks of four warps. A thread takes eight columns at a time.
extern "C" __global__ void matrix_vector(bf16* out, const bf16* matrix, const bf16* in, unsigned columns) {
  unsigned row = thread_index() / 32, lane = threadIdx.x % 32;
  auto weights = reinterpret_cast<const uint4*>(matrix + size_t{row} * columns);
  float total = 0;
#pragma unroll 4
  for (unsigned at = lane; at < columns / 8; at += 32) {
    uint4 eight[] = {weights[at], reinterpret_cast<const uint4*>(in)[at]};
    auto values = reinterpret_cast<const bf16*>(eight);
    for (int k = 0; k < 8; k++) total += float(values[k]) * float(values[8 + k]);
  }
  total = sum_over_warp(total);
  if (lane == 0) out[row] = total;
}

// Scales each group of `size` to a mean square of 1, with a block of 256 for each group. It stands
// for the norms and for attention.
extern "C" __global__ void unit_groups(bf16* out, const bf16* in, unsigned size) {
  __shared__ float of_warp[8];
  size_t first = size_t{blockIdx.x} * size;
  float squares = 0;
  for (unsigned at = threadIdx.x; at < size; at += 256) squares += float(in[first + at]) * float(in[first + at]);
  squares = sum_over_warp(squares);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = squares;
  __syncthreads();
  float factor = rsqrtf(sum_over_warp(of_warp[threadIdx.x % 8]) / (4 * size) + 1e-5f);
  for (unsigned at = threadIdx.x; at < size; at += 256) out[first + at] = float(in[first + at]) * factor;
}

// Stands for the rotation, the gate and the residual.
__device__ void squash_one(bf16* out, const bf16* old, const bf16* in, unsigned n) {
  unsigned t = thread_index();
  if (t < n) out[t] = float(old[t]) / 2 + tanhf(float(in[t])) + 0.01f;
}

extern "C" __global__ void squash_into(bf16* sum, const bf16* in, unsigned n) { squash_one(sum, sum, in, n); }

// The same for a result that keeps nothing of what was there.
extern "C" __global__ void squash(bf16* out, const bf16* in, unsigned n) { squash_one(out, in, in, n); }

extern "C" __global__ void scatter_weights(bf16* weights, unsigned seed, unsigned n) {
  unsigned t = thread_index(), bits = (t + seed) * 2654435761u;
  if (t < n) weights[t] = (int((bits ^ bits >> 15) % 201) - 100) / 2000.f;
}
