//! Finding and running nvcc.

use crate::error::{Result, error};
use crate::toolkit;
use std::ffi::OsString;
use std::hash::Hash;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{fs, io};
use tempfile::TempDir;

/// The variables through which nvcc takes further options.
const OPTION_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

pub(crate) struct Nvcc(PathBuf);

impl Nvcc {
    /// The error says what is wrong with a unit that needs nvcc.
    pub fn find() -> Result<Self, &'static str> {
        toolkit::program("nvcc").map(Self).ok_or(
            "needs nvcc, which was not found; install the CUDA toolkit, version 12.4 or later, and \
             set `CUDA_PATH` to its folder or put nvcc on your `PATH`",
        )
    }

    fn output(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Output> {
        let mut command = Command::new(&self.0);
        // The host compiler's messages are read here, so they must be in English.
        command.env("LC_ALL", "C").stdin(Stdio::null());
        let output = configure(&mut command).output();
        output.map_err(|cause| error!(Unavailable, "cannot run {}: {cause}", self.0.display()))
    }

    /// All that a result depends on besides the arguments and the files.
    pub fn identity(&self) -> Result<impl Hash> {
        let version = self.output(|nvcc| nvcc.arg("--version"))?.stdout;
        let options: [Option<OsString>; 3] = OPTION_VARIABLES.map(std::env::var_os);
        Ok((version, options))
    }

    /// The newest architecture that nvcc knows and that is no newer than `wanted`.
    pub fn closest_architecture(&self, wanted: u32) -> Result<u32> {
        let list = self.output(|nvcc| nvcc.arg("--list-gpu-arch"))?.stdout;
        let list = String::from_utf8_lossy(&list);
        let number = |name: &str| name.strip_prefix("compute_")?.parse().ok();
        let known = list.split_whitespace().filter_map(number);
        known.filter(|&known| known <= wanted).max().ok_or_else(|| {
            let path = self.0.display();
            error!(
                Unavailable,
                "{path} cannot compile for sm_{wanted}; install a CUDA 12 toolkit"
            )
        })
    }

    /// What a `step` such as `-ptx` makes of a file of the workspace. The inner error is the log of
    /// a failure.
    pub fn run(
        &self,
        workspace: &Workspace,
        step: &str,
        arguments: &[String],
        file: &str,
    ) -> Result<Result<Vec<u8>, String>> {
        let result = format!("__graph_result{step}");
        let output = self.output(|nvcc| {
            let nvcc = nvcc.current_dir(&workspace.folder).args(arguments);
            nvcc.args([step, file, "-o", &result])
        })?;
        let log = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        Ok(match output.status.success() {
            true => Ok(fs::read(workspace.folder.join(result)).unwrap_or_default()),
            false if log.trim().is_empty() => Err(format!("nvcc ended with {}", output.status)),
            false => Err(log),
        })
    }
}

/// A temporary folder for nvcc to work in.
pub(crate) struct Workspace {
    folder: PathBuf,
    _root: TempDir,
}

impl Workspace {
    /// Writes each text under its name in `#include`.
    pub fn with_files(files: &[(&str, &str)]) -> Result<Self> {
        Self::write(files).map_err(|cause| {
            error!(
                Unavailable,
                "cannot write nvcc's input to the temporary folder: {cause}"
            )
        })
    }

    fn write(files: &[(&str, &str)]) -> io::Result<Self> {
        let root = tempfile::Builder::new().prefix("graph-runtime").tempdir()?;
        // The folder lies so deep that a name such as `../x.h` stays inside the root.
        let steps_up = |(name, _): &(&str, &str)| name.matches("..").count();
        let depth = files.iter().map(steps_up).max().unwrap_or(0);
        let folder = root.path().join("__graph/".repeat(depth));
        // A header that is named by its full path is read where it lies.
        let is_relative = |name: &str| {
            let first = Path::new(name).components().next();
            !matches!(first, Some(Component::RootDir | Component::Prefix(_)))
        };
        for (name, text) in files.iter().filter(|(name, _)| is_relative(name)) {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            fs::write(path, text)?;
        }
        Ok(Self {
            folder,
            _root: root,
        })
    }
}
