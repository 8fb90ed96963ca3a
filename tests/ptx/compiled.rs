//! What NVRTC makes of real code.

use crate::{ptxas, variants};
use graph_compile::ptx::rewrite;
use graph_runtime::__private::{BASIC, CONDITIONS};
use graph_runtime::{Module, cuda_kernels};

#[cuda_kernels(source = "tests/ptx/real.cu", module = OPTIMIZED)]
unsafe extern "C" {}

#[cuda_kernels(source = "tests/ptx/real.cu", options = ["-lineinfo", "-rdc=true"], module = LINES)]
unsafe extern "C" {}

#[cuda_kernels(source = "tests/ptx/real.cu", options = ["-G"], module = DEBUG)]
unsafe extern "C" {}

#[cuda_kernels(source = "tests/ptx/cub.cu", options = ["-lineinfo"], module = CUB)]
unsafe extern "C" {}

/// Assembles the module and its rewrite, and returns the eligible kernels.
fn check(module: &Module, architecture: u32) -> Vec<String> {
    let ptx = module
        .ptx(architecture)
        .unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(ptxas::assemble(&ptx), Ok(()));
    rewrite(&ptx, |_| true).map_or(Vec::new(), |rewritten| {
        assert_eq!(ptxas::assemble(&rewritten.ptx), Ok(()));
        variants::assert_are_safe(&ptx, &rewritten);
        rewritten.eligible
    })
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn real_kernels_get_variants_unless_a_rule_forbids_it() {
    let expected = [
        "empty",
        "scale",
        "halves",
        "math",
        "assembly",
        "calls",
        "variables",
        "dot",
        "printing",
        "asserting",
        "constant",
        "strided_row",
    ];
    assert_eq!(check(&OPTIMIZED, 90), expected);
    assert_eq!(check(&OPTIMIZED, 75), expected);
    assert_eq!(check(&LINES, 90), expected);
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn a_debug_build_is_left_alone() {
    assert!(check(&DEBUG, 90).is_empty());
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn cub_kernels_get_variants() {
    let eligible = check(&CUB, 90);
    assert!(
        ["reduce", "scan"]
            .iter()
            .all(|name| eligible.iter().any(|kernel| kernel == name))
    );
}

#[test]
#[ignore = "needs NVRTC and ptxas"]
fn every_module_of_the_workspace_assembles_before_and_after() {
    let modules = kernels::MODULES
        .iter()
        .copied()
        .chain([&BASIC, &CONDITIONS]);
    let eligible: Vec<_> = modules.flat_map(|module| check(module, 90)).collect();
    println!("{} kernels have variants", eligible.len());
    assert!(
        ["first", "left", "right"]
            .iter()
            .all(|name| eligible.iter().any(|kernel| kernel == name))
    );
}
