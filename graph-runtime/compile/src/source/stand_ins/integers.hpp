//# __graph/signed types
// The integer types that nvcc declares with no `#include`.
#pragma once
#ifdef __LP64__
#define __GRAPH_LONG long
#else
#define __GRAPH_LONG long long
#endif
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef __GRAPH_LONG int64_t;

//# __graph/short names
#pragma once
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

//# stdint.h, inttypes.h, cinttypes
#pragma once
#include <__graph/signed types>
#include <__graph/stddef>
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned __GRAPH_LONG uint64_t;
#ifdef __LP64__
typedef int64_t int_fast16_t, int_fast32_t;
typedef uint64_t uint_fast16_t, uint_fast32_t;
#else
typedef int32_t int_fast16_t, int_fast32_t;
typedef uint32_t uint_fast16_t, uint_fast32_t;
#endif
typedef int8_t int_least8_t, int_fast8_t;
typedef int16_t int_least16_t;
typedef int32_t int_least32_t;
typedef int64_t int_least64_t, int_fast64_t, intptr_t, intmax_t;
typedef uint8_t uint_least8_t, uint_fast8_t;
typedef uint16_t uint_least16_t;
typedef uint32_t uint_least32_t;
typedef uint64_t uint_least64_t, uint_fast64_t, uintptr_t, uintmax_t;
namespace std {
using ::int8_t; using ::int_least8_t; using ::int_fast8_t;
using ::int16_t; using ::int_least16_t; using ::int_fast16_t;
using ::int32_t; using ::int_least32_t; using ::int_fast32_t;
using ::int64_t; using ::int_least64_t; using ::int_fast64_t;
using ::uint8_t; using ::uint_least8_t; using ::uint_fast8_t;
using ::uint16_t; using ::uint_least16_t; using ::uint_fast16_t;
using ::uint32_t; using ::uint_least32_t; using ::uint_fast32_t;
using ::uint64_t; using ::uint_least64_t; using ::uint_fast64_t;
using ::intptr_t; using ::uintptr_t; using ::intmax_t; using ::uintmax_t;
}

#define INT8_C(__n) __n
#define INT16_C(__n) __n
#define INT32_C(__n) __n
#define UINT8_C(__n) __n
#define UINT16_C(__n) __n
#define UINT32_C(__n) __n##U
#ifdef __LP64__
#define INT64_C(__n) __n##L
#define UINT64_C(__n) __n##UL
#define INT_FAST32_MAX INT64_MAX
#define UINT_FAST32_MAX UINT64_MAX
#else
#define INT64_C(__n) __n##LL
#define UINT64_C(__n) __n##ULL
#define INT_FAST32_MAX INT32_MAX
#define UINT_FAST32_MAX UINT32_MAX
#endif
#define INTMAX_C(__n) INT64_C(__n)
#define UINTMAX_C(__n) UINT64_C(__n)
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT64_MAX INT64_C(9223372036854775807)
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 255
#define UINT16_MAX 65535
#define UINT32_MAX 4294967295U
#define UINT64_MAX UINT64_C(18446744073709551615)
#define INT_LEAST8_MIN INT8_MIN
#define INT_LEAST8_MAX INT8_MAX
#define UINT_LEAST8_MAX UINT8_MAX
#define INT_LEAST16_MIN INT16_MIN
#define INT_LEAST16_MAX INT16_MAX
#define UINT_LEAST16_MAX UINT16_MAX
#define INT_LEAST32_MIN INT32_MIN
#define INT_LEAST32_MAX INT32_MAX
#define UINT_LEAST32_MAX UINT32_MAX
#define INT_LEAST64_MIN INT64_MIN
#define INT_LEAST64_MAX INT64_MAX
#define UINT_LEAST64_MAX UINT64_MAX
#define INT_FAST8_MIN INT8_MIN
#define INT_FAST8_MAX INT8_MAX
#define UINT_FAST8_MAX UINT8_MAX
#define INT_FAST64_MIN INT64_MIN
#define INT_FAST64_MAX INT64_MAX
#define UINT_FAST64_MAX UINT64_MAX
#define INT_FAST32_MIN (-INT_FAST32_MAX - 1)
#define INT_FAST16_MIN INT_FAST32_MIN
#define INT_FAST16_MAX INT_FAST32_MAX
#define UINT_FAST16_MAX UINT_FAST32_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX

//# __graph/limits, limits.h
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#if '\xff' > 0
#define CHAR_MIN 0
#define CHAR_MAX UCHAR_MAX
#else
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#endif
#define SHRT_MIN (-SHRT_MAX - 1)
#define SHRT_MAX 0x7fff
#define USHRT_MAX 0xffff
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 0x7fffffff
#define UINT_MAX 0xffffffff
#define LONG_MIN (-LONG_MAX - 1)
#ifdef __LP64__
#define LONG_MAX 0x7fffffffffffffffL
#define ULONG_MAX 0xffffffffffffffffUL
#else
#define LONG_MAX 0x7fffffffL
#define ULONG_MAX 0xffffffffUL
#endif
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 0x7fffffffffffffffLL
#define ULLONG_MAX 0xffffffffffffffffULL

//# __graph/stddef, stddef.h
#undef offsetof
#define offsetof(__type, __member) ((::size_t)__INTADDR__(&((__type*)0)->__member))
#undef NULL
#define NULL 0L
namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}
