//! A missing or unusable part of CUDA is an error that says what to do, and never a panic.

#![cfg(target_os = "linux")]

#[path = "support/process.rs"]
mod process;

use graph_runtime::ErrorKind;
use graph_runtime::nccl::Nccl;
use graph_runtime::prelude::*;
use process::{Outcome, in_own_process};
use std::path::Path;
use std::process::Command;

#[cuda_kernels(code = "__global__ void idle() {}", module = IDLE)]
unsafe extern "C" {}

#[track_caller]
fn unavailable<T>(result: Result<T, Error>, parts: &[&str]) -> Outcome {
    let error = result.err().ok_or("it is available")?;
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    for part in parts {
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
    }
    Ok(())
}

fn build_library(path: &Path, source: &str) -> Outcome {
    let folder = path.parent().ok_or("a library is in a folder")?;
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("mock.c"), source)?;
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "mock.c", "-o"])
        .arg(path);
    assert!(compiler.current_dir(folder).status()?.success());
    Ok(())
}

/// Runs `body` against a library that is built from `source`.
fn with_library(name: &str, source: &str, body: impl FnOnce() -> Outcome) -> Outcome {
    let folder = tempfile::tempdir()?;
    build_library(&folder.path().join(name), source)?;
    let path = folder.path().to_string_lossy();
    in_own_process(&[("LD_LIBRARY_PATH", &path)], body)
}

/// Runs `body` against a driver that gives these answers and has no other function.
fn with_driver(version: u32, init: u32, devices: u32, body: impl FnOnce() -> Outcome) -> Outcome {
    let source = format!(
        "int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
         int cuInit(unsigned flags) {{ return {init}; }}
         int cuDeviceGetCount(int *count) {{ *count = {devices}; return 0; }}"
    );
    with_library("libcuda.so", &source, body)
}

fn without_toolkit(body: impl FnOnce() -> Outcome) -> Outcome {
    let empty = tempfile::tempdir()?;
    let path = empty.path().to_string_lossy();
    in_own_process(&[("CUDA_PATH", &path), ("LD_LIBRARY_PATH", &path)], body)
}

#[test]
fn an_old_driver() -> Outcome {
    with_driver(12_020, 0, 1, || {
        let parts = ["only supports CUDA 12.2", "version 550 (CUDA 12.4)"];
        unavailable(Device::cuda(0), &parts)
    })
}

#[test]
fn an_old_nvrtc() -> Outcome {
    let source = "int nvrtcVersion(int *major, int *minor) { *major = 10; *minor = 1; return 0; }";
    with_library("libnvrtc.so", source, || {
        unavailable(IDLE.ptx(90), &["version 10.1", "install the CUDA toolkit"])
    })
}

/// Has toolkits `a` and `b`, of which `b` has the newer libraries. Each library tells which it is
/// by failing. `variables` are set to paths in their folder.
fn with_two_toolkits(variables: &[(&str, &[&str])], body: impl FnOnce() -> Outcome) -> Outcome {
    let folder = tempfile::tempdir()?;
    for (toolkit, major, mark) in [("a", 12, 1), ("b", 13, 2)] {
        let others = "CommInitRankConfig CommGetAsyncError CommCount CommSplit CommDestroy \
            CommAbort AllReduce ReduceScatter AllGather Broadcast Send Recv GroupStart GroupEnd"
            .split(' ');
        let others = others.map(|name| format!("void nccl{name}() {{}}"));
        let source = format!(
            "int nvrtcVersion(int *major, int *minor) {{ *major = {mark}; *minor = 0; return 0; }}
             int ncclGetUniqueId() {{ return 1; }}
             const char* ncclGetErrorString() {{ return \"toolkit {toolkit}\"; }} {}",
            others.collect::<String>()
        );
        for name in [format!("libnvrtc.so.{major}"), "libnccl.so.2".to_owned()] {
            build_library(&folder.path().join(toolkit).join("lib").join(name), &source)?;
        }
    }
    let names = [
        "LD_LIBRARY_PATH",
        "CUDA_PATH",
        "CUDA_HOME",
        "CUDA_ROOT",
        "CONDA_PREFIX",
    ];
    let values = names.map(|name| {
        let given = variables.iter().filter(|variable| variable.0 == name);
        let paths = given
            .flat_map(|variable| variable.1)
            .map(|path| folder.path().join(path));
        paths
            .map(|path| path.display().to_string())
            .collect::<Vec<_>>()
            .join(":")
    });
    let variables: Vec<_> = names
        .into_iter()
        .zip(values.iter().map(String::as_str))
        .collect();
    in_own_process(&variables, body)
}

fn toolkit_a_is_used() -> Outcome {
    let error = Nccl::unique_id().err().ok_or("it succeeds")?;
    assert!(error.to_string().contains("toolkit a"), "{error}");
    unavailable(IDLE.ptx(90), &["version 1.0"])
}

#[test]
fn the_loaders_path_goes_first_and_in_its_order() -> Outcome {
    let variables = [
        ("LD_LIBRARY_PATH", &["a/lib", "b/lib"][..]),
        ("CUDA_PATH", &["b"]),
    ];
    with_two_toolkits(&variables, toolkit_a_is_used)
}

#[test]
#[ignore = "needs a machine without CUDA"]
fn an_earlier_toolkit_goes_before_a_newer_one() -> Outcome {
    let variables = [("CUDA_HOME", &["a"][..]), ("CONDA_PREFIX", &["b"])];
    with_two_toolkits(&variables, toolkit_a_is_used)
}

#[test]
fn a_driver_without_a_device() -> Outcome {
    with_driver(12_040, 100, 0, || {
        let parts = ["CUDA_ERROR_NO_DEVICE (100)", "check that `nvidia-smi`"];
        unavailable(Device::cuda(0), &parts)
    })
}

#[test]
fn an_ordinal_out_of_range() -> Outcome {
    with_driver(13_000, 0, 2, || {
        let parts = ["no CUDA device 2", "sees 2", "`CUDA_VISIBLE_DEVICES`"];
        unavailable(Device::cuda(2), &parts)?;
        unavailable(Device::cuda(usize::MAX), &["sees 2"])
    })
}

#[test]
#[ignore = "needs a machine without CUDA"]
fn no_driver() -> Outcome {
    unavailable(Device::cuda(0), &["libcuda", "install the NVIDIA driver"])
}

#[test]
#[ignore = "needs a machine without CUDA"]
fn no_nvrtc() -> Outcome {
    let parts = ["libnvrtc", "install the CUDA toolkit", "`CUDA_PATH`"];
    without_toolkit(|| unavailable(IDLE.ptx(90), &parts))
}

#[test]
#[ignore = "needs a machine without CUDA"]
fn no_nccl() -> Outcome {
    without_toolkit(|| unavailable(Nccl::unique_id(), &["install NCCL", "`LD_LIBRARY_PATH`"]))
}
