// Eight numbers at a time, since eight bf16 make one 16-byte load.
#pragma once
#include <cuda_bf16.h>

using bf16 = __nv_bfloat16;

struct Eight {
    float at[8];
};

__device__ inline Eight widen(uint4 packed) {
    unsigned pairs[4] = {packed.x, packed.y, packed.z, packed.w};
    Eight wide;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        wide.at[2 * i] = __uint_as_float(pairs[i] << 16);
        wide.at[2 * i + 1] = __uint_as_float(pairs[i] & 0xffff0000);
    }
    return wide;
}

__device__ inline Eight load(const bf16* x, size_t chunk) {
    return widen(reinterpret_cast<const uint4*>(x)[chunk]);
}

__device__ inline Eight load(const float* x, size_t chunk) {
    const float4* fours = reinterpret_cast<const float4*>(x) + 2 * chunk;
    float4 a = fours[0], b = fours[1];
    return {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
}

__device__ inline float dot(Eight a, Eight b) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum += a.at[i] * b.at[i];
    return sum;
}

// The value of the lane whose index differs from this one's in the bit `by`.
template <class T> __device__ inline T across(T value, int by) {
    return __shfl_xor_sync(~0u, value, by);
}

// Sums over the lanes whose indices differ only in the bits from `from` and below `to`.
__device__ inline float warp_sum(float value, int from = 1, int to = 32) {
#pragma unroll
    for (int by = from; by < to; by *= 2) value += across(value, by);
    return value;
}

template <class T> __device__ inline T warp_max(T value, int from = 1) {
#pragma unroll
    for (int by = from; by < 32; by *= 2) value = max(value, across(value, by));
    return value;
}
