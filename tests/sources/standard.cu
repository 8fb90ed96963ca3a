// What device code takes from the C and C++ libraries. nvcc must accept this file too.

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#if __CUDACC_VER_MAJOR__ >= 13
#include <cub/block/block_reduce.cuh>
#endif
#include <cuda/std/cmath>

struct Padded {
  uint8_t tag;
  std::int64_t value;
};

template <class T> using limits = std::numeric_limits<T>;

static_assert(offsetof(Padded, value) == 8 && sizeof(std::uintptr_t) == 8 && CHAR_BIT == 8, "");
static_assert(INT_MAX == limits<int>::max() && UINT64_MAX == limits<uint64_t>::max(), "");
static_assert(FLT_MAX == limits<float>::max() && DBL_MAX == limits<double>::max(), "");
static_assert(FLT_MIN == limits<float>::min() && DBL_MIN == limits<double>::min(), "");
static_assert(FLT_EPSILON == limits<float>::epsilon(), "");
static_assert(DBL_EPSILON == limits<double>::epsilon(), "");
static_assert(FLT_TRUE_MIN == limits<float>::denorm_min(), "");
static_assert(DBL_TRUE_MIN == limits<double>::denorm_min(), "");
static_assert(M_PI == 0x1.921fb54442d18p+1 && M_PI_2 == M_PI / 2 && M_PI_4 == M_PI / 4, "");
static_assert(M_1_PI == 0x1.45f306dc9c883p-2 && M_2_PI == 2 * M_1_PI, "");
static_assert(M_E == 0x1.5bf0a8b145769p+1 && M_2_SQRTPI == 0x1.20dd750429b6dp+0, "");
static_assert(M_LN2 == 0x1.62e42fefa39efp-1 && M_LOG2E == 0x1.71547652b82fep+0, "");
static_assert(M_LN10 == 0x1.26bb1bbb55516p+1 && M_LOG10E == 0x1.bcb7b1526e50ep-2, "");
static_assert(M_SQRT2 == 0x1.6a09e667f3bcdp+0 && M_SQRT1_2 == M_SQRT2 / 2, "");
static_assert(std::is_same<decltype(std::sqrt(1.f)), float>::value, "");
static_assert(std::is_same<decltype(std::sqrt(1)), double>::value, "");
static_assert(std::is_same<decltype(std::pow(1.f, 2.0)), double>::value, "");
static_assert(std::min(1, 2) == 1 && std::max(1, 2) == 2 && std::clamp(5, 1, 3) == 3, "");

constexpr int twice(int n) { return 2 * n; }

__global__ void standard(float* x, uint32_t n, std::size_t m) {
  assert(n > 0);
  std::array<float, twice(1)> two = {x[0], std::abs(x[1])};
  memcpy(x, two.data(), sizeof two);
  x[2] = std::exp(x[2]) + log2(n) + pow(x[2], 2.0) + std::get<0>(std::make_pair(m, n));
  if (std::isnan(x[2])) printf("%f\n", std::move(x[2]));
}

#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error GPUs are little-endian
#endif
static_assert(SIZE_MAX == ~size_t(0), "");
