//! A crate of its own that uses the runtime. It stays in place, to be looked at after a failure.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

pub struct UserCrate(pub PathBuf);

impl UserCrate {
    pub fn new(name: &str, edition: u32) -> Self {
        let user = Self(Path::new(TEMPORARY).join(name));
        let runtime = Path::new(env!("CARGO_MANIFEST_DIR")).join("graph-runtime");
        // With the workspace's profile and target folder, most dependencies are built already.
        let manifest = format!(
            r#"
            [workspace]
            [package]
            name = "{name}"
            edition = "{edition}"
            [dependencies]
            graph-runtime = {{ path = {runtime:?}, features = ["cublas", "float8", "nccl", "num-complex"] }}
            cudarc = {{ version = "0.19", default-features = false, features = ["cuda-13040"] }}
            [profile.dev]
            debug = "line-tables-only"
            [profile.dev.package."*"]
            debug = false
            "#
        );
        fs::create_dir_all(user.0.join("src")).unwrap();
        user.write("Cargo.toml", manifest);
        user.write("Cargo.lock", include_str!("../../Cargo.lock"));
        user
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(file), contents).unwrap();
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env!("CARGO"));
        command
            .args([subcommand, "--offline", "--target-dir"])
            .arg(Path::new(TEMPORARY).parent().unwrap())
            .current_dir(&self.0);
        command
    }
}
