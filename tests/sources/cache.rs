//! Compiled kernels are kept on disk. Each start of a program is a process of its own here.

use crate::process::Outcome;
use graph_runtime::cuda_kernels;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

#[cuda_kernels(module = PLAIN, code = "
    #include <cuda_fp16.h>
    __global__ void k(int* x) { *x = VALUE; }")]
unsafe extern "C" {
    fn k(x: &mut [i32]);
}

#[cuda_kernels(module = WITH_OPTION, options = ["-DVALUE=7000"], code = "
    #include <cuda_fp16.h>
    __global__ void k(int* x) { *x = VALUE; }")]
unsafe extern "C" {
    #[name = "k"]
    fn with_option(x: &mut [i32]);
}

#[cuda_kernels(module = WITH_FOLDER, options = ["-Iown"], code = "
    #include <own.h>
    __global__ void k(int* x) { *x = VALUE; }")]
unsafe extern "C" {}

#[cuda_kernels(module = WITH_SPLIT_OPTION, options = ["-I", "own"], code = "
    #include <own.h>
    __global__ void k(int* x) { *x = VALUE; }")]
unsafe extern "C" {}

#[cuda_kernels(module = WITH_COMPUTED_NAME, code = "
    #define QUOTE(x) #x
    #include QUOTE(../own/own.h)
    __global__ void k(int* x) { *x = VALUE; }")]
unsafe extern "C" {}

struct Hits;

impl log::Log for Hits {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        println!("{}", record.args());
    }

    fn flush(&self) {}
}

/// A program that compiles one module, on a machine whose toolkit has one header.
struct Program(tempfile::TempDir);

impl Program {
    /// In the program's own process, this does its work and ends it.
    fn new() -> Outcome<Self> {
        if let Ok(job) = std::env::var("CACHE_TEST_JOB") {
            log::set_logger(&Hits).map_err(|error| error.to_string())?;
            log::set_max_level(log::LevelFilter::Debug);
            let ptx = match &*job {
                "plain" => PLAIN.ptx(90),
                "sm_80" => PLAIN.ptx(80),
                "option" => WITH_OPTION.ptx(90),
                "split" => WITH_SPLIT_OPTION.ptx(90),
                "computed" => WITH_COMPUTED_NAME.ptx(90),
                _ => WITH_FOLDER.ptx(90),
            };
            println!("{}", ptx?);
            std::process::exit(0);
        }
        let program = Self(tempfile::tempdir()?);
        let libraries = Path::new(&std::env::var("CUDA_PATH")?).join("lib");
        std::os::unix::fs::symlink(libraries, program.path("lib"))?;
        program.define("include/cuda_fp16.h", 1000)?;
        Ok(program)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn define(&self, header: &str, value: u32) -> Outcome {
        fs::create_dir_all(self.path(header).parent().ok_or("no folder")?)?;
        let text = format!("#ifndef VALUE\n#define VALUE {value}\n#endif\n");
        Ok(fs::write(self.path(header), text)?)
    }

    fn start(&self, job: &str, cache: &str) -> Child {
        let test = std::thread::current().name().unwrap().to_owned();
        Command::new(std::env::current_exe().unwrap())
            .args([&test, "--exact", "--ignored", "--nocapture"])
            .envs([("CACHE_TEST_JOB", job), ("GRAPH_RUNTIME_CACHE", cache)])
            .envs(["CUDA_PATH", "XDG_CACHE_HOME"].map(|name| (name, self.0.path())))
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Whether the result, which must store `value`, came from the cache.
    #[track_caller]
    fn hits(&self, job: &str, cache: &str, value: u32) -> bool {
        hit(self.start(job, cache), value)
    }
}

#[track_caller]
fn hit(program: Child, value: u32) -> bool {
    let output = String::from_utf8(program.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains(&format!(", {value};")), "{output}");
    output.contains("comes from the cache")
}

#[test]
#[ignore = "needs NVRTC"]
fn the_key_covers_options_architecture_and_headers() -> Outcome {
    let program = Program::new()?;
    let jobs = [("plain", 1000), ("sm_80", 1000), ("option", 7000)];
    for is_kept in [false, true] {
        assert_eq!(
            jobs.map(|(job, value)| program.hits(job, "", value)),
            [is_kept; 3]
        );
    }
    assert_eq!(program.path("graph-runtime").read_dir()?.count(), 3);
    program.define("include/cuda_fp16.h", 2000)?;
    assert!(!program.hits("plain", "", 2000));
    for value in [3000, 4000] {
        program.define("own/own.h", value)?;
        assert!(!program.hits("folder", "", value));
        assert!(!program.hits("split", "", value));
        assert!(!program.hits("computed", "", value));
    }
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn damage_and_contention_only_cost_time() -> Outcome {
    let program = Program::new()?;
    for started in [(); 4].map(|()| program.start("plain", "kept")) {
        hit(started, 1000);
    }
    let file = program
        .path("kept")
        .read_dir()?
        .next()
        .ok_or("it is empty")??
        .path();
    let whole = fs::read(&file)?;
    let at = whole
        .windows(4)
        .position(|it| it == b"1000")
        .ok_or("no value")?;
    let altered = [&whole[..at], b"9", &whole[at + 1..]].concat();
    for damaged in [&altered[..], &whole[..whole.len() / 2], &[]] {
        assert!(program.hits("plain", "kept", 1000));
        fs::write(&file, damaged)?;
        assert!(!program.hits("plain", "kept", 1000));
    }
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn it_can_be_off_or_impossible_to_write() -> Outcome {
    let program = Program::new()?;
    for cache in [
        "off",
        "off",
        "include/cuda_fp16.h/cache",
        "include/cuda_fp16.h/cache",
    ] {
        assert!(!program.hits("plain", cache, 1000));
    }
    assert_eq!(program.0.path().read_dir()?.count(), 2);
    Ok(())
}
