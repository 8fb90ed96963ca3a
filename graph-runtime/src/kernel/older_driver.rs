//! Loading PTX from a toolkit that is newer than the driver.

use super::source;
use super::unit::{Input, Unit};
use crate::context::Gpu;
use crate::driver::nvrtc::Output;
use crate::driver::{self, code};
use crate::error::{Error, Result};
use crate::ptx;

impl Unit<'_> {
    /// Gives `load` the text under the driver's PTX version, and if that fails, as it is. The last
    /// resort, where the unit is source and `needs_no_link`, is a cubin, for which `T` is empty.
    pub fn load_for_driver<T: Default>(
        &self,
        gpu: &Gpu,
        text: &str,
        needs_no_link: bool,
        load: impl Fn(&str) -> Result<(driver::Module, T)>,
    ) -> Result<(driver::Module, T)> {
        let lowered = ptx::for_driver(text, gpu.properties.driver_version);
        let first_refusal = match lowered.as_deref().map(&load) {
            Some(Ok(loaded)) => return Ok(loaded),
            refused => refused.and_then(Result::err),
        };
        let refusal = match load(text) {
            Err(error) if error.driver_code() == Some(code::UNSUPPORTED_PTX_VERSION) => {
                self.too_new(gpu, text, first_refusal.unwrap_or(error))
            }
            loaded => return loaded,
        };
        let (Input::Source(source), true) = (self.code, needs_no_link) else {
            return Err(refusal);
        };
        // A driver runs the cubins of every toolkit that has its major version.
        let cubin = source::compile(self, source, gpu.properties.architecture, Output::Cubin);
        let Ok(module) = cubin.and_then(|cubin| driver::Module::load(&cubin.image)) else {
            return Err(refusal);
        };
        let path = self.path;
        log::warn!("`{path}` falls back to a cubin and plain edges: {refusal}");
        Ok((module, T::default()))
    }

    fn too_new(&self, gpu: &Gpu, text: &str, cause: Error) -> Error {
        let version = gpu.properties.driver_version;
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let remedy = match self.code {
            Input::Source(_) => {
                "put that version's NVRTC first in `LD_LIBRARY_PATH`, and its toolkit in \
                 `CUDA_PATH`"
            }
            _ => "compile it with that version's toolkit",
        };
        cause.at(format_args!(
            "the code needs {}, and the driver only supports CUDA {major}.{minor}; update the \
             driver, or {remedy}",
            ptx::origin(text)
        ))
    }
}
