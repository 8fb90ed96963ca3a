//! Compiles source with NVRTC, to what nvcc would make of it.

use super::stand_ins::{self, Prelude};
use super::{Compiler, Program, cache, diagnosis, options, own_files};
use crate::error::{Result, error};
use crate::nvrtc::{Compiled, Nvrtc, Output, Source};
use crate::{Text, Unit, target, toolkit};

/// What the stand-ins' `__graph_launcher` leaves in the code.
const LAUNCHER: &[u8] = b"graph_runtime_launcher";

pub(super) fn compile(
    unit: &Unit<'_>,
    text: Text<'_>,
    architecture: u32,
    output: Output,
) -> Result<Compiled> {
    let nvrtc = Nvrtc::get()?;
    let program = Program::new(unit, text);
    let own_folders = options::include_folders(&program.options);
    let is_users = |name: &str| {
        text.headers.iter().any(|header| header.0 == name)
            || own_folders.iter().any(|folder| folder.join(name).is_file())
    };
    let own = text.headers.iter();
    let own = own.map(|&(name, text)| (name.to_owned(), text.to_owned()));
    let source = Source {
        headers: own.chain(stand_ins::headers(is_users)).collect(),
        options: all_options(nvrtc, unit, program.options, architecture, output)?,
        text: program.text,
        names: program.names,
        output,
    };
    let is_cacheable = !own_files::may_be_read(&source, text.options);
    let entry = is_cacheable.then(|| cache::Entry::of(nvrtc, &source));
    super::cached(unit, entry.flatten(), || {
        let compiled = with_prelude(nvrtc, &source)?;
        let compiled = compiled.map_err(|log| diagnosis::explain(unit, Compiler::Nvrtc, &log))?;
        let mut windows = compiled.image.windows(LAUNCHER.len());
        if windows.any(|window| window == LAUNCHER) {
            return Err(error!(
                Compile,
                "`{}` launches kernels from device code; add `dynamic_parallelism` to its block, \
                 unless it only takes the address of a host function. {}",
                unit.path,
                diagnosis::USE_NVCC
            ));
        }
        Ok(compiled)
    })
}

/// Tries one prelude after another. The inner error is the log with the fewest errors.
fn with_prelude(nvrtc: Nvrtc, source: &Source) -> Result<Result<Compiled, String>> {
    let mut logs = Vec::new();
    let mut next = Some(Prelude::default());
    while let Some(prelude) = next {
        let mut source = source.clone();
        source.text.insert_str(0, &prelude.text());
        let log = match nvrtc.compile(&source)? {
            Ok(compiled) => return Ok(Ok(compiled)),
            Err(log) => log,
        };
        next = prelude.after(&log);
        logs.push(log);
    }
    let logs = logs.into_iter();
    let mut log = logs
        .min_by_key(|log| diagnosis::errors(log).count())
        .unwrap_or_default();
    for name in stand_ins::RENAMED {
        log = log.replace(&format!("{}{name}", stand_ins::RENAMED_PREFIX), name);
    }
    Ok(Err(log))
}

/// The user's options, and those that we add.
fn all_options(
    nvrtc: Nvrtc,
    unit: &Unit<'_>,
    mut options: Vec<String>,
    architecture: u32,
    output: Output,
) -> Result<Vec<String>> {
    if output == Output::Cubin {
        // A virtual architecture has no cubin, and another card's would not load.
        let card = format!("sm_{architecture}");
        options.retain(|option| !options::is_target(option) || option.contains(&card));
    }
    if !options.iter().any(|option| options::is_target(option)) {
        let prefix = match output {
            Output::Ptx => "compute",
            Output::Cubin => "sm",
        };
        let target = target::name(nvrtc.closest_architecture(architecture)?, architecture);
        options.push(format!("-arch={prefix}_{target}"));
    }
    // Then a function with no `__device__`, such as a `constexpr` one, is no error.
    if !options.iter().any(|option| option.contains("default-")) {
        options.push("-default-device".to_owned());
    }
    // nvcc has `__int128` wherever the host's compiler has.
    if cfg!(unix) && !options.iter().any(|option| option.contains("int128")) {
        options.push("-device-int128".to_owned());
    }
    if unit.dynamic_parallelism {
        options.push("-rdc=true".to_owned());
    }
    let folders = toolkit::include_folders().into_iter();
    options.extend(folders.map(|folder| format!("-I{}", folder.display())));
    Ok(options)
}
