// Library code with templates, shared memory and inline assembly.

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

extern "C" __global__ void reduce(float* to, const float* __restrict__ from) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  float sum = Reduce(storage).Sum(from[threadIdx.x]);
  if (threadIdx.x == 0) atomicAdd(to, sum);
}

extern "C" __global__ void scan(int* to, const int* __restrict__ from) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).ExclusiveSum(from[threadIdx.x], to[threadIdx.x]);
}
