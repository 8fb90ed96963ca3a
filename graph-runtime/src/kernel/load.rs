//! Compiling and loading a module, once for each context.

use super::signature_check::literal;
use super::symbol::Allocation;
use super::{Code, Function, Module, Signature, signature_check};
use crate::context::{Gpu, Place};
use crate::driver::nvrtc::{self, Compiled, Output};
use crate::driver::{self, code, toolkit};
use crate::error::{ErrorKind, Result, error};
use crate::memory::Storage;
use crate::ptx;
use crate::sync::lock;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// In the order of the module's declarations.
pub(super) struct Loaded {
    pub functions: Vec<Arc<Function>>,
    pub variables: Vec<Allocation>,
}

type Slot = Arc<Mutex<Option<&'static Loaded>>>;

impl Module {
    pub(super) fn loaded_on(&'static self, gpu: &'static Gpu) -> Result<&'static Loaded> {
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
            Some(loaded) => Ok(loaded),
            None => Ok(*slot.insert(Box::leak(Box::new(self.load_on(gpu)?)))),
        }
    }

    /// The code to load, with the linker names of the kernels and then of the variables.
    pub(super) fn image(&self, architecture: u32, output: Output) -> Result<Compiled> {
        let names = self.kernels.iter().map(|kernel| kernel.cuda_name);
        let names = names.chain(self.variables.iter().map(|variable| variable.cuda_name));
        let as_given = |image: &[u8]| Compiled {
            image: image.to_vec(),
            names: names.clone().map(String::from).collect(),
        };
        let (text, headers, given) = match self.code {
            Code::Ptx(text) => return Ok(as_given(text.as_bytes())),
            Code::Cubin(bytes) => return Ok(as_given(bytes)),
            Code::Source {
                text,
                headers,
                options,
            } => (text, headers, options),
        };
        let mut options: Vec<_> = given.iter().map(|&option| option.to_owned()).collect();
        if !given
            .iter()
            .any(|option| option.starts_with("-arch") || option.starts_with("--gpu-architecture"))
        {
            let prefix = if output == Output::Ptx {
                "compute"
            } else {
                "sm"
            };
            options.push(format!(
                "-arch={prefix}_{}",
                nvrtc::closest_architecture(architecture)?
            ));
        }
        if self.dynamic_parallelism {
            options.push("-rdc=true".to_owned());
        }
        options.extend(
            toolkit::include_folders()
                .iter()
                .map(|folder| format!("-I{}", folder.display())),
        );
        let names: Vec<_> = names.map(|name| format!("&{name}")).collect();
        let (path, checks) = (literal(self.path), signature_check::assertions(self));
        let text = format!("#line 1 {path}\n{}{checks}", without_bom(text));
        let headers: Vec<_> = headers
            .iter()
            .map(|&(name, text)| (name, without_bom(text)))
            .collect();
        let source = nvrtc::Source {
            path: self.path,
            text: &text,
            headers: &headers,
            options: &options,
            names: &names,
        };
        nvrtc::compile(&source, output).map_err(|error| error.reworded(signature_check::tidy))
    }

    fn load_on(&self, gpu: &'static Gpu) -> Result<Loaded> {
        let Compiled { image, names } = self.image(gpu.properties.architecture, Output::Ptx)?;
        let (kernel_names, variable_names) = names.split_at(self.kernels.len());
        let mentions = |name: &[u8]| image.windows(name.len()).any(|window| window == name);
        let launches_kernels = self.dynamic_parallelism
            || mentions(b"cudaLaunchDevice")
            || mentions(b"cudaCDP2LaunchDevice");
        let loaded = self.load_image(gpu, &image, kernel_names, launches_kernels);
        let (module, eligible) =
            loaded.map_err(|error| error.at(format_args!("loading `{}`", self.path)))?;

        let required_blocks = str::from_utf8(&image)
            .map(ptx::required_blocks)
            .unwrap_or_default();
        let mut functions = Vec::new();
        for (kernel, name) in self.kernels.iter().zip(kernel_names) {
            let plain = module
                .function(name)
                .map_err(|error| self.missing("kernel", name, kernel.location, error))?;
            let is_count_checked =
                matches!(self.code, Code::Source { .. }) || super::builtin::is_builtin(self);
            let count = is_count_checked.then_some(kernel.parameters.len());
            let mut function = Function::new(gpu, plain, launches_kernels, count)?;
            check_sizes(kernel, &function.sizes)?;
            function.limits.required_block = required_blocks.get(name).copied();
            if let Some(rewritten) = eligible.as_ref().filter(|it| it.eligible.contains(name)) {
                function.offer_variant(
                    gpu,
                    module.function(&format!("{name}{}", ptx::VARIANT_SUFFIX))?,
                )?;
                function.reads_constants = rewritten.reading_constants.contains(name);
            }
            if function.variant.is_none() {
                log::debug!(
                    "kernel `{}` of `{}` keeps plain edges",
                    kernel.name,
                    self.path
                );
            }
            functions.push(Arc::new(function));
        }

        let mut variables = Vec::new();
        for (variable, name) in self.variables.iter().zip(variable_names) {
            let (address, bytes) = module
                .global(name)
                .map_err(|error| self.missing("variable", name, variable.location, error))?;
            let (declared, (file, line)) =
                (variable.layout.size() * variable.len, variable.location);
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
        Ok(Loaded {
            functions,
            variables,
        })
    }

    /// Returns the module, and those of `kernels` that have variants in it.
    fn load_image(
        &self,
        gpu: &Gpu,
        image: &[u8],
        kernels: &[String],
        launches_kernels: bool,
    ) -> Result<(driver::Module, Option<ptx::Rewritten>)> {
        if matches!(self.code, Code::Cubin(_)) {
            return Ok((driver::Module::load(image)?, None));
        }
        let text = String::from_utf8_lossy(image);
        let text = without_bom(&text);
        if launches_kernels {
            return Ok((driver::Module::link(text, &device_runtime()?)?, None));
        }
        let is_wanted = |entry: &str| {
            self.kernels.iter().zip(kernels).any(|(kernel, name)| {
                name == entry && ptx::has_room_for_control(&kernel.parameter_sizes())
            })
        };
        if gpu.properties.architecture >= 90
            && let Ok(rewritten) = ptx::rewrite(text, is_wanted)
        {
            match driver::Module::load(rewritten.ptx.as_bytes()) {
                Ok(module) => return Ok((module, Some(rewritten))),
                Err(error) => log::warn!("`{}` falls back to plain edges: {error}", self.path),
            }
        }
        let module = match driver::Module::load(text.as_bytes()) {
            Err(error)
                if error.driver_code() == Some(code::UNSUPPORTED_PTX_VERSION)
                    && matches!(self.code, Code::Source { .. }) =>
            {
                driver::Module::load(
                    &self
                        .image(gpu.properties.architecture, Output::Cubin)?
                        .image,
                )
            }
            loaded => loaded,
        };
        Ok((module?, None))
    }

    fn missing(
        &self,
        what: &str,
        name: &str,
        (file, line): (&str, u32),
        cause: crate::error::Error,
    ) -> crate::error::Error {
        if cause.driver_code() != Some(code::NOT_FOUND) {
            return cause;
        }
        let path = self.path;
        cause.with_kind(ErrorKind::Compile).at(format_args!(
            "{file}:{line}: `{path}` has no {what} `{name}`; make it `extern \"C\"`, or give \
             its mangled name in `#[name]`"
        ))
    }
}

/// Editors on Windows put a byte order mark first, which neither NVRTC nor the driver takes.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

fn check_sizes(kernel: &Signature, found: &[usize]) -> Result<()> {
    let (declared, (file, line)) = (kernel.parameter_sizes(), kernel.location);
    if declared == found {
        return Ok(());
    }
    Err(error!(
        Compile,
        "{file}:{line}: `{}` is declared with parameters of {declared:?} bytes, but the kernel \
         takes {found:?}; correct the declaration",
        kernel.name
    ))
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
