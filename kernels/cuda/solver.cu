// Vector operations whose scalars stay on the device, so that a solver needs no host round trip.

#include "grid.cuh"

extern "C" __global__ void multiply(const unsigned* offsets, const unsigned* columns, const float* values,
                                    const float* x, float* y, unsigned entries, unsigned n) {
  unsigned row = thread_index();
  if (row >= n) return;
  float sum = 0;
  for (unsigned at = offsets[row]; at < min(offsets[row + 1], entries); at++)
    if (columns[at] < n) sum += values[at] * x[columns[at]];
  y[row] = sum;
}

// One block of 1,024 threads, so that the order of the sum is fixed.
extern "C" __global__ void dot(const float* x, const float* y, float* result, unsigned n) {
  __shared__ float sums[1024];
  float sum = 0;
  for (size_t at = threadIdx.x; at < n; at += 1024) sum += x[at] * y[at];
  sums[threadIdx.x] = sum;
  for (unsigned half = 512; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) *result = sums[0];
}

extern "C" __global__ void add_multiple(float* y, float sign, const float* above, const float* below,
                                        const float* x, unsigned n) {
  unsigned t = thread_index();
  if (t < n) y[t] += sign * (*above / *below) * x[t];
}

extern "C" __global__ void scale_and_add(float* y, const float* above, const float* below, const float* x, unsigned n) {
  unsigned t = thread_index();
  if (t < n) y[t] = x[t] + (*above / *below) * y[t];
}

extern "C" __global__ void judge(const float* residual, const float* initial, float tolerance, float* previous,
                                 unsigned* unconverged, unsigned* judged) {
  *previous = *residual;
  *unconverged = *residual > tolerance * tolerance * *initial;
  ++*judged;
}
