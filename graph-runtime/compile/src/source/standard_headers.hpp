// Several headers in one file. Each starts with a line that gives its names. They use only reserved
// names of their own, so that no macro of the user's can disturb them.

//# stdint.h, cstdint, inttypes.h, cinttypes
#include <cuda/std/climits>
#include <cuda/std/cstdint>
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::uint8_t;
using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::int_fast8_t; using ::int_fast16_t;
using ::int_fast32_t; using ::int_fast64_t; using ::uint_fast8_t; using ::uint_fast16_t;
using ::uint_fast32_t; using ::uint_fast64_t; using ::int_least8_t; using ::int_least16_t;
using ::int_least32_t; using ::int_least64_t; using ::uint_least8_t; using ::uint_least16_t;
using ::uint_least32_t; using ::uint_least64_t; using ::intptr_t; using ::uintptr_t;
using ::intmax_t; using ::uintmax_t;
}
#ifndef SIZE_MAX
#define SIZE_MAX 18446744073709551615ull
#endif
#include <stddef.h>

//# limits.h, climits
#include <cuda/std/climits>

//# stddef.h, cstddef
#if __has_include(<cuda/std/cstddef>)
#include <cuda/std/cstddef>
#endif
// libcu++'s is not a constant expression.
#undef offsetof
#define offsetof(__type, __member) ((::size_t)__INTADDR__(&((__type*)0)->__member))
namespace std {
using ::ptrdiff_t; using ::size_t;
typedef decltype(nullptr) nullptr_t;
}

//# assert.h, cassert
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif

//# stdbool.h, cstdbool, initializer_list
// NVRTC has all that these declare built in.

//# stdio.h, cstdio
#include <stddef.h>
namespace std { using ::printf; }

//# stdlib.h, cstdlib
#include <stddef.h>
namespace std { using ::abs; using ::free; using ::labs; using ::llabs; using ::malloc; }

//# string.h, cstring
#include <stddef.h>
namespace std { using ::memcpy; using ::memset; }

//# algorithm
namespace std {
template <class __T> constexpr const __T& min(const __T& __a, const __T& __b) {
  return __b < __a ? __b : __a;
}
template <class __T> constexpr const __T& max(const __T& __a, const __T& __b) {
  return __a < __b ? __b : __a;
}
template <class __T> constexpr const __T& clamp(const __T& __x, const __T& __a, const __T& __b) {
  return __x < __a ? __a : __b < __x ? __b : __x;
}
}

//# float.h, cfloat
#if __has_include(<cuda/std/cfloat>)
#include <cuda/std/cfloat>
#endif
// Only newer versions of libcu++ define them.
#ifndef FLT_MANT_DIG
#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_EPSILON 1.192092896e-7f
#define FLT_TRUE_MIN 1.401298464e-45f
#define FLT_MIN 1.175494351e-38f
#define FLT_MAX 3.402823466e+38f
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_EPSILON 2.2204460492503131e-16
#define DBL_TRUE_MIN 4.9406564584124654e-324
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#endif

//# math.h, cmath
// NVRTC has the functions built in. libcu++'s take a second to compile, and are ambiguous with
// those after `using namespace std`.
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#ifndef M_PI
#define M_PI 3.141592653589793
#endif
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

// Integers and mixed arguments are computed as doubles. `__half` is left to its own overloads.
namespace __graph_math {
template <class __T> struct __number {};
#define __NUMBER(__T) template <> struct __number<__T> { typedef double __result; };
__NUMBER(int) __NUMBER(long) __NUMBER(long long) __NUMBER(float) __NUMBER(double)
__NUMBER(unsigned) __NUMBER(unsigned long) __NUMBER(unsigned long long)
__NUMBER(char) __NUMBER(signed char) __NUMBER(unsigned char) __NUMBER(short)
__NUMBER(unsigned short)
#undef __NUMBER
#define __DOUBLE(__T) typename __graph_math::__number<__T>::__result
}
#define __OTHER(__f) namespace std { using ::__f; using ::__f##f; }
#define __ONE(__f) \
  template <class __A> __DOUBLE(__A) __f(__A __a) { return __f((double)__a); } __OTHER(__f)
#define __TWO(__f) \
  template <class __A, class __B, class = __DOUBLE(__B)> \
  __DOUBLE(__A) __f(__A __a, __B __b) { return __f((double)__a, (double)__b); } __OTHER(__f)
__ONE(acos) __ONE(acosh) __ONE(asin) __ONE(asinh) __ONE(atan) __ONE(atanh) __ONE(cbrt) __ONE(ceil)
__ONE(cos) __ONE(cosh) __ONE(erf) __ONE(erfc) __ONE(exp) __ONE(exp2) __ONE(expm1) __ONE(fabs)
__ONE(floor) __ONE(lgamma) __ONE(log) __ONE(log10) __ONE(log1p) __ONE(log2) __ONE(logb)
__ONE(nearbyint) __ONE(rint) __ONE(round) __ONE(sin) __ONE(sinh) __ONE(sqrt) __ONE(tan) __ONE(tanh)
__ONE(tgamma) __ONE(trunc)
__TWO(atan2) __TWO(copysign) __TWO(fdim) __TWO(fmax) __TWO(fmin) __TWO(fmod) __TWO(hypot)
__TWO(nextafter) __TWO(pow) __TWO(remainder)
__OTHER(fma) __OTHER(frexp) __OTHER(ilogb) __OTHER(ldexp) __OTHER(llrint) __OTHER(llround)
__OTHER(lrint) __OTHER(lround) __OTHER(modf) __OTHER(nan) __OTHER(remquo) __OTHER(scalbln)
__OTHER(scalbn)
#undef __ONE
#undef __TWO
#undef __OTHER
#undef __DOUBLE
namespace std { using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit; }

//# nvcc's implicit headers
#include <math.h>
#include <stdlib.h>
#include <string.h>
#if __has_include(<cuda/std/cstdint>)
#include <stdint.h>
#endif
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
