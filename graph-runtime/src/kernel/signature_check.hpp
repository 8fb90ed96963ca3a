
// Appended to each source file, to compare its kernels with their Rust declarations.
struct __half;
struct __nv_bfloat16;

namespace graph_runtime_check {

// Stands for a type that could not be found. An earlier assertion has reported why.
struct unknown;

template <class F> struct kernel { static constexpr int count = -1; };
template <class... A> struct kernel<void (*)(A...)> { static constexpr int count = sizeof...(A); };

template <int N, class F> struct parameter { using type = unknown; };
template <class T, class... A> struct parameter<0, void (*)(T, A...)> { using type = T; };
template <int N, class T, class... A>
struct parameter<N, void (*)(T, A...)> : parameter<N - 1, void (*)(A...)> {};

template <class T> struct pointer { using element = unknown; static constexpr char kind = 'n'; };
template <class T> struct pointer<T*> { using element = T; static constexpr char kind = 'm'; };
template <class T> struct pointer<const T*> { using element = T; static constexpr char kind = 'c'; };
template <class T> struct pointer<T* __restrict__> : pointer<T*> {};
template <> struct pointer<unknown> { using element = unknown; static constexpr char kind = '?'; };

template <char C, unsigned long long S> struct is {
  static constexpr char kind = C;
  static constexpr unsigned long long size = S;
};
// 'e' is an integer of either sign, and 's' is a struct or an array.
template <class T> struct about : is<__is_enum(T) ? 'e' : 's', sizeof(T)> {};
template <class T> struct about<T*> : is<'p', 8> {};
template <> struct about<void> : is<'?', 0> {};
template <> struct about<unknown> : is<'?', 0> {};
template <> struct about<bool> : is<'b', 1> {};
template <> struct about<char> : is<'e', 1> {};
template <> struct about<signed char> : is<'i', 1> {};
template <> struct about<short> : is<'i', 2> {};
template <> struct about<int> : is<'i', 4> {};
template <> struct about<long> : is<'i', sizeof(long)> {};
template <> struct about<long long> : is<'i', 8> {};
template <> struct about<unsigned char> : is<'u', 1> {};
template <> struct about<unsigned short> : is<'u', 2> {};
template <> struct about<unsigned> : is<'u', 4> {};
template <> struct about<unsigned long> : is<'u', sizeof(long)> {};
template <> struct about<unsigned long long> : is<'u', 8> {};
template <> struct about<float> : is<'f', 4> {};
template <> struct about<double> : is<'f', 8> {};
template <> struct about<__half> : is<'h', 2> {};
template <> struct about<__nv_bfloat16> : is<'g', 2> {};

template <class T> struct bare { using type = T; };
template <class T> struct bare<const T> : bare<T> {};
template <class T> struct bare<volatile T> : bare<T> {};
template <class T> struct bare<const volatile T> : bare<T> {};

// The elements of an array of any rank, or the type itself.
template <class T> struct innermost : bare<T> {};
template <class T, decltype(sizeof(0)) N> struct innermost<T[N]> : innermost<T> {};

template <bool Keep, class T> struct keep_if { using type = unknown; };
template <class T> struct keep_if<true, T> { using type = T; };

template <class T, class A = about<typename bare<T>::type>>
__host__ __device__ constexpr bool matches(char kind, unsigned long long size) {
  return A::kind == '?' ||
         (A::size == size && (A::kind == kind || (A::kind == 'e' && (kind == 'i' || kind == 'u'))));
}

// The elements of a C++ array. A vector type such as `float4` is only compared by size.
template <class T> struct elements { using type = unknown; };
template <class T, decltype(sizeof(0)) N> struct elements<T[N]> : innermost<T> {};

}  // namespace graph_runtime_check
