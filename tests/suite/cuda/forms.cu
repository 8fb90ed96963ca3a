// One kernel for each way to declare or launch one.

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <listed.cuh>

#include "nested/affine.cuh"

namespace ops {
template <class T, int Factor>
__global__ void scale(T* x, T offset, unsigned n) {
  if (threadIdx.x < n) x[threadIdx.x] = T(float(x[threadIdx.x]) * Factor + float(offset));
}
}  // namespace ops

__global__ void transform(Affine affine, bool negate, const double* bias, double* x, float* total, unsigned n) {
  if (threadIdx.x >= n) return;
  double value = affine.scale * x[threadIdx.x] + affine.shifts[affine.shift & 1] + (bias ? bias[threadIdx.x] : 0);
  x[threadIdx.x] = negate ? -value : value;
  if (total) atomicAdd(total, float(value));
}

__global__ void constants(unsigned* x) { x[0] = FROM_OPTIONS, x[1] = FROM_LISTED_HEADER, x[2] = FROM_NESTED_HEADER; }

__constant__ unsigned WEIGHTS[3];
__device__ unsigned CALLS;

__global__ void weigh(unsigned* x) { *x = *x * WEIGHTS[0] + WEIGHTS[2], CALLS++; }

__global__ void count_call() { CALLS += 100; }

__global__ void report_geometry(unsigned* out) {
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z > 0) return;
  unsigned values[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, 0};
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(values[6]));
  for (int at = 0; at < 7; at++) out[at] = values[at];
}

__global__ void reverse(unsigned* x, unsigned n) {
  extern __shared__ unsigned staged[];
  for (unsigned at = threadIdx.x; at < n; at += blockDim.x) staged[at] = x[at];
  __syncthreads();
  for (unsigned at = threadIdx.x; at < n; at += blockDim.x) x[at] = staged[n - 1 - at];
}

// Each block reports what the next block of its cluster has in shared memory.
__global__ void ask_neighbour(unsigned base, unsigned* out, unsigned n) {
  __shared__ unsigned mine;
  auto cluster = cooperative_groups::this_cluster();
  mine = base + blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}

// Each block reports what the next block of the grid wrote before a barrier across the grid.
__global__ void rotate(unsigned base, unsigned* x, unsigned n) {
  auto grid = cooperative_groups::this_grid();
  x[blockIdx.x] = base + blockIdx.x;
  grid.sync();
  unsigned next = ((volatile unsigned*)x)[(blockIdx.x + 1) % n];
  grid.sync();
  x[blockIdx.x] = next;
}
