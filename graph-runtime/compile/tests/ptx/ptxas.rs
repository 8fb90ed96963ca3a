//! NVIDIA's assembler, as the judge of what is valid PTX.

use std::path::PathBuf;
use std::process::Command;

/// Returns what ptxas says if it rejects `ptx`.
pub fn assemble(ptx: &str) -> Result<(), String> {
    let program = std::env::var_os("CUDA_PATH")
        .map(|root| PathBuf::from(root).join("bin/ptxas"))
        .filter(|program| program.is_file())
        .unwrap_or("ptxas".into());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("module.ptx"), ptx).unwrap();
    let architecture = if ptx.contains("sm_90a") {
        "sm_90a"
    } else {
        "sm_90"
    };
    let output = Command::new(program)
        .args(["-c", "-arch", architecture, "-o", "module.o", "module.ptx"])
        .current_dir(folder.path())
        .output()
        .expect("ptxas is in $CUDA_PATH/bin or on the PATH");
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}
