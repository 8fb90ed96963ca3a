//! Device code that nvcc takes compiles unchanged.

use crate::{compiled, nvcc};
use graph_runtime::prelude::*;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Extent {
    size: u32,
    count: f32,
}

#[cuda_kernels(module = MACROS, options = ["-DT=float", "-DA=1", "-Dtype=2", "-DF=)"], code = "
    struct Extent { unsigned size; float count; };
    #define N 1024
    #define S1 (
    #define size 4
    #define count 5
    #define kind 6
    #define kernel actual
    #define __restrict__
    template <class E, int M> __global__ void clear(E* x, Extent) { x[M - size] = 0; }
    __global__ void kernel(const T* x) {}
    __constant__ T W[N];
    #define float double
    #define const
    #define int long long // and no line end \\")]
unsafe extern "C" {
    #[name = "clear<short, N>"]
    fn clear(x: &mut [i16], extent: Extent);
    #[name = "actual"]
    fn kernel(x: &[f32]);
    static W: [f32; 1024];
}

#[test]
#[ignore = "needs NVRTC"]
fn macros_cannot_disturb_the_checks() {
    assert!(compiled(&MACROS).contains("_Z5clearIsLi1024EE"));
}

#[cuda_kernels(module = OVERLOADS, code = "
    #include <math.h>
    #include <stdint.h>
    __global__ void norm(float* x) {}
    __global__ void pow(float* x) {}
    static __global__ void k(float* x) {}
    static __global__ void k(const double* __restrict__ x) {}
    static __global__ void k(int64_t* x) {}
    static __global__ void k(size_t* x) {}
    static __global__ void k(char* x) {}
    static __global__ void k(void* x, char) {}
    static __global__ void k(short* x) {}
    template <class T> __global__ void deduced(T* x) {}")]
