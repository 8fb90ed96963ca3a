//! The launchers of `cuda/launchers.cu`, built with nvcc and wrapped as a user would wrap them.

use super::Issued;
use crate::rig::*;
use graph_runtime::cudarc::driver::{CudaStream, sys::CUstream};
use graph_runtime::{Library, Pointer, SharedLibrary};
use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

static LAUNCHERS: LazyLock<SharedLibrary> = LazyLock::new(|| build().expect("this needs nvcc"));

fn build() -> Outcome<SharedLibrary> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("launchers.cu");
    let built = folder.path().join("launchers.so");
    std::fs::write(&source, include_str!("../cuda/launchers.cu"))?;
    let nvcc = std::env::var_os("CUDA_PATH")
        .map_or("nvcc".into(), |root| PathBuf::from(root).join("bin/nvcc"));
    let output = Command::new(nvcc)
        .args(["-shared", "-Xcompiler=-fPIC", "-arch=native", "-o"])
        .args([&built, &source])
        .args(["-lcublasLt", "-lcusparse", "-lcufft", "-lcurand"])
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    // SAFETY: the library is our own, with NVIDIA's.
    Ok(unsafe { SharedLibrary::open(&[&built.to_string_lossy()]) }?)
}

#[repr(C)]
struct Call {
    out: *mut f32,
    input: *const f32,
    bias: *const f32,
    len: i32,
    workspace: *mut u8,
    workspace_bytes: usize,
    stream: CUstream,
}

pub struct Handle {
    raw: *mut c_void,
    workspace: unsafe extern "C" fn(*mut c_void, i32, &mut usize) -> i32,
    run: unsafe extern "C" fn(*mut c_void, &Call) -> i32,
    destroy: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: no launcher belongs to a thread.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: we own the launcher, and `Library` has waited for its launches.
        unsafe { (self.destroy)(self.raw) };
    }
}

fn check(status: i32) -> Issued {
    match status {
        0 => Ok(()),
        _ => Err(format!("the launcher failed with status {status}").into()),
    }
}

pub struct Launcher {
    library: Library<Handle>,
    pub is_uncaptured: bool,
}

type Slices = (
    Pointer<f32>,
    Pointer<f32>,
    Option<Pointer<f32>>,
    Pointer<u8>,
);

fn issue(
    handle: &mut Handle,
    (out, input, bias, workspace): Slices,
    stream: &CudaStream,
) -> Issued {
    let call = Call {
        out: out.as_ptr(),
        input: input.as_ptr(),
        bias: bias.map_or(std::ptr::null_mut(), |bias| bias.as_ptr()),
        len: out.len() as i32,
        workspace: workspace.as_ptr(),
        workspace_bytes: workspace.len(),
        stream: stream.cu_stream(),
    };
    // SAFETY: see `Launcher::apply`.
    check(unsafe { (handle.run)(handle.raw, &call) })
}

impl Launcher {
    pub fn new(device: &Device, name: &CStr) -> Outcome<Self> {
        let file = *LAUNCHERS;
        // SAFETY: the types are those of `launchers.cu`.
        let library = Library::with_workspace(device, 0, |_| unsafe {
            let make: extern "C" fn(*const c_char, &mut *mut c_void) -> i32 =
                file.function("make")?;
            let mut raw = std::ptr::null_mut();
            check(make(name.as_ptr(), &mut raw))?;
            Ok(Handle {
                raw,
                workspace: file.function("workspace")?,
                run: file.function("run")?,
                destroy: file.function("destroy")?,
            })
        })?;
        Ok(Self {
            library,
            is_uncaptured: false,
        })
    }

    /// The length is a multiple of 64, which is that of the bias.
    #[cuda_graph]
    pub fn apply(
        &self,
        out: &mut Slice<f32>,
        input: &Slice<f32>,
        bias: Option<&Slice<f32>>,
    ) -> Result<(), Error> {
        assert_eq!(out.len(), input.len());
        let bytes = self.library.query(|handle| {
            let mut bytes = 0;
            // SAFETY: the launcher is alive.
            check(unsafe { (handle.workspace)(handle.raw, input.len() as i32, &mut bytes) })?;
            Ok(bytes)
        })?;
        let mut workspace = scratch!(u8, bytes);
        // SAFETY: a launcher writes `out` and the workspace that it asked for, on the given stream.
        let call = unsafe { self.library.call((out, input, bias, &mut workspace), issue) };
        match self.is_uncaptured {
            true => call.uncaptured(),
            false => call,
        }
        Ok(())
    }
}
