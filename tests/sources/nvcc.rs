//! NVIDIA's compiler, as the judge of what a file means.

use std::path::PathBuf;
use std::process::Command;

/// What nvcc writes for these arguments, run in the workspace's root.
pub fn output(arguments: &[&str]) -> Vec<u8> {
    let program = std::env::var_os("CUDA_PATH")
        .map_or("nvcc".into(), |root| PathBuf::from(root).join("bin/nvcc"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new(program)
        .args(arguments)
        .arg("-o")
        .arg(file.path())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .status();
    assert!(status.expect("nvcc is in $CUDA_PATH/bin").success());
    std::fs::read(file.path()).unwrap()
}
