//! The macros in a user's crate: quiet under lints in each edition, and rebuilt after an edit.

#[path = "../support/user_crate.rs"]
mod user_crate;

use user_crate::UserCrate;

fn forms_crate(name: &str, edition: u32) -> UserCrate {
    let user = UserCrate::new(name, edition);
    user.write("src/lib.rs", include_str!("forms.rs"));
    user.write("forms.cu", "#include \"outer.cuh\"\n");
    user.write("outer.cuh", "#include \"inner.cuh\"\n");
    user.write("inner.cuh", "");
    user
}

impl UserCrate {
    /// Asserts that clippy has nothing to say, and returns whether it had to look at the crate.
    fn lint(&self) -> bool {
        let output = self
            .cargo("clippy")
            .args(["--color=never", "--", "-D", "warnings"])
            .env("CARGO_TERM_QUIET", "false")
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
    assert!(forms_crate("edition-2021", 2021).lint());
}

#[test]
fn edition_2024_is_clean() {
    assert!(forms_crate("edition-2024", 2024).lint());
}

#[test]
fn editing_a_source_or_header_rebuilds() {
    let user = forms_crate("edited-kernels", 2024);
    assert!(user.lint());
    for (file, contents) in [
        ("forms.cu", &b"#include \"outer.cuh\" // edited\n"[..]),
        ("outer.cuh", b"#include \"inner.cuh\" // edited\n"),
        ("inner.cuh", b"// Latin-1 is embedded another way: \xe9\n"),
        ("inner.cuh", b"// edited\n"),
    ] {
        assert!(!user.lint(), "rebuilt with nothing changed");
        user.write(file, contents);
        assert!(user.lint(), "not rebuilt after editing {file}");
    }
}
