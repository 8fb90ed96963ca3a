//! Compiles `src/waves.cu` with nvcc.

use std::{env, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=CUDA_PATH");
    let nvcc =
        env::var_os("CUDA_PATH").map_or("nvcc".into(), |root| PathBuf::from(root).join("bin/nvcc"));
    for (kind, architecture) in [("ptx", "compute_75"), ("fatbin", "sm_75")] {
        let status = Command::new(&nvcc)
            .args([
                &format!("-{kind}"),
                "-arch",
                architecture,
                "src/waves.cu",
                "-o",
            ])
            .arg(format!("{}/waves.{kind}", env::var("OUT_DIR").unwrap()))
            .status()
            .expect("nvcc is on the PATH or under CUDA_PATH");
        assert!(status.success(), "nvcc failed");
    }
}
