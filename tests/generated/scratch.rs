//! Compiles and runs generated source as a crate of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Returns what the program prints. The crate stays in place, to be looked at after a failure.
pub fn run(source: &str) -> String {
    let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (root, folder) = (Path::new(ROOT), temporary.join("generated"));
    // With the workspace's profile and target folder, most dependencies are built already.
    let manifest = format!(
        r#"
        [workspace]
        [package]
        name = "generated-functions"
        edition = "2024"
        [dependencies]
        graph-runtime = {{ path = {:?}, features = ["cublas", "nccl"] }}
        [profile.dev]
        debug = "line-tables-only"
        [profile.dev.package."*"]
        debug = false
        "#,
        root.join("graph-runtime")
    );
    fs::create_dir_all(folder.join("src")).unwrap();
    for (name, text) in [
        ("Cargo.toml", &*manifest),
        ("Cargo.lock", include_str!("../../Cargo.lock")),
        ("src/set.rs", include_str!("../random/set.rs")),
        ("src/unfold.rs", include_str!("../random/unfold.rs")),
        ("src/main.rs", source),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--offline", "--target-dir"])
        .arg(temporary.parent().unwrap())
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "the crate in {} was rejected or failed:\n{}",
        folder.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
