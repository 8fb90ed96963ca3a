//# float.h, cfloat
#pragma once
#define FLT_RADIX 2
#define FLT_EVAL_METHOD 0
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_DECIMAL_DIG 9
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
#define DBL_DECIMAL_DIG 17
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_EPSILON 2.2204460492503131e-16
#define DBL_TRUE_MIN 4.9406564584124654e-324
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308

//# __graph/math, math.h
#pragma once
#include <__graph/functions>
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define MAXFLOAT 3.402823466e+38f
#define M_PI 3.141592653589793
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

//# __graph/functions
// NVRTC has the functions for `float` and `double` built in. These are C++11's further overloads,
// which compute integers and mixed arguments as doubles. Without them `fmax(1.f, 2)` is a `float`.
#pragma once
namespace __graph_math {
// `__integer<T, R>::__result` is `R` if `T` is an integer, and `__number` also takes a real `T`.
template <class __T, class __R = double> struct __integer {};
#define __INTEGER(__T) template <class __R> struct __integer<__T, __R> { typedef __R __result; };
__INTEGER(bool) __INTEGER(char) __INTEGER(signed char) __INTEGER(unsigned char)
__INTEGER(short) __INTEGER(int) __INTEGER(long) __INTEGER(long long)
__INTEGER(unsigned short) __INTEGER(unsigned) __INTEGER(unsigned long) __INTEGER(unsigned long long)
#undef __INTEGER
template <class __T> struct __number : __integer<__T> {};
template <> struct __number<float> : __integer<int> {};
template <> struct __number<double> : __integer<int> {};
}
#define __FOR_INTEGER(__R) template <class __A> typename __graph_math::__integer<__A, __R>::__result
#define __NUMBER(__T) class __T, class = typename __graph_math::__number<__T>::__result
#define __IN_STD(__f) namespace std { using ::__f; using ::__f##f; }

#define __ONE(__R, __f) \
  __FOR_INTEGER(__R) __f(__A __a) { return __f((double)__a); } __IN_STD(__f)
#define __REAL(__f) __ONE(double, __f)
__REAL(acos) __REAL(acosh) __REAL(asin) __REAL(asinh) __REAL(atan) __REAL(atanh) __REAL(cbrt)
__REAL(ceil) __REAL(cos) __REAL(cosh) __REAL(erf) __REAL(erfc) __REAL(exp) __REAL(exp2)
__REAL(expm1) __REAL(fabs) __REAL(floor) __REAL(lgamma) __REAL(log) __REAL(log10) __REAL(log1p)
__REAL(log2) __REAL(logb) __REAL(nearbyint) __REAL(rint) __REAL(round) __REAL(sin) __REAL(sinh)
__REAL(sqrt) __REAL(tan) __REAL(tanh) __REAL(tgamma) __REAL(trunc)
__ONE(int, ilogb) __ONE(long, lrint) __ONE(long, lround)
__ONE(long long, llrint) __ONE(long long, llround)

#define __WITH(__B, __f) \
  __FOR_INTEGER(double) __f(__A __a, __B __b) { return __f((double)__a, __b); } __IN_STD(__f)
__WITH(int*, frexp) __WITH(int, ldexp) __WITH(int, scalbn) __WITH(long, scalbln)

#define __TWO(__f) \
  template <__NUMBER(__A), __NUMBER(__B)> \
  double __f(__A __a, __B __b) { return __f((double)__a, (double)__b); } __IN_STD(__f)
__TWO(atan2) __TWO(copysign) __TWO(fdim) __TWO(fmax) __TWO(fmin) __TWO(fmod) __TWO(hypot)
__TWO(nextafter) __TWO(remainder)

template <__NUMBER(__A), __NUMBER(__B), __NUMBER(__C)>
double fma(__A __a, __B __b, __C __c) { return fma((double)__a, (double)__b, (double)__c); }
template <__NUMBER(__A), __NUMBER(__B)>
double remquo(__A __a, __B __b, int* __c) { return remquo((double)__a, (double)__b, __c); }
__IN_STD(fma) __IN_STD(remquo) __IN_STD(modf) __IN_STD(nan)

// Five built-in functions have overloads that nvcc lacks, and that no declaration can outrank:
// `pow(float, int)` gives a `float`, and the tests give an `int`. So macros rename those functions.
__device__ inline float __graph_pow(float __a, float __b) { return powf(__a, __b); }
__device__ inline double __graph_pow(double __a, double __b) { return pow(__a, __b); }
template <__NUMBER(__A), __NUMBER(__B)>
double __graph_pow(__A __a, __B __b) { return pow((double)__a, (double)__b); }
namespace std { using ::__graph_pow; }
__IN_STD(pow)
#define __TEST(__f, __of_integer) \
  __device__ inline bool __graph_##__f(float __a) { return __f(__a); } \
  __device__ inline bool __graph_##__f(double __a) { return __f(__a); } \
  __FOR_INTEGER(bool) __graph_##__f(__A __a) { return __of_integer; } \
  namespace std { using ::__f; using ::__graph_##__f; }
__TEST(isfinite, true) __TEST(isinf, false) __TEST(isnan, false) __TEST(signbit, __a < __A())
#ifdef __GRAPH_RENAME_ONLY_CALLS
#define pow(...) __graph_pow(__VA_ARGS__)
#define isfinite(...) __graph_isfinite(__VA_ARGS__)
#define isinf(...) __graph_isinf(__VA_ARGS__)
#define isnan(...) __graph_isnan(__VA_ARGS__)
#define signbit(...) __graph_signbit(__VA_ARGS__)
#else
#define pow __graph_pow
#define isfinite __graph_isfinite
#define isinf __graph_isinf
#define isnan __graph_isnan
#define signbit __graph_signbit
#endif

#undef __FOR_INTEGER
#undef __NUMBER
#undef __IN_STD
#undef __ONE
#undef __REAL
#undef __WITH
#undef __TWO
#undef __TEST

namespace std {
using ::abs; using ::labs; using ::llabs;
using ::free; using ::malloc; using ::memcpy; using ::memset; using ::printf;
}
