//! The macros in a user's crate: quiet under lints in each edition, and rebuilt after an edit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A crate of its own around `forms.rs`. It stays in place, to be looked at after a failure.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str, edition: u32) -> Self {
        let scratch = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        let runtime = Path::new(env!("CARGO_MANIFEST_DIR")).join("graph-runtime");
        // With the workspace's profile and target folder, most dependencies are built already.
        let manifest = format!(
            r#"
            [workspace]
            [package]
            name = "{name}"
            edition = "{edition}"
            [dependencies]
            graph-runtime = {{ path = {runtime:?}, features = ["cublas", "nccl"] }}
            [profile.dev]
            debug = "line-tables-only"
            [profile.dev.package."*"]
            debug = false
            "#
        );
        fs::create_dir_all(scratch.0.join("src")).unwrap();
        scratch.write("Cargo.toml", manifest);
        scratch.write("Cargo.lock", include_str!("../../Cargo.lock"));
        scratch.write("src/lib.rs", include_str!("forms.rs"));
        scratch.write("forms.cu", "#include \"outer.cuh\"\n");
        scratch.write("outer.cuh", "#include \"inner.cuh\"\n");
        scratch.write("inner.cuh", "");
        scratch
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(file), contents).unwrap();
    }

    /// Asserts that clippy has nothing to say, and returns whether it had to look at the crate.
    fn lint(&self) -> bool {
        let output = Command::new(env!("CARGO"))
            .args(["clippy", "--offline", "--color=never", "--target-dir"])
            .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap())
            .args(["--", "-D", "warnings"])
            .env("CARGO_TERM_QUIET", "false")
            .current_dir(&self.0)
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "in {:?}:\n{log}", self.0);
        log.contains(&format!(
            "Checking {}",
            self.0.file_name().unwrap().display()
        ))
    }
}

#[test]
fn edition_2021_is_clean() {
    assert!(Scratch::new("edition-2021", 2021).lint());
}

#[test]
fn edition_2024_is_clean() {
    assert!(Scratch::new("edition-2024", 2024).lint());
}

#[test]
fn editing_a_source_or_header_rebuilds() {
    let scratch = Scratch::new("edited-kernels", 2024);
    assert!(scratch.lint());
    for (file, contents) in [
        ("forms.cu", &b"#include \"outer.cuh\" // edited\n"[..]),
        ("outer.cuh", b"#include \"inner.cuh\" // edited\n"),
        ("inner.cuh", b"// Latin-1 is embedded another way: \xe9\n"),
        ("inner.cuh", b"// edited\n"),
    ] {
        assert!(!scratch.lint(), "rebuilt with nothing changed");
        scratch.write(file, contents);
        assert!(scratch.lint(), "not rebuilt after editing {file}");
    }
}
