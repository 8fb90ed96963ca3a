//# assert.h, cassert
#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) \
  ((__VA_ARGS__) ? (void)0 : __assertfail(#__VA_ARGS__, __FILE__, __LINE__, __PRETTY_FUNCTION__, 1))
#endif

//# stdbool.h, cstdbool, initializer_list
// NVRTC has all that these declare built in.

//# stdio.h, cstdio, stdlib.h, cstdlib, string.h, cstring
#include <__graph/functions>
#include <__graph/stddef>

// The libcu++ of CUDA 12.4 includes its own headers as "cmath" and so on, and so gets these four.
//# climits
#include <limits.h>
#if defined(__cuda_std__) && __has_include(<cuda/std/detail/__pragma_push>)
#include <cuda/std/climits>
#endif

//# cmath
#include <math.h>
#if defined(__cuda_std__) && __has_include(<cuda/std/detail/__pragma_push>)
#include <cuda/std/cmath>
#endif

//# cstddef
#include <stddef.h>
#if defined(__cuda_std__) && __has_include(<cuda/std/detail/__pragma_push>)
#include <cuda/std/cstddef>
#endif

//# cstdint
#include <stdint.h>
#if defined(__cuda_std__) && __has_include(<cuda/std/detail/__pragma_push>)
#include <cuda/std/cstdint>
#endif

//# algorithm
#pragma once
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

//# limits
#pragma once
#include <cuda/std/limits>
#include <cuda/std/type_traits>
namespace std {
// libcu++ also gives limits for types such as `__half`, for which nvcc's are all zero.
template <class __T, bool = ::cuda::std::is_arithmetic<__T>::value>
struct __graph_limits : ::cuda::std::numeric_limits<__T> {};
template <class __T> struct __graph_limits<__T, false> {
  static constexpr bool is_specialized = false, is_integer = false, is_signed = false;
};
template <class __T> struct numeric_limits : __graph_limits<__T> {};
template <class __T> struct numeric_limits<const __T> : numeric_limits<__T> {};
}

//# type_traits
#pragma once
#include <cuda/std/type_traits>
#if __cplusplus >= 201703L
#define __TEST(__name) using ::cuda::std::__name; using ::cuda::std::__name##_v;
#else
#define __TEST(__name) using ::cuda::std::__name;
#endif
#if __cplusplus >= 201402L
#define __TYPE(__name) using ::cuda::std::__name; using ::cuda::std::__name##_t;
#else
#define __TYPE(__name) using ::cuda::std::__name;
#endif
namespace std {
using ::cuda::std::declval;
using ::cuda::std::false_type;
using ::cuda::std::integral_constant;
using ::cuda::std::true_type;
__TEST(alignment_of) __TEST(extent) __TEST(rank) __TEST(is_arithmetic) __TEST(is_array)
__TEST(is_class) __TEST(is_const) __TEST(is_empty) __TEST(is_enum) __TEST(is_floating_point)
__TEST(is_function) __TEST(is_fundamental) __TEST(is_integral) __TEST(is_lvalue_reference)
__TEST(is_pointer) __TEST(is_reference) __TEST(is_rvalue_reference) __TEST(is_scalar)
__TEST(is_signed) __TEST(is_standard_layout) __TEST(is_trivial) __TEST(is_trivially_copyable)
__TEST(is_union) __TEST(is_unsigned) __TEST(is_void) __TEST(is_volatile)
__TEST(is_default_constructible) __TEST(is_copy_constructible) __TEST(is_trivially_destructible)
__TEST(is_assignable) __TEST(is_base_of) __TEST(is_constructible) __TEST(is_convertible)
__TEST(is_same)
__TYPE(add_const) __TYPE(add_lvalue_reference) __TYPE(add_pointer) __TYPE(decay)
__TYPE(remove_all_extents) __TYPE(remove_const) __TYPE(remove_cv) __TYPE(remove_extent)
__TYPE(remove_pointer) __TYPE(remove_reference) __TYPE(remove_volatile)
__TYPE(make_signed) __TYPE(make_unsigned)
__TYPE(common_type) __TYPE(conditional) __TYPE(enable_if)
// NVRTC makes a plain `enum` signed where nvcc may make it unsigned, so that case has no `type`.
template <class __T, class __U = typename ::cuda::std::underlying_type<__T>::type>
struct underlying_type
    : enable_if<is_unsigned<__U>::value || !is_convertible<__T, int>::value, __U> {};
template <class __T> using underlying_type_t = typename underlying_type<__T>::type;
#if __cplusplus >= 201703L
using ::cuda::std::bool_constant;
using ::cuda::std::void_t;
__TEST(conjunction) __TEST(disjunction) __TEST(negation) __TEST(is_invocable) __TYPE(invoke_result)
#endif
}
#undef __TEST
#undef __TYPE

//# utility
#pragma once
#include <cuda/std/utility>
#include <type_traits>
namespace std {
using ::cuda::std::get;
using ::cuda::std::make_pair;
using ::cuda::std::pair;
using ::cuda::std::swap;
#if __cplusplus >= 201402L
using ::cuda::std::exchange;
using ::cuda::std::index_sequence;
using ::cuda::std::index_sequence_for;
using ::cuda::std::integer_sequence;
using ::cuda::std::make_index_sequence;
using ::cuda::std::make_integer_sequence;
#endif
}

//# array
#pragma once
#include <cuda/std/array>
#include <utility>
namespace std {
using ::cuda::std::array;
using ::cuda::std::get;
using ::cuda::std::swap;
}

//# __graph/linux
// What nvcc defines on Linux, where `#if` would otherwise take another branch without a word.
#ifdef __LP64__
#define __linux__ 1
#define __unix__ 1
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __BYTE_ORDER __LITTLE_ENDIAN
#define LITTLE_ENDIAN __LITTLE_ENDIAN
#define BIG_ENDIAN __BIG_ENDIAN
#define BYTE_ORDER __BYTE_ORDER
#define RAND_MAX 2147483647
#endif

//# features.h
// On Linux, the libcu++ of CUDA 12 includes this, and needs nothing of it.

//# __graph/predefined
// `#if` would take two undefined byte orders to be equal.
#ifndef __BYTE_ORDER__
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#endif
#ifndef __SIZEOF_POINTER__
#define __SIZEOF_POINTER__ 8
#endif
#if defined(__CUDACC_RTC_INT128__) && !defined(__SIZEOF_INT128__)
#define __SIZEOF_INT128__ 16
#endif
#include <__graph/functions>
#include <__graph/stddef>
// The macro leaves this of a host function that launches kernels. It reaches the output only if
// device code calls the function, except that a debug build keeps every function.
#ifdef __CUDACC_DEBUG__
#define __graph_launcher __trap()
#else
#define __graph_launcher asm("graph_runtime_launcher")
#endif
