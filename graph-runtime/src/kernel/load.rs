//! Loading a unit into a context.

use super::Function;
use crate::context::Gpu;
use crate::driver::{self, code};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Settings;
use graph_compile::{Code, CompiledKernel, Edges, Image, Unit, Wanted, ptx, toolkit};
use std::sync::Arc;

pub(crate) struct Loaded {
    pub module: driver::Module,
    /// One for each of the unit's kernels.
    pub functions: Vec<Arc<Function>>,
    /// The linker name of each of the unit's variables.
    pub variables: Vec<String>,
}

pub(super) fn from_compiler(error: graph_compile::Error) -> Error {
    let kind = match error.kind {
        graph_compile::ErrorKind::Unavailable => ErrorKind::Unavailable,
        graph_compile::ErrorKind::Compile => ErrorKind::Compile,
    };
    Error::new(kind, error.message)
}

/// Compiles, checks and loads the unit.
pub(crate) fn load(unit: &Unit<'_>, gpu: &Gpu) -> Result<Loaded> {
    let path = unit.path;
    let image = unit.compile(gpu.properties.architecture);
    let image = image.map_err(from_compiler)?;
    gpu.context.bind()?;
    // A load waits for the whole context, but the driver allows it even during a capture.
    let _alone = gpu.context.exclude_captures();
    let (module, has_variants) = load_image(unit, &image, gpu)
        .map_err(|error| error.at(format_args!("loading `{path}`")))?;
    let mut functions = Vec::new();
    for (kernel, compiled) in unit.kernels.iter().zip(&image.kernels) {
        let plain = find_function(unit, &module, kernel, compiled)?;
        let mut function = Function::new(gpu, plain, image.launches_kernels, compiled.parameters)?;
        kernel.check_sizes(&function.sizes).map_err(from_compiler)?;
        function.limits.required_block = compiled.required_block;
        match &compiled.edges {
            &Edges::Variant {
                reads_constants,
                needs_trial,
            } if has_variants => {
                let variant = module.function(&ptx::variant_name(&compiled.symbol))?;
                function.offer_variant(gpu, variant)?;
                function.reads_constants = reads_constants;
                function.facts.variant_needs_trial = needs_trial && function.variant.is_some();
            }
            Edges::Variant { .. } => {}
            Edges::OwnWait => function.has_own_wait = true,
            Edges::Plain(reason) => {
                let name = kernel.name;
                log::debug!("kernel `{name}` of `{path}` keeps plain edges: {reason}");
            }
        }
        functions.push(Arc::new(function));
    }
    Ok(Loaded {
        module,
        functions,
        variables: image.variables,
    })
}

/// Loads the best form of the image that the driver takes, and says whether that has the variants.
fn load_image(unit: &Unit<'_>, image: &Image, gpu: &Gpu) -> Result<(driver::Module, bool)> {
    let path = unit.path;
    let text = match unit.code {
        Code::Cubin(bytes) => return Ok((driver::Module::load(gpu.context, bytes)?, false)),
        _ => image.ptx.as_deref().unwrap_or_default(),
    };
    if let Some(with_variants) = &image.with_variants
        && (unit.is_builtin || Settings::any_may_overlap())
    {
        match load_ptx(unit, with_variants, false, gpu) {
            Ok(module) => return Ok((module, true)),
            Err(refusal) => log::warn!("`{path}` falls back to plain edges: {}", refusal.error),
        }
    }
    let Refusal { error, is_too_new } = match load_ptx(unit, text, image.launches_kernels, gpu) {
        Ok(module) => return Ok((module, false)),
        Err(refusal) => refusal,
    };
    // A driver runs the cubins of every toolkit that has its major version.
    if is_too_new
        && !image.launches_kernels
        && let Some(cubin) = unit.compile_to_cubin(text, gpu.properties.architecture)
        && let Ok(module) = driver::Module::load(gpu.context, &cubin)
    {
        log::warn!("`{path}` falls back to a cubin and plain edges: {error}");
        return Ok((module, false));
    }
    Err(error)
}

struct Refusal {
    error: Error,
    /// The PTX needs a newer driver.
    is_too_new: bool,
}

/// Offers PTX that is newer than the driver under the driver's version first, and then as it is.
fn load_ptx(
    unit: &Unit<'_>,
    text: &str,
    needs_link: bool,
    gpu: &Gpu,
) -> Result<driver::Module, Refusal> {
    let device_runtime = || toolkit::device_runtime().map_err(from_compiler);
    let load = |text: &str| match needs_link {
        true => driver::Module::link(gpu.context, text, &device_runtime()?),
        false => driver::Module::load(gpu.context, text.as_bytes()),
    };
    let version = gpu.properties.driver_version;
    let first_error = match ptx::for_driver(text, version).as_deref().map(load) {
        Some(Ok(module)) => return Ok(module),
        refused => refused.and_then(Result::err),
    };
    load(text).map_err(|mut error| {
        let is_too_new = error.driver_code() == Some(code::UNSUPPORTED_PTX_VERSION);
        if is_too_new {
            let advice = unit.advice_for_old_driver(text, version);
            error = first_error.unwrap_or(error).at(advice);
        }
        Refusal { error, is_too_new }
    })
}

/// The kernel with the compiled linker name. In a cubin it may have to be found by its C++ name.
fn find_function(
    unit: &Unit<'_>,
    module: &driver::Module,
    kernel: &Wanted<'_>,
    compiled: &CompiledKernel,
) -> Result<driver::Function> {
    match module.function(&compiled.symbol) {
        Err(error) if error.driver_code() == Some(code::NOT_FOUND) => {
            let symbol = unit.choose_symbol(kernel, module.function_names()?);
            module.function(&symbol.map_err(from_compiler)?)
        }
        found => found,
    }
}
