//! Compiling and loading a module, once for each context.

use super::names::Candidate;
use super::symbol::Allocation;
use super::unit::{Input, Unit, Wanted};
use super::{Function, Module};
use crate::context::{Gpu, Place};
use crate::driver::nvrtc::Compiled;
use crate::driver::{self, code, toolkit};
use crate::error::{Result, error};
use crate::memory::Storage;
use crate::options::Settings;
use crate::ptx;
use crate::sync::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// In the order of the module's declarations.
pub(super) struct Loaded {
    pub functions: Vec<Arc<Function>>,
    pub variables: Vec<Allocation>,
    is_final: bool,
}

pub(super) struct LoadedUnit {
    pub module: driver::Module,
    pub functions: Vec<Function>,
    variable_names: Vec<String>,
    /// If not, it lacks variants and has no state, so a second copy can be loaded that has them.
    is_final: bool,
}

type Slot = Arc<Mutex<Option<&'static Loaded>>>;

impl Module {
    /// The kernels' variants may be left out unless the caller `overlaps` kernels.
    pub(super) fn loaded_on(
        &'static self,
        gpu: &'static Gpu,
        overlaps: bool,
    ) -> Result<&'static Loaded> {
        /// By the addresses of the `Gpu` and of the `Module`.
        static SLOTS: Mutex<BTreeMap<[usize; 2], Slot>> = Mutex::new(BTreeMap::new());
        gpu.context.bind()?;
        let key = [
            std::ptr::from_ref(gpu).addr(),
            std::ptr::from_ref(self).addr(),
        ];
        let slot = lock(&SLOTS).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        match *slot {
            Some(loaded) if loaded.is_final || !overlaps => Ok(loaded),
            _ => Ok(*slot.insert(Box::leak(Box::new(self.load_on(gpu, overlaps)?)))),
        }
    }

    fn load_on(&self, gpu: &'static Gpu, overlaps: bool) -> Result<Loaded> {
        let LoadedUnit {
            module,
            functions,
            variable_names: names,
            is_final,
        } = self.unit().load_on(gpu, overlaps)?;
        let mut variables = Vec::new();
        for (variable, name) in self.variables.iter().zip(&names) {
            let ((file, line), path) = (variable.location, self.path);
            let declared = variable.layout.size() * variable.len;
            let (address, bytes) = module.global(name).map_err(|error| match error.driver_code() {
                Some(code::NOT_FOUND) => error!(
                    Compile,
                    "{file}:{line}: `{path}` has no variable `{name}`; give its name in `#[name]`"
                ),
                _ => error,
            })?;
            if bytes != declared {
                return Err(error!(
                    Compile,
                    "{file}:{line}: `{name}` has {bytes} bytes, but is declared with \
                     {declared}; correct its type"
                ));
            }
            variables.push(Allocation::new(
                Place::Gpu(gpu),
                Storage::Borrowed(address),
                variable,
            )?);
        }
        let functions = functions.into_iter().map(Arc::new).collect();
        Ok(Loaded {
            functions,
            variables,
            is_final,
        })
    }
}

impl Unit<'_> {
    pub fn load_on(&self, gpu: &Gpu, overlaps: bool) -> Result<LoadedUnit> {
        let architecture = gpu.properties.architecture;
        let Compiled { image, mut names } = self.image(architecture)?;
        let variable_names = names.split_off(self.kernels.len());
        let (text, launches_kernels) = (self.ptx_in(&image), self.launches_kernels(&image));
        let has_state =
            !self.variables.is_empty() || text.as_deref().is_none_or(ptx::has_variables);
        let is_final = overlaps || has_state;
        let with_variants =
            self.is_builtin || (is_final && !launches_kernels && Settings::any_may_overlap());
        let load = |text: &str| {
            if launches_kernels {
                return Ok((driver::Module::link(text, &device_runtime()?)?, None));
            }
            if with_variants && let Ok(rewritten) = self.add_variants(text, &names, architecture) {
                match driver::Module::load(rewritten.ptx.as_bytes()) {
                    Ok(module) => return Ok((module, Some(rewritten))),
                    Err(error) => log::warn!("`{}` falls back to plain edges: {error}", self.path),
                }
            }
            Ok((driver::Module::load(text.as_bytes())?, None))
        };
        let loaded = match &text {
            None => driver::Module::load(&image).map(|module| (module, None)),
            Some(text) => self.load_for_driver(gpu, text, !launches_kernels, load),
        };
        let (module, eligible) =
            loaded.map_err(|error| error.at(format_args!("loading `{}`", self.path)))?;

        let waiting = self.own_waits(text.as_deref(), &names, architecture);
        let required_blocks = text
            .as_deref()
            .map(ptx::required_blocks)
            .unwrap_or_default();
        let mut functions = Vec::new();
        for (kernel, name) in self.kernels.iter().zip(&names) {
            let plain = self.function(module, kernel, name)?;
            let is_count_checked = matches!(self.code, Input::Source(_)) || self.is_builtin;
            let declared = kernel.declared.filter(|_| is_count_checked);
            let count = declared.map(|declared| declared.parameters.len());
            let mut function = Function::new(gpu, plain, launches_kernels, count)?;
            kernel.check_sizes(&function.sizes)?;
            function.limits.required_block = required_blocks.get(name).copied();
            if let Some(rewritten) = eligible.as_ref().filter(|it| it.eligible.contains(name)) {
                function.offer_variant(
                    gpu,
                    module.function(&format!("{name}{}", ptx::VARIANT_SUFFIX))?,
                )?;
                function.reads_constants = rewritten.reading_constants.contains(name);
            }
            function.has_own_wait = waiting.contains(name);
            if function.variant.is_none() && !function.has_own_wait {
                log::debug!(
                    "kernel `{}` of `{}` keeps plain edges",
                    kernel.name,
                    self.path
                );
            }
            functions.push(function);
        }
        Ok(LoadedUnit {
            module,
            functions,
            variable_names,
            is_final,
        })
    }

    /// The kernel with this linker name, or else with this C++ name.
    fn function(
        &self,
        module: driver::Module,
        kernel: &Wanted<'_>,
        name: &str,
    ) -> Result<driver::Function> {
        match module.function(name) {
            Err(error) if error.driver_code() == Some(code::NOT_FOUND) => {
                let symbols = module.function_names()?.into_iter();
                let candidates: Vec<_> = symbols.map(|it| Candidate::new(it, None)).collect();
                module.function(&self.find(kernel, name, &candidates)?.symbol)
            }
            found => found,
        }
    }
}

fn device_runtime() -> Result<Vec<u8>> {
    let file = if cfg!(windows) {
        "cudadevrt.lib"
    } else {
        "libcudadevrt.a"
    };
    let path = toolkit::library(file).ok_or_else(|| {
        error!(
            Unavailable,
            "dynamic parallelism needs {file}, which was not found; install the CUDA toolkit or \
             its `cuda-cudart-dev` package, and set `CUDA_PATH` to its folder"
        )
    })?;
    std::fs::read(&path)
        .map_err(|error| error!(Unavailable, "cannot read {}: {error}", path.display()))
}
