//! A stream of the stand-in with one kernel, and the work that has run on it.

#[path = "../../../support/process.rs"]
mod process;

pub use process::Outcome;

use cudarc::driver::sys::{CUfunction, CUstream};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
};
use graph_trace::Tracer;
use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::{Arc, Mutex};

unsafe extern "C" {
    pub static mut stand_in_allocated: u64;
    pub static mut stand_in_capacity: u64;
    pub fn stand_in_refuse_next(function: *const c_char, code: i32);
    pub fn stand_in_launch(kernel: CUfunction, address: u64, number: u64, stream: CUstream) -> i32;
    pub fn stand_in_call_host(stream: CUstream) -> i32;
    pub fn stand_in_wait(stream: CUstream) -> i32;
    fn stand_in_take_calls() -> *const c_char;
}

pub struct Rig {
    pub stream: Arc<CudaStream>,
    pub kernel: CudaFunction,
    pub memory: CudaSlice<u8>,
    /// The nodes of each executable, as patched so far.
    executables: Mutex<HashMap<String, Vec<String>>>,
}

/// Runs the test in a process of its own, since the stand-in has one log.
pub fn with_rig(test: impl FnOnce(&Rig, Tracer) -> Outcome) -> Outcome {
    process::in_own_process(&[], || {
        let stream = CudaContext::new(0)?.new_stream()?;
        let rig = Rig {
            kernel: load_kernel(&stream)?,
            memory: stream.alloc_zeros(64)?,
            executables: Mutex::default(),
            stream,
        };
        test(&rig, Tracer::new(&rig.stream)?)
    })
}

pub fn load_kernel(stream: &CudaStream) -> Outcome<CudaFunction> {
    let ptx = ".version 7.0 .entry step(.param .u64 x, .param .u64 number) {}";
    Ok(stream
        .context()
        .load_module(ptx.into())?
        .load_function("step")?)
}

/// How [`Rig::ran`] shows the kernels with these numbers.
pub fn steps(numbers: Range<u64>) -> Vec<String> {
    numbers
        .map(|number| format!("step<<<1, 1>>>(*, {number})"))
        .collect()
}

pub fn allocated() -> u64 {
    // SAFETY: only the test's thread is running.
    unsafe { stand_in_allocated }
}

impl Rig {
    pub fn launch_with(
        &self,
        kernel: &CudaFunction,
        memory: &CudaSlice<u8>,
        number: u64,
        threads: u32,
    ) -> Result<(), DriverError> {
        let config = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the stand-in runs no kernel.
        unsafe {
            self.stream
                .launch_builder(kernel)
                .arg(memory)
                .arg(&number)
                .launch(config)
        }
        .map(drop)
    }

    pub fn launch(&self, numbers: Range<u64>) {
        for number in numbers {
            self.launch_with(&self.kernel, &self.memory, number, 1)
                .expect("the launch is valid");
        }
    }

    /// The work that was submitted since the last time, in order, whether in a graph or not. The
    /// kernel that ends each graph is left out.
    pub fn ran(&self) -> Vec<String> {
        let is_work = |line: &String| {
            !line.ends_with("event") && !line.contains("wait for") && !line.starts_with("free")
        };
        self.log().into_iter().filter(is_work).collect()
    }

    /// As [`Rig::ran`], with the events and frees.
    pub fn log(&self) -> Vec<String> {
        // SAFETY: it returns a string that is never freed.
        let calls = unsafe { CStr::from_ptr(stand_in_take_calls()) }.to_string_lossy();
        let mut executables = self.executables.lock().unwrap();
        let mut newest = String::new();
        let mut log = Vec::new();
        for line in calls.lines() {
            let (head, text) = line.split_once(": ").unwrap_or((line, ""));
            if let Some(number) = head.strip_prefix("instantiate ") {
                newest = number.to_owned();
            } else if head.starts_with(' ') {
                let node = text.split(" after").next().unwrap().to_owned();
                executables.entry(newest.clone()).or_default().push(node);
            } else if let Some(place) = head.strip_prefix("patch ") {
                let (number, node) = place.split_once('.').unwrap();
                executables.get_mut(number).unwrap()[node.parse::<usize>().unwrap()] =
                    text.to_owned();
            } else if let Some(number) = text.strip_prefix("launch ") {
                log.extend_from_slice(&executables[number]);
            } else if head.starts_with("stream") {
                log.push(text.to_owned());
            }
        }
        log.retain(|line| !line.starts_with("nothing<<<"));
        log
    }
}
