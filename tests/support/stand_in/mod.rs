//! Runs a test against the stand-in driver of `driver.c`, in a process of its own.

#![allow(dead_code, reason = "each test binary uses a part of this")]

#[path = "../process.rs"]
mod process;

pub use process::Outcome;

use libloading::Library;
use std::ffi::{CStr, CString, c_char};
use std::process::Command;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
pub struct Machine {
    pub architecture: u32,
    pub multiprocessors: u32,
    /// As `cuDriverGetVersion` gives it.
    pub driver: u32,
}

pub const H100: Machine = Machine {
    architecture: 90,
    multiprocessors: 132,
    driver: 13_000,
};

pub const A100: Machine = Machine {
    architecture: 80,
    multiprocessors: 108,
    ..H100
};

pub const OLD_DRIVER: Machine = Machine {
    driver: 12_040,
    ..H100
};

/// The folder of the stand-in, which the first test of a run compiles.
static FOLDER: LazyLock<String> = LazyLock::new(|| {
    if let Ok(folder) = std::env::var("STAND_IN_FOLDER") {
        return folder;
    }
    let folder = concat!(
        env!("CARGO_TARGET_TMPDIR"),
        "/stand_in_",
        env!("CARGO_CRATE_NAME")
    );
    std::fs::create_dir_all(folder).expect("the target folder is writable");
    // With its name inside, the runtime's own look-up of `libcuda.so.1` finds the driver too.
    for (source, file, link) in [
        (
            "driver.c",
            "libcuda.so",
            "-Wl,-soname,libcuda.so.1,-z,nodelete",
        ),
        ("nccl.c", "libnccl.so.2", "./libcuda.so"),
    ] {
        let source = format!(
            "{}/tests/support/stand_in/{source}",
            env!("CARGO_MANIFEST_DIR")
        );
        let status = Command::new("cc")
            .args([
                "-shared", "-fPIC", "-Wall", "-Werror", "-o", file, &source, link,
            ])
            .current_dir(folder)
            .status();
        assert!(status.expect("`cc` is installed").success());
    }
    folder.to_owned()
});

pub struct StandIn(Library);

impl Machine {
    pub fn run(self, test: impl FnOnce(&StandIn) -> Outcome) -> Outcome {
        self.run_with(&[], test)
    }

    /// With further environment variables.
    pub fn run_with(
        self,
        more: &[(&str, &str)],
        test: impl FnOnce(&StandIn) -> Outcome,
    ) -> Outcome {
        let variables = [
            ("LD_LIBRARY_PATH", &**FOLDER),
            ("STAND_IN_FOLDER", &**FOLDER),
            ("STAND_IN_ARCHITECTURE", &self.architecture.to_string()),
            (
                "STAND_IN_MULTIPROCESSORS",
                &self.multiprocessors.to_string(),
            ),
            ("STAND_IN_DRIVER", &self.driver.to_string()),
        ];
        process::in_own_process(&[&variables, more].concat(), || {
            // SAFETY: the library has no initializers.
            test(&StandIn(unsafe {
                Library::new(format!("{}/libcuda.so", *FOLDER))
            }?))
        })
    }
}

impl StandIn {
    /// The calls since the last time, one on a line. `~` marks a programmatic edge.
    pub fn calls(&self) -> String {
        self.text("stand_in_take_calls")
    }

    /// The PTX of the module that was loaded last, or the start of its cubin.
    pub fn last_module(&self) -> String {
        self.text("stand_in_last_module")
    }

    fn text(&self, function: &str) -> String {
        // SAFETY: this is the type of both, and they return strings that are never freed.
        unsafe {
            let get = self.0.get::<extern "C" fn() -> *const c_char>(function);
            CStr::from_ptr(get.expect("it is exported")())
                .to_string_lossy()
                .into_owned()
        }
    }

    /// How many blocks of device memory have been freed.
    pub fn frees(&self) -> i32 {
        // SAFETY: it is an `int` in `driver.c`.
        unsafe {
            self.0
                .get::<*const i32>("stand_in_frees")
                .expect("it is exported")
                .read_volatile()
        }
    }

    /// One of the counts of `nccl.c`.
    pub fn nccl_count(&self, name: &str) -> i32 {
        // SAFETY: the library has no initializers, and each count is an `int`.
        unsafe {
            let nccl = Library::new(format!("{}/libnccl.so.2", *FOLDER)).expect("it was built");
            let count = nccl.get::<*const i32>(format!("stand_in_{name}"));
            count.expect("it is exported").read_volatile()
        }
    }

    /// Makes the next call of this driver function fail with `code`. Said twice, it makes two fail.
    pub fn refuse_next(&self, function: &str, code: i32) {
        let name = CString::new(function).expect("a name has no NUL");
        // SAFETY: this is its type in `objects.h`, and it copies the name.
        let refuse = unsafe {
            self.0
                .get::<extern "C" fn(*const c_char, i32)>("stand_in_refuse_next")
        };
        refuse.expect("it is exported")(name.as_ptr(), code);
    }
}
