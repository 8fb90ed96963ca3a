//! Loading code that no block has declared.

use super::Function;
use super::load::LoadedUnit;
use super::source::Text;
use super::unit::{Input, Unit, Wanted, trimmed};
use crate::context::Gpu;
use crate::driver::Unloader;
use crate::error::Result;
use std::sync::Arc;

/// Loads the named kernels of PTX, or of source if there are `options`. The module is unloaded with
/// the last of them.
pub(crate) fn load_undeclared(
    gpu: &Gpu,
    text: &str,
    options: Option<&[&str]>,
    kernels: &[&str],
) -> Result<Vec<Arc<Function>>> {
    let (text, headers) = (trimmed(text), &[]);
    let (path, code) = match options {
        Some(options) => (
            "source",
            Input::Source(Text {
                text,
                headers,
                options,
            }),
        ),
        None => ("ptx", Input::Ptx(text)),
    };
    let wanted = |&name| Wanted {
        name,
        declared: None,
    };
    let unit = Unit {
        path,
        code,
        dynamic_parallelism: false,
        kernels: kernels.iter().map(wanted).collect(),
        variables: &[],
        is_builtin: false,
    };
    gpu.context.bind()?;
    let LoadedUnit {
        module, functions, ..
    } = unit.load_on(gpu, true)?;
    let unloader = Arc::new(Unloader::new(gpu.context, module));
    let own = |mut function: Function| {
        function.plain.keep(unloader.clone());
        Arc::new(function)
    };
    Ok(functions.into_iter().map(own).collect())
}
