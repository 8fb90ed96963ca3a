//! Compiling CUDA C++ with NVRTC.
//!
//! The functions that we call are the same in every version, so any version's library will do.

#![allow(unsafe_code, reason = "it calls NVRTC")]

use crate::error::{Result, error};
use crate::toolkit;
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

#[derive(Clone, Hash)]
pub(crate) struct Source {
    pub text: String,
    /// Each header's name in `#include`, and its text.
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
    /// C++ expressions whose linker names are wanted.
    pub names: Vec<String>,
    pub output: Output,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub(crate) enum Output {
    Ptx,
    Cubin,
}

pub(crate) struct Compiled {
    pub image: Vec<u8>,
    /// The linker name of each of the source's `names`.
    pub names: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Nvrtc(&'static Library);

type RawProgram = *mut c_void;

struct Program(Nvrtc, RawProgram);

/// Gives [`Nvrtc`] a method for each function of `nvrtc.h` that is listed.
macro_rules! functions {
    ($($name:ident($($argument:ident: $of:ty),*);)+) => {
        #[allow(non_snake_case, reason = "they keep NVRTC's names")]
        impl Nvrtc {$(
            unsafe fn $name(self, $($argument: $of),*) -> Result<()> {
                let name = stringify!($name);
                // SAFETY: the type is the one in `nvrtc.h`.
                let function = unsafe { self.0.get::<unsafe extern "C" fn($($of),*) -> u32>(name) }
                    .map_err(|_| error!(Unavailable, "NVRTC has no {name}; {INSTALL}"))?;
                // SAFETY: the caller answers for the arguments.
                match unsafe { function($($argument),*) } {
                    0 => Ok(()),
                    code => Err(error!(Compile, "{name} failed with code {code}")),
                }
            }
        )+}
    };
}

type Texts = *const *const c_char;

functions! {
    nvrtcVersion(major: *mut c_int, minor: *mut c_int);
    nvrtcGetNumSupportedArchs(count: *mut c_int);
    nvrtcGetSupportedArchs(list: *mut c_int);
    nvrtcCreateProgram(
        program: *mut RawProgram, text: *const c_char, path: *const c_char,
        count: c_int, headers: Texts, names: Texts
    );
    nvrtcDestroyProgram(program: *mut RawProgram);
    nvrtcAddNameExpression(program: RawProgram, expression: *const c_char);
    nvrtcCompileProgram(program: RawProgram, count: c_int, options: Texts);
    nvrtcGetLoweredName(program: RawProgram, expression: *const c_char, name: *mut *const c_char);
    nvrtcGetProgramLogSize(program: RawProgram, size: *mut usize);
    nvrtcGetProgramLog(program: RawProgram, bytes: *mut c_char);
    nvrtcGetPTXSize(program: RawProgram, size: *mut usize);
    nvrtcGetPTX(program: RawProgram, bytes: *mut c_char);
    nvrtcGetCUBINSize(program: RawProgram, size: *mut usize);
    nvrtcGetCUBIN(program: RawProgram, bytes: *mut c_char);
}

const FILES: &[&str] = match cfg!(windows) {
    true => &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    false => &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"],
};

const INSTALL: &str = "install the CUDA toolkit, version 12.4 or later, or just its `cuda-nvrtc` \
    package, and set `CUDA_PATH` if it is not in /usr/local/cuda";

/// Reads the zero-terminated text at the start of `bytes`.
fn text_of(bytes: &[u8]) -> String {
    let end = bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| {
        let before = text[..error.nul_position()].rsplit('\n').next();
        let before = before.unwrap_or_default();
        error!(
            Compile,
            "kernel text has a NUL byte after {before:?}; remove it"
        )
    })
}

fn c_strings<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<CString>> {
    texts.into_iter().map(|text| c_string(text)).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

impl Nvrtc {
    pub fn get() -> Result<Self> {
        static FOUND: OnceLock<Nvrtc> = OnceLock::new();
        match FOUND.get() {
            Some(&found) => Ok(found),
            None => Self::find().map(|found| *FOUND.get_or_init(|| found)),
        }
    }

    fn find() -> Result<Self> {
        /// Older ones lack functions that we call.
        const OLDEST: (i32, i32) = (11, 2);
        // SAFETY: this is NVIDIA's library, whose initializers ask nothing of us.
        let nvrtc = unsafe { toolkit::open(FILES) }.map(Self).map_err(|cause| {
            error!(
                Unavailable,
                "NVRTC (libnvrtc) was not found ({cause}); {INSTALL}"
            )
        })?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library is present, every version has this function, and the outputs are
        // valid.
        unsafe { nvrtc.nvrtcVersion(&mut major, &mut minor) }?;
        if (major, minor) < OLDEST {
            return Err(error!(
                Unavailable,
                "the NVRTC that was found is version {major}.{minor}; {INSTALL}, and put its `lib` \
                 folder first in `LD_LIBRARY_PATH`"
            ));
        }
        Ok(nvrtc)
    }

    /// The newest architecture that NVRTC knows and that is no newer than `wanted`.
    pub fn closest_architecture(self, wanted: u32) -> Result<u32> {
        let mut count = 0;
        // SAFETY: the array has the length that NVRTC reported.
        let known = unsafe {
            self.nvrtcGetNumSupportedArchs(&mut count)?;
            let mut known = vec![0; count as usize];
            self.nvrtcGetSupportedArchs(known.as_mut_ptr())?;
            known
        };
        let known = known.iter().map(|&known| known as u32);
        known.filter(|&known| known <= wanted).max().ok_or_else(|| {
            error!(
                Unavailable,
                "this NVRTC cannot compile for sm_{wanted}; install a CUDA 12 toolkit"
            )
        })
    }

    /// The inner error is the log of a source that does not compile.
    pub fn compile(self, source: &Source) -> Result<Result<Compiled, String>> {
        let program = Program::new(self, source)?;
        let names = c_strings(&source.names)?;
        let options = c_strings(&source.options)?;
        // SAFETY: the program is alive, and the strings and arrays outlive the calls.
        let compiled = unsafe {
            for name in &names {
                self.nvrtcAddNameExpression(program.1, name.as_ptr())?;
            }
            self.nvrtcCompileProgram(program.1, options.len() as i32, pointers(&options).as_ptr())
        };
        if let Err(error) = compiled {
            let log = program.fetch(Self::nvrtcGetProgramLogSize, Self::nvrtcGetProgramLog)?;
            let log = text_of(&log);
            return if log.is_empty() {
                Err(error)
            } else {
                Ok(Err(log))
            };
        }
        let image = match source.output {
            Output::Ptx => {
                text_of(&program.fetch(Self::nvrtcGetPTXSize, Self::nvrtcGetPTX)?).into()
            }
            Output::Cubin => program.fetch(Self::nvrtcGetCUBINSize, Self::nvrtcGetCUBIN)?,
        };
        let names = names.iter().map(|name| program.linker_name(name));
        let names = names.collect::<Result<_>>()?;
        Ok(Ok(Compiled { image, names }))
    }
}

impl Program {
    fn new(nvrtc: Nvrtc, source: &Source) -> Result<Self> {
        // NVRTC looks for headers in this path's folder, so it is one that does not exist.
        let path = c"<memory>/source";
        let text = c_string(&source.text)?;
        let names = c_strings(source.headers.iter().map(|header| &header.0))?;
        let texts = c_strings(source.headers.iter().map(|header| &header.1))?;
        let mut raw = null_mut();
        // SAFETY: NVRTC copies the strings, and both arrays have the counted length.
        unsafe {
            nvrtc.nvrtcCreateProgram(
                &mut raw,
                text.as_ptr(),
                path.as_ptr(),
                names.len() as i32,
                pointers(&texts).as_ptr(),
                pointers(&names).as_ptr(),
            )
        }?;
        Ok(Self(nvrtc, raw))
    }

    /// Reads one result through its pair of functions.
    fn fetch(
        &self,
        size_of: unsafe fn(Nvrtc, RawProgram, *mut usize) -> Result<()>,
        read: unsafe fn(Nvrtc, RawProgram, *mut c_char) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and the buffer has the size that NVRTC reported.
        unsafe {
            size_of(self.0, self.1, &mut size)?;
            let mut bytes = vec![0u8; size];
            read(self.0, self.1, bytes.as_mut_ptr().cast())?;
            Ok(bytes)
        }
    }

    fn linker_name(&self, expression: &CStr) -> Result<String> {
        let mut name = null();
        // SAFETY: on success `name` is a C string that the program owns.
        unsafe {
            self.0
                .nvrtcGetLoweredName(self.1, expression.as_ptr(), &mut name)?;
            Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: we own the program.
        let _ = unsafe { self.0.nvrtcDestroyProgram(&mut self.1) };
    }
}
