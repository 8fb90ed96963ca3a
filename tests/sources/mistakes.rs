//! One mistake gives one short error, which says what to do.

use crate::refused;
use graph_runtime::prelude::*;

/// A test that the block is refused with a message that has these parts.
macro_rules! mistakes {
    ($($name:ident($code:literal) { $($declaration:tt)* } => $parts:expr;)+) => {$(
        #[test]
        #[ignore = "needs NVRTC"]
        fn $name() {
            #[cuda_kernels(module = MODULE, code = $code)]
            unsafe extern "C" { $($declaration)* }
            let message = refused(&MODULE, &$parts);
            let count = message.matches(": error").count()
                + message.matches("mistakes.rs(").count();
            assert!(count <= 1 && !message.contains("__graph"), "{message}");
        }
    )+};
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Pair {
    a: u32,
    b: f32,
}

#[derive(graph_runtime::KernelStruct)]
#[repr(C)]
struct Rows<'a> {
    data: &'a Slice<f32>,
    rows: i32,
}

mistakes! {
    a_field_in_the_padding("struct Rows { const float* data; int rows, columns; };
        __global__ void k(Rows) {}") {
        fn k(rows: Rows<'_>);
    } => ["'Rows' has more fields in C++"];
    a_reference("struct One { double x; }; __global__ void k(const One&) {}") {
        fn k(one: [f64; 1]);
    } => ["parameter 'one' of 'k'"];
    a_misspelled_kernel("__global__ void scale(float*, float, int) {}") {
        fn scael(x: &mut [f32], by: f32, n: i32);
    } => ["mistakes.rs(", "\"scael\" is undefined"];
    a_misspelled_variable("__device__ int count;") {
        static COUNT: i32;
    } => ["mistakes.rs(", "\"COUNT\" is undefined"];
    a_type_that_is_missing_everywhere("__global__ void k(real* x, real y) { *x = (real)y; }") {
        fn k(x: &mut [f32], y: f32);
    } => ["code(1)", "\"real\" is undefined", "more, which may follow"];
    an_open_brace("__global__ void k(float* x) { if (x) { }") {
        fn k(x: &mut [f32]);
    } => ["`code` ends inside", "missing `}`"];
    no_overload_fits("__global__ void k(float*) {} __global__ void k(int*) {}") {
        fn k(x: &mut [f64]);
    } => ["no one kernel `k` fits", "`k(const float*, int)`"];
    a_device_function("__device__ void k(float*) {}") {
        fn k(x: &mut [f32]);
    } => ["mistakes.rs(", "not `__global__`"];
    fields_with_other_names("struct Pair { unsigned x; float y; }; __global__ void k(Pair) {}") {
        fn k(pair: Pair);
    } => ["no member \"a\"", "#[unchecked]"];
    an_integer_for_a_pointer("__global__ void k(float*) {}") {
        fn k(x: u64);
    } => ["parameter 'x' of 'k' is 'u64'"];
    the_hosts_library("#include <vector>") {} => ["\"vector\"", "`include_dirs`", "add `nvcc`"];
    host_code("void make(void** x) { cudaMalloc(x, 4); }") {
    } => ["\"cudaM", "add `nvcc`"];
    a_launch_from_a_kernel("__global__ void a() {} __global__ void b() { a<<<1, 1>>>(); }") {
    } => ["`dynamic_parallelism`"];
    a_launch_from_a_disguised_kernel("#define KERNEL __global__
        KERNEL void a() {} KERNEL void b() { a<<<1, 1>>>(); }") {
    } => ["`dynamic_parallelism`"];
}

#[test]
#[ignore = "needs NVRTC"]
fn an_option_of_nvcc() {
    #[cuda_kernels(module = MODULE, code = "", options = ["-Xcompiler=-fPIC"])]
    unsafe extern "C" {}
    refused(&MODULE, &["-Xcompiler", "`options`"]);
}
