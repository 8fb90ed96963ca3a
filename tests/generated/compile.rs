//! Compiles and runs generated source as a crate of its own.

use crate::user_crate::UserCrate;

/// Returns what the program prints.
pub fn run(source: &str) -> String {
    let user = UserCrate::new("generated-functions", 2024);
    user.write("src/set.rs", include_str!("../random/set.rs"));
    user.write("src/unfold.rs", include_str!("../random/unfold.rs"));
    user.write("src/main.rs", source);
    let output = user
        .cargo("run")
        .arg("--quiet")
        .env("CARGO_INCREMENTAL", "0")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "the crate in {} was rejected or failed:\n{}",
        user.0.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
