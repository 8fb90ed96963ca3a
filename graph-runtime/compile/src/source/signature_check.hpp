// Goes before each source file, to compare its kernels with their Rust declarations. Its constants
// are enumerators, since a static member would become a variable of the module.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e4m3;
struct __nv_fp8x4_e5m2;

namespace __graph_check {

// Stands for a type that could not be found. An earlier assertion has reported why.
struct unknown;

// An overload that takes a higher rank is preferred.
template <int N> struct rank : rank<N - 1> {};
template <> struct rank<0> {};
typedef rank<3> __graph_best;

// Unlike a variable, this leaves nothing in the code of a debug build.
template <class F, F f> struct __graph_constant {
  __device__ static constexpr F __graph_value() { return f; }
};

template <class F> struct kernel { enum : int { count = -1 }; };
template <class... A> struct kernel<void (*)(A...)> { enum : int { count = sizeof...(A) }; };

template <int N, class F> struct parameter { using type = unknown; };
template <class T, class... A> struct parameter<0, void (*)(T, A...)> { using type = T; };
template <int N, class T, class... A>
struct parameter<N, void (*)(T, A...)> : parameter<N - 1, void (*)(A...)> {};

template <class T> struct pointer { using element = unknown; enum : char { kind = 'n' }; };
template <class T> struct pointer<T*> { using element = T; enum : char { kind = 'm' }; };
template <class T> struct pointer<const T*> { using element = T; enum : char { kind = 'c' }; };
template <class T> struct pointer<T* __restrict> : pointer<T*> {};
template <class T> struct pointer<const T> : pointer<T> {};
template <> struct pointer<unknown> { using element = unknown; enum : char { kind = '?' }; };

template <char C, unsigned long long S> struct is {
  enum : char { kind = C };
  enum : unsigned long long { size = S };
};
// 'e' is an integer of either sign, and 's' is a struct or an array.
// Nothing is known of a type that is only declared.
template <class T, class = bool> struct complete : is<'?', 0> {};
template <class T>
struct complete<T, decltype(sizeof(T) > 0)> : is<__is_enum(T) ? 'e' : 's', sizeof(T)> {};
template <class T> struct about : complete<T> {};
template <class T> struct about<T*> : is<'p', 8> {};
template <class T> struct about<T* __restrict> : is<'p', 8> {};
template <class T> struct about<T&> : is<'r', 8> {};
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
template <> struct about<__nv_fp8_e4m3> : is<'4', 1> {};
template <> struct about<__nv_fp8_e5m2> : is<'5', 1> {};

template <class T> struct bare { using type = T; };
template <class T> struct bare<const T> : bare<T> {};
template <class T> struct bare<volatile T> : bare<T> {};
template <class T> struct bare<const volatile T> : bare<T> {};

// The elements of an array of any rank, or the type itself.
template <class T> struct innermost : bare<T> {};
template <class T, decltype(sizeof(0)) N> struct innermost<T[N]> : innermost<T> {};

template <bool Keep, class T> struct keep_if { using type = unknown; };
template <class T> struct keep_if<true, T> { using type = T; };

// A `u8` can stand for a `bool` or a float of one byte, and a `u64` in memory for an address.
template <class T, class A = about<typename bare<T>::type>>
__device__ constexpr bool matches(char kind, unsigned long long size, bool in_memory) {
  return A::kind == '?' ||
         (A::size == size &&
          (A::kind == kind || (A::kind == 'e' && (kind == 'i' || kind == 'u')) ||
           (kind == 'u' && ((size == 1 && A::kind != 'i') || (A::kind == 'p' && in_memory)))));
}

// The elements of a C++ array that are to be compared with Rust's, which are of class `Kind`.
// Where Rust has numbers and C++ a vector type such as `float4`, see `has_other_numbers`.
template <class T, char Kind, class E = typename innermost<T>::type>
struct elements : keep_if<Kind == 's' || about<E>::kind != 's', E> {};
template <class T, char Kind> struct array_elements { using type = unknown; };
template <class T, decltype(sizeof(0)) N, char Kind>
struct array_elements<T[N], Kind> : elements<T, Kind> {};

template <bool Condition> struct only_if {};
template <> struct only_if<true> { using type = int; };
template <bool B> struct truth { enum : bool { value = B }; };

// Whether `T{A()...}` is valid. Spelled that way, NVRTC would not look into inner aggregates.
template <class T, class... A>
__device__ auto try_braces(int, A... values) -> decltype(T{values...}, truth<true>());
template <class T> __device__ truth<false> try_braces(...);
template <class T, class... A> struct takes : decltype(try_braces<T>(0, A()...)) {};

// The numbers in a class that braces cannot look into, such as `__half2` or a complex number.
template <class T> __device__ auto inside(rank<2>) -> typename bare<decltype(T::x)>::type*;
template <class T> __device__ auto inside(rank<1>) -> typename T::value_type*;
template <class T> __device__ T* inside(rank<0>);
template <class T> struct number {
  using type = typename pointer<decltype(inside<T>(rank<2>()))>::element;
};
template <> struct number<__nv_fp8x2_e4m3> { using type = __nv_fp8_e4m3; };
template <> struct number<__nv_fp8x2_e5m2> { using type = __nv_fp8_e5m2; };
template <> struct number<__nv_fp8x4_e4m3> { using type = __nv_fp8_e4m3; };
template <> struct number<__nv_fp8x4_e5m2> { using type = __nv_fp8_e5m2; };

// In braces, these two initialize the next member that is no aggregate, however deep it lies. The
// first does so for any such member, and the second only if it holds numbers of another type.
struct any_member {
  template <class T, typename only_if<!__is_aggregate(T)>::type = 0> __device__ operator T() const;
};
template <char Kind, unsigned long long Size> struct other_member {
  template <class T, class N = typename number<T>::type,
            typename only_if<!__is_aggregate(T) && about<N>::kind != 's' &&
                             !matches<N>(Kind, Size, true)>::type = 0>
  __device__ operator T() const;
};

// Whether `Other` initializes one of the first 16 members of `T` that follow those `Before`.
template <bool GoesOn, class T, class Other, class... Before> struct search : truth<false> {};
template <class T, class Other, class... Before>
struct search<true, T, Other, Before...>
    : truth<takes<T, Before..., Other>::value ||
            search<(sizeof...(Before) < 15) && takes<T, Before..., any_member>::value, T, Other,
                   Before..., any_member>::value> {};

// Whether `T` is a struct, or an array of them, that a Rust array of such numbers misdescribes.
template <class T> struct holder { T held; };
template <class T, char Kind, unsigned long long Size, class E = typename innermost<T>::type>
struct has_other_numbers
    : search<about<E>::kind == 's' && !__is_union(E), holder<E>, other_member<Kind, Size>> {};

}  // namespace __graph_check
