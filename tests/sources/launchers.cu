// Kernels with the host functions that launch them.

#include <cuda_runtime.h>

#define CHECKED(launch) do { launch; cudaGetLastError(); } while (0)
#define LAUNCH(x) CHECKED((bump<<<1, 1>>>(x)))
#define LAUNCH_IF(x) if (x) { LAUNCH(x); }
#define LAUNCHER(T) \
  extern "C" void launch_##T(T* x) { bump<<<1, 1>>>(x); }

inline int blocks_for(int n) { return (n + 255) / 256; }

namespace ops {
template <class T> static __global__ void bump(T* x) {
  if (threadIdx.x == 0) { *x += '{'; }
}

template <class T> int launch(T* x, int n, cudaStream_t stream) {
#ifdef VERBOSE
  puts("}");
#endif
  if (n > 0) {
    bump<T><<<blocks_for(n), 256, 0, stream>>>(x);
  }
  return cudaStreamSynchronize(stream);
}

struct Layer {
  void run(float* x) const { LAUNCH_IF(x) }
};

LAUNCHER(int)

struct Eager {
  int count;
  Eager(int* x) : count{1} { bump<<<1, 1>>>(x); }
};

__host__ void marked(int* x) { bump<<<1, 1>>>(x); }
auto trailing(int* x) -> void { bump<<<1, 1>>>(x); }
void spaced(int* x) { bump << <1, 1 >> > (x); }

void either(int* x, int n) {
#ifdef WIDE
  if (n > 2) {
#else
  if (n > 1) {
#endif
    bump<<<1, 1>>>(x);
  }
}

__global__ void last(float*) {}
}  // namespace ops

int main() { return ops::launch<float>(nullptr, 0, 0); }

static_assert(__LINE__ == 58, "lines keep their numbers");