unsafe extern "C" {
    fn norm(x: &mut [f32]);
    fn pow(x: &mut [f32]);
    #[name = "k"]
    fn k_f32(x: &mut [f32]);
    #[name = "k"]
    fn k_f64(x: &[f64]);
    #[name = "k"]
    fn k_i64(x: &mut [i64]);
    #[name = "k"]
    fn k_usize(x: &mut [usize]);
    #[name = "k"]
    fn k_by_count(x: &mut [f32], c: u8);
    #[name = "k(char*)"]
    fn k_spelled(x: &mut [u8]);
    fn deduced(x: &mut [u16]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_declaration_picks_its_overload() {
    let ptx = compiled(&OVERLOADS);
    for symbol in [
        "4normPf",
        "11__graph_powPf",
        "1kPf",
        "1kPKd",
        "1kPl",
        "1kPm",
        "1kPvc",
        "1kPc",
        "7deducedItE",
    ] {
        assert!(ptx.contains(&format!(".entry _Z{symbol}")), "{symbol}");
    }
}

#[cuda_kernels(module = STANDARD, source = "tests/sources/standard.cu")]
unsafe extern "C" {
    fn standard(x: &mut [f32], n: u32, m: usize);
}

#[cuda_kernels(module = LAUNCHERS, source = "tests/sources/launchers.cu")]
unsafe extern "C" {
    #[name = "ops::bump<float>"]
    fn bump(x: &mut [f32]);
    #[name = "ops::last"]
    fn last(x: &mut [f32]);
}

#[cuda_kernels(module = DEBUG_LAUNCHERS, source = "tests/sources/launchers.cu", options = ["-G"])]
unsafe extern "C" {}

#[test]
#[ignore = "needs NVRTC"]
fn standard_headers_and_launchers_compile() {
    assert!(compiled(&STANDARD).contains("vprintf"));
    assert!(compiled(&LAUNCHERS).contains("bumpIf"));
    assert!(compiled(&DEBUG_LAUNCHERS).contains("last"));
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_takes_the_same_files() {
    for file in ["tests/sources/standard.cu", "tests/sources/launchers.cu"] {
        let ptx = nvcc::output(&["-ptx", "--expt-relaxed-constexpr", file]);
        assert!(str::from_utf8(&ptx).unwrap().contains(".entry"));
    }
}

#[cuda_kernels(module = IMPLICIT, code = "
    constexpr float LOWEST = -INFINITY;
    __global__ void k(float* x, uint n) {
      x[0] = LOWEST, x[1] = NAN, x[n % INT_MAX] = std::sqrt(n);
    }")]
unsafe extern "C" {}

#[cuda_kernels(module = FOR_NVRTC, code = "
    typedef long long int64_t;
    typedef unsigned long long uint64_t;
    constexpr float M_PI = 3;
    __global__ void k(float* x, uint64_t) { *x = M_PI; }")]
unsafe extern "C" {}

#[cuda_kernels(module = USING_STD, code = "
    #include <algorithm>
    #include <cmath>
    #include <cstdint>
    #include <type_traits>
    using namespace std;
    __global__ void k(float* x, uint32_t n, size_t) { *x = max(sqrt(*x), abs(*x)) + floor(n); }")]
unsafe extern "C" {}

#[cuda_kernels(module = UNINCLUDED, code = "__global__ void k(uint64_t* x) { *x = UINT64_MAX; }")]
unsafe extern "C" {}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Exponent {
    pow: i32,
}

#[cuda_kernels(module = POW_AS_A_WORD, code = r#"
    struct Exponent { int pow; };
    #define FOR_TYPE(name, T) extern "C" __global__ void name##_##T(T* x, Exponent e) { \
      static_assert(sizeof(name(*x, e.pow)) == 8, ""); *x = name(*x, e.pow); }
    #define OPERATION(name) FOR_TYPE(name, float)
    OPERATION(pow)"#)]
unsafe extern "C" {
    fn pow_float(x: &mut f32, e: Exponent);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_function_that_is_renamed_can_still_name_a_field_or_part_of_a_kernel() {
    assert!(compiled(&POW_AS_A_WORD).contains(".entry pow_float"));
}

#[test]
#[ignore = "needs NVRTC"]
fn what_nvcc_declares_unasked_is_there_unless_the_source_has_its_own() {
    let ptx = compiled(&IMPLICIT);
    assert!(
        ptx.contains("-8388608") || ptx.contains("0fFF800000"),
        "{ptx}"
    );
    assert!(compiled(&FOR_NVRTC).contains("1077936128"));
    assert!(compiled(&UNINCLUDED).contains("_Z1kPm"));
    assert!(compiled(&USING_STD).contains("sqrt.rn.f32"));
}

#[derive(Clone, Copy, Plain)]
#[repr(C, align(16))]
struct Quad {
    corners: [[f32; 4]; 2],
    row: u64,
    is_open: u8,
}

#[cuda_kernels(module = TYPES, code = "
    struct Quad { float4 corners[2]; const float* row; bool is_open; };
    struct Opaque;
    __constant__ float4 PLANES[6];
    __global__ void k(const float* const* rows, const bool* mask, const Quad*, Opaque*) {}")]
unsafe extern "C" {
    #[name = "k"]
    fn typed(rows: &[u64], mask: &[u8], quads: &[Quad], state: &mut [u32]);
    static PLANES: [[f32; 4]; 6];
}

#[test]
#[ignore = "needs NVRTC"]
fn numbers_stand_for_addresses_flags_and_vectors() {
    assert!(compiled(&TYPES).contains("PLANES"));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_checks_pass_and_take_no_address_under_any_option() {
    macro_rules! with {
        ($($option:literal),+) => {[$({
            #[cuda_kernels(module = MODULE, options = [$option], code = "
                #include <math.h>
                __global__ void k(float* x) { *x = M_PI; }")]
            unsafe extern "C" {
                fn k(x: &mut [f32]);
            }
            compiled(&MODULE)
        }),+]};
    }
    for ptx in with!(
        "-G",
        "-rdc=true",
        "-std=c++11",
        "-std=c++20",
        "--diag-error=177"
    ) {
        assert!(
            ptx.contains(".entry _Z1kPf") && !ptx.contains("= _Z1kPf"),
            "{ptx}"
        );
    }
}
