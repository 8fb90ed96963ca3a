// Varied real code. Kernels whose names start with `plain_` must keep plain edges.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ unsigned counter;
__device__ float table[64];
__constant__ float weights[4];

__device__ __noinline__ float cached(const float* __restrict__ x, int i) { return __ldg(x + i); }
__device__ __noinline__ float innermost(const float* x, int i) { return x[i]; }
__device__ __noinline__ float middle(const float* x, int i) { return innermost(x, i) + x[i + 1]; }
__device__ __noinline__ int descend(const int* x, int i) {
  return i < 2 ? x[i] : descend(x, i - 1) * descend(x, i - 2);
}
__device__ __noinline__ float weighted(int i) { return weights[i % 4]; }
__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float halved(float x) { return x / 2; }

extern "C" {

__global__ void empty() {}

__global__ void __launch_bounds__(128, 2) scale(float4* to, const float4* __restrict__ from) {
  float4 v = from[threadIdx.x];
  to[threadIdx.x] = make_float4(v.x * 2, v.y, v.z, v.w);
}

__global__ void halves(__half2* to, const __half2* __restrict__ a, const __nv_bfloat16* b) {
  int t = threadIdx.x;
  to[t] = __hfma2(a[t], h2exp(a[t + 1]), __float2half2_rn(__bfloat162float(b[t])));
}

__global__ void math(float* x, double* y) {
  int t = threadIdx.x;
  x[t] = sinf(x[t]) + erff(x[t + 1]) + rsqrtf(x[t + 2]);
  y[t] = exp(y[t]);
}

__global__ void assembly(unsigned* to, const unsigned* from) {
  unsigned value;
  asm volatile("{ .reg .pred p; setp.ne.u64 p, %1, 0; /* } */ mov.u32 %0, 0;"
               "@p ld.global.nc.L1::no_allocate.u32 %0, [%1]; }"
               : "=r"(value)
               : "l"(from));
  to[threadIdx.x] = __shfl_xor_sync(~0u, value, 1) + __popc(__ballot_sync(~0u, value));
}

__global__ void calls(float* to, const float* x, const int* n) {
  to[threadIdx.x] = middle(x, threadIdx.x) + descend(n, *n);
}

__global__ void variables(float* to) {
  __shared__ float tile[32];
  extern __shared__ float rest[];
  tile[threadIdx.x] = rest[threadIdx.x] = table[atomicAdd(&counter, 1) % 64];
  __syncthreads();
  to[threadIdx.x] = tile[31 - threadIdx.x] + rest[0];
}

__global__ void dot(float* __restrict__ to, const float* __restrict__ x, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 256) sum += x[i] * x[i];
  to[threadIdx.x] = sum;
}

__global__ void printing(int n) { printf("{ %d; // .entry\n", n); }
__global__ void asserting(float* __restrict__ to, const float* __restrict__ x, int n) {
  assert(threadIdx.x < n);
  to[threadIdx.x] = x[threadIdx.x];
}
__global__ void constant(float* to) { *to = weighted(threadIdx.x); }

__global__ void strided_row(float* __restrict__ to, const float* __restrict__ x, int n) {
  for (int i = threadIdx.x; i < n; i += 256) to[i] = x[i] * 2;
}
__global__ void plain_callee(float* to, const float* x) { *to = cached(x, threadIdx.x); }
__global__ void plain_indirect(float* x, int n) {
  float (*volatile function)(float) = n ? twice : halved;
  *x = function(*x);
}
__global__ void plain_texture(float* to, cudaTextureObject_t from) {
  *to = tex1Dfetch<float>(from, threadIdx.x);
}
__global__ void plain_surface(float* to, cudaSurfaceObject_t from) {
  *to = surf1Dread<float>(from, 0);
}
}
