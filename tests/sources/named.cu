// Kernels whose linker names are all mangled.

enum Mode { ADD, SUBTRACT };

static __global__ void hidden(float* x) { *x = 1; }
__global__ void overloaded(float* x) { *x = 2; }
__global__ void overloaded(const unsigned* x, long long n) {}
__global__ void overloaded(double* x) { *x = 3; }

__global__ void either(float* x) { *x = 5; }
__global__ void either(const float* x) {}

namespace {
__global__ void anonymous(float* x) { *x = 4; }
}

namespace ops {
__device__ float BIAS;

template <class T, unsigned N, bool Flag, Mode M> __global__ void apply(T* x) { *x = N + BIAS; }
}

void launch_all() {
  hidden<<<1, 1>>>(nullptr);
  anonymous<<<1, 1>>>(nullptr);
  ops::apply<float, 5, true, SUBTRACT><<<1, 1>>>(nullptr);
  ops::apply<float, 6, true, SUBTRACT><<<1, 1>>>(nullptr);
}
