//! Which Rust types stand for which structs, vectors and small floats of C++.

use crate::{compiled, refused};
use float8::{F8E4M3, F8E5M2};
use graph_runtime::prelude::*;
use graph_runtime::{Module, f16};
use num_complex::Complex32;

/// A module whose kernel takes a pointer to the `T` that `$cpp` defines, declared as `$rust`.
macro_rules! module {
    ($rust:ty, $cpp:literal $(, $option:literal)?) => {{
        #[cuda_kernels(module = MODULE, options = [$cpp $(, $option)?], code = "
            #ifdef HEADERS
            #include <cuda_fp8.h>
            #include <cuda/std/complex>
            #endif
            TYPES;
            __global__ void k(const T*) {}")]
        unsafe extern "C" {
            fn k(x: &[$rust]);
        }
        &MODULE
    }};
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Padded {
    a: f64,
    n: u32,
}

fn all_compile(modules: &[&Module]) {
    for module in modules {
        assert!(compiled(module).contains(".entry"));
    }
}

fn all_are_refused(modules: &[&Module], reason: &str) {
    for module in modules {
        refused(module, &["types.rs(", reason, "#[unchecked]"]);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn padding_that_is_empty_passes() {
    all_compile(&[
        module!(Padded, "-DTYPES=struct T { double a; unsigned n = 1; }"),
        module!(
            Padded,
            "-DTYPES=struct T { double a; unsigned n; }",
            "-std=c++11"
        ),
        module!(
            Padded,
            "-DTYPES=struct T { double a; union { unsigned n; float f; }; }"
        ),
        module!(
            Padded,
            "-DTYPES=struct T { double a; unsigned n; T(int, int, int); }"
        ),
        module!(
            Padded,
            "-DTYPES=struct B { double a; unsigned n; }; struct T : B {}",
            "-G"
        ),
    ]);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_field_in_the_padding_is_refused() {
    let modules = [
        module!(
            Padded,
            "-DTYPES=struct T { double a; unsigned n; float s = 1; }"
        ),
        module!(
            Padded,
            "-DTYPES=struct T { double a; unsigned n; char c[2]; }",
            "-std=c++11"
        ),
        module!(
            Padded,
            "-DTYPES=struct T { double a; unsigned n, s = 1; }",
            "-std=c++11"
        ),
        module!(Padded, "-DTYPES=struct T { double a; unsigned n, s; T(); }"),
        module!(
            Padded,
            "-DTYPES=struct B { double a = 0; unsigned n; }; struct T : B { int s; }"
        ),
    ];
    all_are_refused(&modules, "more fields in C++");
}

#[test]
#[ignore = "needs NVRTC"]
fn an_array_passes_for_a_vector_of_its_numbers() {
    all_compile(&[
        module!([f32; 4], "-DTYPES=using T = float4", "-std=c++11"),
        module!([u32; 3], "-DTYPES=using T = dim3"),
        module!([u8; 16], "-DTYPES=using T = float4"),
        module!([[i32; 2]; 40], "-DTYPES=struct T { int2 rows[40]; }"),
        module!([i32; 2], "-DTYPES=union T { float f[2]; int i[2]; }"),
        module!(
            [f16; 4],
            "-DTYPES=struct T { __half2 low, high; }",
            "-DHEADERS"
        ),
    ]);
}

#[test]
#[ignore = "needs NVRTC"]
fn it_is_refused_for_other_numbers() {
    let modules = [
        module!([f32; 4], "-DTYPES=using T = int4"),
        module!([f32; 4], "-DTYPES=using T = double2", "-std=c++11"),
        module!([[i32; 2]; 3], "-DTYPES=typedef uint2 T[3]"),
        module!([f32; 3], "-DTYPES=struct T { float place[2]; int id; }"),
        module!([f16; 2], "-DTYPES=using T = __nv_bfloat162", "-DHEADERS"),
        module!(Complex32, "-DTYPES=using T = int2"),
        module!(
            [f32; 4],
            "-DTYPES=using T = cuda::std::complex<double>",
            "-DHEADERS"
        ),
        module!(
            [F8E5M2; 4],
            "-DTYPES=using T = __nv_fp8x4_e4m3",
            "-DHEADERS"
        ),
    ];
    all_are_refused(&modules, "other numbers");
    #[cuda_kernels(module = VARIABLE, code = "__constant__ int4 W[2];")]
    unsafe extern "C" {
        static W: [f32; 8];
    }
    refused(&VARIABLE, &["static 'W'", "other numbers"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn fp8_is_its_own_type_or_a_byte() {
    all_compile(&[
        module!(F8E4M3, "-DTYPES=using T = __nv_fp8_e4m3", "-DHEADERS"),
        module!(u8, "-DTYPES=using T = __nv_fp8_e5m2", "-DHEADERS"),
    ]);
    let swapped = module!(F8E4M3, "-DTYPES=using T = __nv_fp8_e5m2", "-DHEADERS");
    all_are_refused(&[swapped], "is 'F8E4M3'");
}
