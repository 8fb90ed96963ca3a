//! Running a test in a process of its own.

use std::process::Output;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Runs `body` in a process of its own with these variables, by starting the current test again.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce() -> Outcome) -> Outcome {
    const MARK: &str = "SUITE_CHILD";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let test = std::thread::current()
        .name()
        .ok_or("tests run on named threads")?
        .to_owned();
    let mut child = std::process::Command::new(std::env::current_exe()?);
    child
        .args([&test, "--exact", "--include-ignored"])
        .env(MARK, "1")
        .envs(variables.iter().copied());
    let Output {
        status,
        stdout,
        stderr,
    } = child.output()?;
    let [stdout, stderr] = [&stdout, &stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        stdout.contains("1 passed; 0 failed"),
        "{status}\n{stdout}{stderr}"
    );
    Ok(())
}
