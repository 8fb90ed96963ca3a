//! Finding the files of a CUDA toolkit.

#![allow(unsafe_code, reason = "it opens libraries")]

use crate::error::{Result, error};
use libloading::Library;
use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

/// The folders in which the user has told the loader to look first.
fn loader_folders() -> Vec<PathBuf> {
    let list = variable(if cfg!(windows) {
        "PATH"
    } else {
        "LD_LIBRARY_PATH"
    });
    let folders = list.iter().flat_map(std::env::split_paths);
    folders.filter(|folder| folder.is_dir()).collect()
}

/// The folders that may hold a toolkit. `CUDA_PATH`, when set, is the only one.
fn roots() -> Vec<PathBuf> {
    if let Some(root) = variable("CUDA_PATH") {
        return vec![root];
    }
    let named = ["CUDA_HOME", "CUDA_ROOT", "CONDA_PREFIX"].map(variable);
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"].map(PathBuf::from);
    let of_loader = loader_folders().into_iter().map(|folder| folder.join(".."));
    let named = named.into_iter().flatten();
    named.chain(usual).chain(of_loader).collect()
}

/// Each root's `folders`, and then its folders for this target that are called `name`.
fn under_roots(folders: &[&str], name: &str) -> Vec<PathBuf> {
    let of_targets = [ARCH, "sbsa"].map(|target| format!("targets/{target}-linux/{name}"));
    let of_targets = of_targets.iter().map(String::as_str);
    let folders = folders.iter().copied().chain(of_targets);
    let within = |root: PathBuf| folders.clone().map(move |folder| root.join(folder));
    roots().into_iter().flat_map(within).collect()
}

fn library_folders() -> Vec<PathBuf> {
    let debian = format!("lib/{ARCH}-linux-gnu");
    let windows = ["lib/x64", "bin", "bin/x64", "bin/x86_64", "Library/bin"];
    under_roots(&[&["lib64", "lib", &debian][..], &windows].concat(), "lib")
}

/// The contents of the static library that kernels need to launch kernels.
pub fn device_runtime() -> Result<Vec<u8>> {
    let file = match cfg!(windows) {
        true => "cudadevrt.lib",
        false => "libcudadevrt.a",
    };
    let mut paths = library_folders().into_iter().map(|it| it.join(file));
    let path = paths.find(|path| path.is_file()).ok_or_else(|| {
        error!(
            Unavailable,
            "dynamic parallelism needs {file}, which was not found; install the CUDA toolkit or \
             its `cuda-cudart-dev` package, and set `CUDA_PATH` to its folder"
        )
    })?;
    std::fs::read(&path)
        .map_err(|error| error!(Unavailable, "cannot read {}: {error}", path.display()))
}

/// One of a toolkit's programs: in `CUDA_PATH`, on the `PATH`, or in another toolkit.
pub(crate) fn program(name: &str) -> Option<PathBuf> {
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    let chosen = variable("CUDA_PATH").map(|root| root.join("bin"));
    let path = variable("PATH");
    let on_path = path.iter().flat_map(std::env::split_paths);
    let others = roots().into_iter().map(|root| root.join("bin"));
    let folders = chosen.into_iter().chain(on_path).chain(others);
    let mut paths = folders.map(|folder| folder.join(&file));
    std::path::absolute(paths.find(|path| path.is_file())?).ok()
}

/// The folders of `cuda_fp16.h`, CUB and the other headers that NVRTC does not build in.
pub(crate) fn include_folders() -> Vec<PathBuf> {
    let mut folders = under_roots(&["include", "Library/include"], "include").into_iter();
    let Some(include) = folders.find(|folder| folder.join("cuda_fp16.h").is_file()) else {
        return Vec::new();
    };
    [include.join("cccl"), include]
        .into_iter()
        .filter(|folder| folder.is_dir())
        .collect()
}

/// Opens, for good, the first library that has one of `names`: in the folders of
/// `LD_LIBRARY_PATH`, wherever else the loader looks, and then in the toolkits. The loader then
/// also finds it by name. An earlier folder goes before a newer version.
///
/// # Safety
/// The library's initializers are sound to run.
pub unsafe fn open(names: &[&str]) -> Result<&'static Library, String> {
    let within = |folders: Vec<PathBuf>| {
        let paths = |folder: PathBuf| names.iter().map(move |name| folder.join(name));
        let paths = folders.into_iter().flat_map(paths);
        paths.filter(|path| path.is_file())
    };
    let by_name = names.iter().map(PathBuf::from);
    let mut cause = "no folder has it".to_owned();
    let by_loader = within(loader_folders()).chain(by_name);
    for path in by_loader.chain(within(library_folders())) {
        // SAFETY: by the caller's promise.
        match unsafe { open_file(&path) } {
            Ok(library) => {
                open_builtins_beside(&path);
                return Ok(library);
            }
            Err(error) if path.is_absolute() => cause = format!("{}: {error}", path.display()),
            Err(_) => {}
        }
    }
    Err(cause)
}

/// # Safety
/// As for [`open`].
unsafe fn open_file(path: &Path) -> Result<&'static Library, libloading::Error> {
    static OPENED: Mutex<BTreeMap<PathBuf, &Library>> = Mutex::new(BTreeMap::new());
    // SAFETY: by the caller's promise.
    let library = unsafe { Library::new(path) }?;
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = opened.entry(path.to_owned());
    Ok(entry.or_insert_with(|| Box::leak(Box::new(library))))
}

/// NVRTC opens a second library by name when it compiles, and the one from PyPI does not look in
/// its own folder.
fn open_builtins_beside(library: &Path) {
    let is_named = |path: &Path, start: &[&str]| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        start.iter().any(|start| name.starts_with(start))
    };
    let folder = library
        .parent()
        .filter(|_| is_named(library, &["libnvrtc.", "nvrtc64"]));
    let files = folder.and_then(|folder| folder.read_dir().ok());
    for path in files.into_iter().flatten().flatten().map(|it| it.path()) {
        if is_named(&path, &["libnvrtc-builtins.so.", "nvrtc-builtins64"]) {
            // SAFETY: this is NVIDIA's library, whose initializers ask nothing of us.
            let _ = unsafe { open_file(&path) };
        }
    }
}
