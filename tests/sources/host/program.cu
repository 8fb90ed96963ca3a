// A whole program, as people have them: kernels among host code, the host's headers and a `main`.

#include <cub/cub.cuh>
#include <iostream>
#include <thrust/complex.h>
#include <vector>

#include "gain.h"

namespace ops {
__constant__ float OFFSETS[2];

template <class T, int THREADS> __global__ void total(const T* x, T* sum) {
  using Reduce = cub::BlockReduce<T, THREADS>;
  __shared__ typename Reduce::TempStorage room;
  T all = Reduce(room).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *sum = all;
}
}  // namespace ops

namespace {
__global__ void square(float* x) {
  thrust::complex<float> z(x[0] + ops::OFFSETS[0], x[1] + ops::OFFSETS[1]);
  z *= z * GAIN;
  x[0] = z.real(), x[1] = z.imag();
}
}  // namespace

int main() {
  std::vector<float> x(2);
  square<<<1, 1>>>(x.data());
  std::cout << x[0] << std::endl;
}
