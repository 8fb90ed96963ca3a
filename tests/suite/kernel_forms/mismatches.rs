//! Kernels that do not compile, or that differ from their declarations.
#![allow(dead_code, reason = "these kernels are only loaded")]

use crate::rig::*;

#[cuda_kernels(module = BROKEN, code = "__global__ void fine() {}
    __global__ void broken() { oops; }")]
unsafe extern "C" {
    safe fn fine();
}

#[test]
#[ignore = "needs NVRTC"]
fn with_nvrtc_a_compile_error_has_file_and_line() {
    refused(
        BROKEN.ptx(90),
        ErrorKind::Compile,
        &["code(2)", "\"oops\" is undefined"],
    );
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Pair {
    a: u32,
    b: f32,
}

const FIRST_LINE: u32 = line!() + 13;
#[cuda_kernels(module = MISMATCHED, code = "
    struct Swapped { float b; unsigned a; };
    struct Retyped { unsigned a; int b; };
    __constant__ float TABLE[4];
    __global__ void count(int, int) {}
    __global__ void sign(int) {}
    __global__ void element(const double*) {}
    __global__ void writes(float*) {}
    __global__ void offsets(Swapped) {}
    __global__ void field(const Retyped*) {}
")]
unsafe extern "C" {
    safe fn count(x: i32);
    safe fn sign(x: u32);
    safe fn element(x: &[f32]);
    safe fn writes(x: &[f32]);
    safe fn offsets(x: Pair);
    safe fn field(x: &[Pair]);
    static TABLE: [f32; 5];
}

#[test]
#[ignore = "needs NVRTC"]
fn with_nvrtc_each_mismatch_is_reported_at_its_declaration() {
    let log = refused(MISMATCHED.ptx(90), ErrorKind::Compile, &[]).to_string();
    let expected = [
        "'count' has 1 parameters",
        "parameter 'x' of 'sign' is 'u32'",
        "an element of parameter 'x' of 'element' is 'f32'",
        "parameter 'x' of 'writes' is read-only",
        "field 'a' of 'Pair' is at byte 0",
        "field 'b' of 'Pair' is 'f32'",
        "static 'TABLE' has 20 bytes",
    ];
    for (line, message) in (FIRST_LINE..).zip(expected) {
        let place = format!("mismatches.rs({line})");
        assert!(
            log.lines()
                .any(|text| text.contains(&place) && text.contains(message)),
            "{place} {message}\n{log}"
        );
    }
    assert!(!log.contains("__graph"), "{log}");
}

#[cuda_kernels(module = WRONG_SIZES, cubin = "tests/suite/cuda/increment.cubin")]
unsafe extern "C" {
    safe fn increment(x: &mut [u32], by: u64);
}

#[cuda_kernels(module = WRONG_NAME, ptx = "tests/suite/cuda/increment.ptx")]
unsafe extern "C" {
    safe fn decrement(x: &mut [u32], by: u32);
}

#[cuda_kernels(module = NOT_PTX, ptx = "tests/suite/cuda/probes.cu")]
unsafe extern "C" {}

#[test]
#[ignore = "needs a GPU"]
fn binaries_are_checked_when_they_load() -> Outcome {
    let device = Device::cuda(0)?;
    refused(
        WRONG_SIZES.load(&device),
        ErrorKind::Compile,
        &["mismatches.rs", "[8, 8]", "[8, 4]"],
    );
    refused(
        WRONG_NAME.load(&device),
        ErrorKind::Compile,
        &["no kernel `decrement`", "#[name]"],
    );
    refused(NOT_PTX.load(&device), ErrorKind::Compile, &["probes.cu"]);
    let launched = Graph::new(&device).launch(fine().grid(1).block(1));
    refused(
        launched,
        ErrorKind::Compile,
        &[
            "`fine` at tests/suite/kernel_forms/mismatches.rs",
            "code(2)",
        ],
    );
    Ok(())
}
