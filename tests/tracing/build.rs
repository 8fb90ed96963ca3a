//! Builds the stand-in as the libraries that cudarc links.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// What cudarc's own code refers to.
const OF_CUDARC: &str = "cuCtxDestroy_v2 cuGetErrorName cuGetErrorString cuModuleLoad";

/// Collects the names of the driver's and NVRTC's functions that the sources mention.
fn collect_names(path: &Path, names: &mut BTreeSet<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| collect_names(&entry?.path(), names));
    }
    let is_function = |word: &&str| {
        let rest = word.strip_prefix("cu").or(word.strip_prefix("nvrtc"));
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let text = fs::read_to_string(path)?;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    names.extend(words.filter(is_function).map(String::from));
    Ok(())
}

fn main() -> io::Result<()> {
    let out = env::var("OUT_DIR").expect("cargo sets it");
    let mut names = BTreeSet::from_iter(OF_CUDARC.split(' ').map(String::from));
    for folder in ["src", "compile/src", "trace/src"] {
        let folder = Path::new("../../graph-runtime").join(folder);
        println!("cargo::rerun-if-changed={}", folder.display());
        collect_names(&folder, &mut names)?;
    }
    // A linked function must exist even if no test reaches it. 801 is "not supported".
    let stub = |name| format!("__attribute__((weak)) int {name}(void) {{ return 801; }}\n");
    let stubs = format!("{out}/stubs.c");
    fs::write(&stubs, String::from_iter(names.iter().map(stub)))?;
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", "-Wall", "-Werror", "driver.c", &stubs])
        .args(["-Wl,-Bsymbolic", "-o", &format!("{out}/libcuda.so")])
        .status()?;
    assert!(status.success());
    fs::write(format!("{out}/libnvrtc.so"), "INPUT(-lcuda)")?;
    println!("cargo::rustc-link-search=native={out}");
    println!("cargo::rerun-if-changed=driver.c");
    println!("cargo::rerun-if-changed=../support/stand_in");
    Ok(())
}
