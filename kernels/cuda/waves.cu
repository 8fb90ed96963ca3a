// Sound in two dimensions, on a staggered grid with differences of the fourth order. Cells within
// two of the border stay as they are.

#include "grid.cuh"

// The slope halfway between `field[at - stride]` and `field[at]`.
__device__ float slope(const float* __restrict__ field, size_t at, size_t stride) {
  return 9.f / 8 * (field[at] - field[at - stride]) - 1.f / 24 * (field[at + stride] - field[at - 2 * stride]);
}

// This thread's cell, or 0 if it has none to update.
__device__ size_t inner_cell(unsigned side) {
  unsigned x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
  return x >= 2 && y >= 2 && x + 2 < side && y + 2 < side ? size_t{y} * side + x : 0;
}

extern "C" __global__ void accelerate(float* __restrict__ velocity, const float* __restrict__ pressure, bool is_along_y,
                                      unsigned side) {
  if (size_t at = inner_cell(side)) velocity[at] -= 0.4f * slope(pressure, at, is_along_y ? side : 1);
}

extern "C" __global__ void compress(float* __restrict__ pressure, const float* __restrict__ along_x,
                                    const float* __restrict__ along_y, const float* __restrict__ stiffness,
                                    unsigned side) {
  if (size_t at = inner_cell(side))
    pressure[at] -= 0.4f * stiffness[at] * (slope(along_x, at + 1, 1) + slope(along_y, at + side, side));
}

extern "C" __global__ void listen(float* __restrict__ energy, const float* __restrict__ pressure, unsigned n) {
  unsigned t = thread_index();
  if (t < n) energy[t] += pressure[t] * pressure[t];
}
