//! Kernels in nvcc's output are found by their C++ names.

use crate::{compiled, nvcc, refused};
use graph_runtime::cuda_kernels;
use std::sync::LazyLock;

static PTX: LazyLock<String> =
    LazyLock::new(|| String::from_utf8(nvcc::output(&["-ptx", "tests/sources/named.cu"])).unwrap());

#[cuda_kernels(module = NAMED, ptx = &PTX)]
unsafe extern "C" {
    fn hidden(x: &mut [f32]);
    fn anonymous(x: &mut [f32]);
    #[name = "overloaded"]
    fn by_sizes(x: &[u32], n: i64);
    #[name = "overloaded(const unsigned *, long long)"]
    fn by_parameters(x: &[u32], n: i64);
    #[name = "_Z10overloadedPd"]
    fn by_symbol(x: &mut [f64]);
    #[name = "either(float const*)"]
    fn by_constness(x: &[f32]);
    #[name = "either(float*)"]
    fn by_its_lack(x: &mut [f32]);
    #[name = "ops::apply<float, 5u, true, 1>"]
    fn spaced(x: &mut [f32]);
    #[name = "::ops::apply<float,6,true,1>"]
    fn packed(x: &mut [f32]);
}

#[test]
#[ignore = "needs nvcc"]
fn every_kind_of_name_is_found() {
    assert_eq!(compiled(&NAMED), *PTX);
}

#[test]
#[ignore = "needs nvcc"]
fn local_kernels_are_found_in_relocatable_code() {
    static PTX: LazyLock<String> = LazyLock::new(|| {
        String::from_utf8(nvcc::output(&[
            "-ptx",
            "-rdc=true",
            "tests/sources/named.cu",
        ]))
        .unwrap()
    });
    #[cuda_kernels(module = RELOCATABLE, ptx = &PTX)]
    unsafe extern "C" {
        fn hidden(x: &mut [f32]);
        fn anonymous(x: &mut [f32]);
    }
    assert!(compiled(&RELOCATABLE).contains("__nv_static_"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_missing_kernel_lists_the_nearest() {
    #[cuda_kernels(module = MISSING, ptx = &PTX)]
    unsafe extern "C" {
        fn hiden(x: &mut [f32]);
    }
    let parts = [
        "binaries.rs:",
        "no kernel `hiden`",
        "nearest are:\n    hidden(float*)\n",
    ];
    refused(&MISSING, &parts);
}

#[test]
#[ignore = "needs nvcc"]
fn overloads_of_one_size_are_listed() {
    #[cuda_kernels(module = AMBIGUOUS, ptx = &PTX)]
    unsafe extern "C" {
        fn overloaded(x: &mut [f32]);
    }
    refused(
        &AMBIGUOUS,
        &["3 kernels", "overloaded(float*)", "overloaded(double*)"],
    );
}

#[test]
fn ptx_from_a_constant_is_checked_with_no_gpu() {
    const INCREMENT: &str = concat!(include_str!("../suite/cuda/increment.ptx"), "\0");
    #[cuda_kernels(module = WRONG_SIZES, ptx = INCREMENT)]
    unsafe extern "C" {
        fn increment(x: &mut [u32], by: u64);
    }
    refused(&WRONG_SIZES, &["binaries.rs:", "[8, 8]", "[8, 4]"]);
}

#[test]
fn a_path_in_an_expression_is_not_taken_for_ptx() {
    #[cuda_kernels(module = PATH, ptx = concat!("kernels", ".ptx"))]
    unsafe extern "C" {}
    refused(&PATH, &["is not PTX", "`include_str!`"]);
}
