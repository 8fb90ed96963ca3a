//! Compiling CUDA C++ with NVRTC.

use super::{c_string, is_present, text_of, toolkit};
use crate::error::{Result, error};
use cudarc::nvrtc::sys;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};

pub(crate) struct Source<'a> {
    pub path: &'a str,
    pub text: &'a str,
    /// Each header's name in `#include`, and its text.
    pub headers: &'a [(&'a str, &'a str)],
    pub options: &'a [String],
    /// C++ expressions whose linker names are wanted.
    pub names: &'a [String],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Ptx,
    Cubin,
}

pub(crate) struct Compiled {
    pub image: Vec<u8>,
    /// The linker name of each of the source's `names`.
    pub names: Vec<String>,
}

struct Program(sys::nvrtcProgram);

fn check(result: sys::nvrtcResult) -> Result<()> {
    match result {
        sys::nvrtcResult::NVRTC_SUCCESS => Ok(()),
        failure => Err(error!(Compile, "NVRTC failed with {failure:?}")),
    }
}

fn require() -> Result<()> {
    /// Older ones lack functions that we call, and cudarc would panic over those.
    const OLDEST_NVRTC: (i32, i32) = (11, 2);
    const INSTALL: &str = "install the CUDA toolkit, version 12.4 or later, or just its \
        `cuda-nvrtc` package, and set `CUDA_PATH` if it is not in /usr/local/cuda";
    if !is_present!(cudarc::nvrtc::sys) {
        toolkit::preload("nvrtc");
    }
    if !is_present!(cudarc::nvrtc::sys) {
        return Err(error!(
            Unavailable,
            "NVRTC (libnvrtc) was not found; {INSTALL}"
        ));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, every version has this function, and the outputs are valid.
    check(unsafe { sys::nvrtcVersion(&mut major, &mut minor) })?;
    if (major, minor) < OLDEST_NVRTC {
        return Err(error!(
            Unavailable,
            "the NVRTC that was found is version {major}.{minor}; {INSTALL}, and put its `lib` \
             folder first in `LD_LIBRARY_PATH`"
        ));
    }
    Ok(())
}

fn c_strings<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<CString>> {
    texts.map(c_string).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

/// The newest architecture that NVRTC knows and that is no newer than `wanted`.
pub(crate) fn closest_architecture(wanted: u32) -> Result<u32> {
    require()?;
    let mut count = 0;
    // SAFETY: NVRTC is present, and the array has the length that it reported.
    let known = unsafe {
        check(sys::nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known = vec![0; count as usize];
        check(sys::nvrtcGetSupportedArchs(known.as_mut_ptr()))?;
        known
    };
    let usable = known
        .iter()
        .map(|&known| known as u32)
        .filter(|&known| known <= wanted);
    usable.max().ok_or_else(|| {
        error!(
            Unavailable,
            "this NVRTC cannot compile for sm_{wanted}; install a CUDA 12 toolkit"
        )
    })
}

pub(crate) fn compile(source: &Source<'_>, output: Output) -> Result<Compiled> {
    require()?;
    let program = Program::new(source)?;
    let names = c_strings(source.names.iter().map(String::as_str))?;
    let options = c_strings(source.options.iter().map(String::as_str))?;
    // SAFETY: the program is alive, and the strings and arrays outlive the calls.
    let compiled = unsafe {
        for name in &names {
            check(sys::nvrtcAddNameExpression(program.0, name.as_ptr()))?;
        }
        check(sys::nvrtcCompileProgram(
            program.0,
            options.len() as i32,
            pointers(&options).as_ptr(),
        ))
    };
    if let Err(error) = compiled {
        let log = text_of(&program.fetch(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?);
        return Err(error!(
            Compile,
            "`{}` does not compile; {error}:\n{}",
            source.path,
            log.trim_end()
        ));
    }
    let image = match output {
        Output::Ptx => {
            text_of(&program.fetch(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)?).into_bytes()
        }
        Output::Cubin => program.fetch(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?,
    };
    let names = names
        .iter()
        .map(|name| program.linker_name(name))
        .collect::<Result<_>>()?;
    Ok(Compiled { image, names })
}

impl Program {
    fn new(source: &Source<'_>) -> Result<Self> {
        // NVRTC looks for headers in this path's folder, so it is one that does not exist.
        let path = c"<memory>/source";
        let text = c_string(source.text)?;
        let names = c_strings(source.headers.iter().map(|header| header.0))?;
        let texts = c_strings(source.headers.iter().map(|header| header.1))?;
        let mut raw = null_mut();
        // SAFETY: NVRTC is present and copies the strings; both arrays have the counted length.
        check(unsafe {
            sys::nvrtcCreateProgram(
                &mut raw,
                text.as_ptr(),
                path.as_ptr(),
                names.len() as i32,
                pointers(&texts).as_ptr(),
                pointers(&names).as_ptr(),
            )
        })?;
        Ok(Self(raw))
    }

    /// Reads one result through its pair of functions.
    fn fetch(
        &self,
        size_of: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
        read: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and the buffer has the size that NVRTC reported.
        unsafe {
            check(size_of(self.0, &mut size))?;
            let mut bytes = vec![0u8; size];
            check(read(self.0, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }

    fn linker_name(&self, expression: &CStr) -> Result<String> {
        let mut name = null();
        // SAFETY: on success `name` is a C string that the program owns.
        unsafe {
            check(sys::nvrtcGetLoweredName(
                self.0,
                expression.as_ptr(),
                &mut name,
            ))?;
            Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: we own the program.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
