// A file that NVRTC cannot take: it has host code, thrust and the host's STL.

#include <thrust/complex.h>
#include <thrust/device_vector.h>

#include <vector>

namespace waves {

__constant__ float PHASE;

template <class T> __global__ void real_part(T* x, unsigned n) {
  unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t < n) x[t] = thrust::polar<T>(x[t], PHASE).real();
}

// nvcc only compiles the instances of a template that the file uses.
std::vector<float> real_parts(std::vector<float> values) {
  thrust::device_vector<float> x(values.begin(), values.end());
  real_part<<<(x.size() + 255) / 256, 256>>>(x.data().get(), x.size());
  thrust::copy(x.begin(), x.end(), values.begin());
  return values;
}

}  // namespace waves
