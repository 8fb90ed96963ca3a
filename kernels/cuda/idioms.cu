// The kernels between a transformer's products, as inference engines write them: every input is
// `const __restrict__`, and each has a grid-stride loop or a block reduction.

#include "grid.cuh"

// One block for each row.
extern "C" __global__ void rms_norm(float* __restrict__ out, const float* __restrict__ x,
                                    const float* __restrict__ weight, unsigned width) {
  __shared__ float sums[32];
  x += blockIdx.x * width;
  out += blockIdx.x * width;
  float sum = 0;
  for (unsigned at = threadIdx.x; at < width; at += blockDim.x) sum += x[at] * x[at];
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_xor_sync(~0u, sum, offset);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0;
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_xor_sync(~0u, sum, offset);
  float scale = rsqrtf(sum / width + 1e-5f);
  for (unsigned at = threadIdx.x; at < width; at += blockDim.x) out[at] = x[at] * scale * weight[at];
}

// Turns each pair of elements by its angle, whose cosine and sine are a pair of `angles`.
extern "C" __global__ void rotate(float* __restrict__ out, const float* __restrict__ x,
                                  const float* __restrict__ angles, unsigned width, unsigned n) {
  for (unsigned at = 2 * thread_index(); at + 1 < n; at += 2 * gridDim.x * blockDim.x) {
    float cosine = angles[at % width], sine = angles[at % width + 1];
    out[at] = x[at] * cosine - x[at + 1] * sine;
    out[at + 1] = x[at] * sine + x[at + 1] * cosine;
  }
}

extern "C" __global__ void silu_times(float* __restrict__ out, const float* __restrict__ gate,
                                      const float* __restrict__ up, unsigned n) {
  for (unsigned at = thread_index(); at < n; at += gridDim.x * blockDim.x)
    out[at] = gate[at] / (1 + __expf(-gate[at])) * up[at];
}

extern "C" __global__ void add_residual(float* __restrict__ x, const float* __restrict__ update, unsigned n) {
  for (unsigned at = thread_index(); at < n; at += gridDim.x * blockDim.x) x[at] += update[at];
}

// Each block has one row, and 64 threads. With read-only loads, those of all the unrolled passes are in flight at once.
extern "C" __global__ void negate_rows(float* __restrict__ out, const float* __restrict__ x, unsigned width) {
  x += blockIdx.x * width;
  out += blockIdx.x * width;
#pragma unroll 16
  for (int at = threadIdx.x; at < (int)width; at += 64) out[at] = -x[at];
}
