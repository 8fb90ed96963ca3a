//! Finding the files of a CUDA toolkit.

use std::path::PathBuf;

/// The folders that may hold a toolkit. `CUDA_PATH`, when set, is the only one.
fn roots() -> Vec<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    if let Some(root) = variable("CUDA_PATH") {
        return vec![root];
    }
    let named = ["CUDA_HOME", "CUDA_ROOT", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(variable);
    named
        .chain(["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"].map(PathBuf::from))
        .collect()
}

/// The first of `folders`, under any root, that holds `file`.
fn folder_of(file: &str, folders: &[String]) -> Option<PathBuf> {
    let candidates = roots()
        .into_iter()
        .flat_map(|root| folders.iter().map(move |name| root.join(name)));
    candidates
        .into_iter()
        .find(|folder| folder.join(file).is_file())
}

fn target_folders(name: &str) -> [String; 2] {
    [std::env::consts::ARCH, "sbsa"].map(|target| format!("targets/{target}-linux/{name}"))
}

pub(crate) fn library(file: &str) -> Option<PathBuf> {
    let mut folders = ["lib64", "lib", "lib/x64", "bin", "bin/x64"]
        .map(String::from)
        .to_vec();
    folders.push(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    folders.extend(target_folders("lib"));
    Some(folder_of(file, &folders)?.join(file))
}

/// The folders of `cuda_fp16.h`, CUB and the other headers that NVRTC does not build in.
pub(crate) fn include_folders() -> Vec<PathBuf> {
    let mut folders = vec!["include".to_owned()];
    folders.extend(target_folders("include"));
    let Some(include) = folder_of("cuda_fp16.h", &folders) else {
        return Vec::new();
    };
    [include.join("cccl"), include]
        .into_iter()
        .filter(|folder| folder.is_dir())
        .collect()
}

/// Opens a toolkit library by its full path, after which the loader also finds it by name.
pub(crate) fn preload(name: &str) {
    for major in [13, 12] {
        let Some(path) = library(&format!("lib{name}.so.{major}")) else {
            continue;
        };
        // SAFETY: this is NVIDIA's library, whose initializers ask nothing of us.
        if let Ok(library) = unsafe { libloading::Library::new(&path) } {
            return std::mem::forget(library);
        }
    }
}
