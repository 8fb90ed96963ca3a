//! Running a test in a process of its own.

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
    let output = String::from_utf8(child.output()?.stdout)?;
    assert!(output.contains("1 passed; 0 failed"), "{output}");
    Ok(())
}
