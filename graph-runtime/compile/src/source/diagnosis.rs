//! Turns a compiler's log into one error for each mistake.

use super::Compiler;
use super::signature_check::{ADDRESS, END, FILE, NOT_FOUND};
use crate::error::{Error, error};
use crate::toolkit;
use crate::unit::Unit;
use std::collections::BTreeMap;

/// The most lines of one error, which can list every template that led to it.
const MAX_LINES: usize = 12;
pub(super) const USE_NVCC: &str = "NVRTC takes device code only, with little of the standard \
    library; if nvcc compiles this file, add `nvcc` to its options, as in `source = \"x.cu\", nvcc`";
const LAUNCHES: &str = "if device code is to launch kernels, add `dynamic_parallelism`";
/// What nvcc says when it cannot run its host compiler, or when that has no C++.
const NO_HOST_COMPILER: [&str; 3] = [
    "host compiler properties",
    "Cannot find compiler",
    "cc1plus",
];

/// The log's errors without its warnings, each with its quotation and notes.
pub(super) fn errors(log: &str) -> impl Iterator<Item = &str> {
    log.split("\n\n").map(str::trim).filter(|entry| {
        let first = entry.lines().next().unwrap_or_default();
        let marks = [": error", ": catastrophic error"];
        marks.iter().any(|mark| first.contains(mark))
    })
}

/// The first error of the host's preprocessor, whose log has no blank lines.
fn preprocessor_error(log: &str) -> Option<&str> {
    let is_error = |line: &&str| {
        let place = line
            .split_once(": fatal error")
            .or(line.split_once(": error"));
        place.is_some_and(|(place, _)| place.ends_with(|it: char| it.is_ascii_digit()))
    };
    log.lines().find(is_error)
}

fn is_generated(error: &str) -> bool {
    error.starts_with(FILE) || error.starts_with("__nv_name_map")
}

pub(super) fn explain(unit: &Unit<'_>, compiler: Compiler, log: &str) -> Error {
    let path = unit.path;
    log::debug!("the compiler's log for `{path}`:\n{log}");
    if let Some(error) = (compiler == Compiler::Nvcc)
        .then(|| before_compiling(path, log))
        .flatten()
    {
        return error;
    }
    let in_source: Vec<_> = errors(log).filter(|error| !is_generated(error)).collect();
    if let Some(first) = in_source.first() {
        if first.starts_with(END) {
            return error!(
                Compile,
                "`{path}` ends inside a bracket or a declaration; look for a missing `}}` or `;`"
            );
        }
        // An unknown type confuses the parser about what comes before it on its line.
        let mut on_line = in_source
            .iter()
            .take_while(|it| it.split(": ").next() == first.split(": ").next());
        let first = on_line
            .find(|it| it.contains("is undefined"))
            .unwrap_or(first);
        let shown = first.lines().take(MAX_LINES).collect::<Vec<_>>().join("\n");
        let more = match in_source.len() - 1 {
            0 => String::new(),
            count => format!("\nand {count} more, which may follow from this one"),
        };
        let advice = match compiler {
            Compiler::Nvrtc => format!("\n{}", advice_for_nvrtc(first)),
            Compiler::Nvcc if first.contains("separate compilation") => format!("\n{LAUNCHES}"),
            Compiler::Nvcc => String::new(),
        };
        return error!(Compile, "`{path}` does not compile:\n{shown}{more}{advice}");
    }
    let mut by_declaration = BTreeMap::new();
    for (index, message) in errors(log).filter_map(in_declaration) {
        by_declaration.entry(index).or_insert(message);
    }
    let describe = |(index, message)| Some(mismatch(unit.item(index)?, message));
    let mismatches: Vec<_> = by_declaration.into_iter().filter_map(describe).collect();
    match mismatches.is_empty() {
        true => {
            let first = errors(log).next().unwrap_or(log.trim_end());
            error!(Compile, "`{path}` does not compile:\n{first}")
        }
        false => error!(
            Compile,
            "`{path}` differs from its declarations:\n{}",
            mismatches.join("\n")
        ),
    }
}

/// The error for a failure of nvcc itself or of the host's preprocessor.
fn before_compiling(path: &str, log: &str) -> Option<Error> {
    let first_line = log.lines().next().unwrap_or_default();
    if let Some(error) = preprocessor_error(log) {
        let missing = error.strip_suffix(": No such file or directory");
        let advice = match missing.and_then(|it| it.rsplit_once("error: ")) {
            Some((_, name)) => format!(
                "\n{}. If it is NVIDIA's, install its package in the toolkit",
                if_it_is_yours(name)
            ),
            None if error.contains("unsupported") && error.contains("version") => {
                "\nname a host compiler that this nvcc supports, with `-ccbin` in `options` or in \
                 `NVCC_APPEND_FLAGS`"
                    .to_owned()
            }
            None => String::new(),
        };
        Some(error!(
            Compile,
            "`{path}` does not compile:\n{error}{advice}"
        ))
    } else if NO_HOST_COMPILER.iter().any(|sign| log.contains(sign)) {
        Some(error!(
            Unavailable,
            "`{path}` needs nvcc, which cannot run its host compiler ({first_line}); install g++ \
             (on Windows, put `cl.exe` on your `PATH`), or name one with `-ccbin` in `options`"
        ))
    } else {
        let refusal = log.lines().find(|line| line.starts_with("nvcc fatal"))?;
        Some(error!(
            Compile,
            "`{path}` does not compile:\n{refusal}\ncorrect `options`, which are nvcc's"
        ))
    }
}

fn if_it_is_yours(header: &str) -> String {
    format!(
        "if `{header}` is yours, add its folder to `include_dirs`, or if it is new, save the source \
         again so that cargo rebuilds"
    )
}

fn advice_for_nvrtc(error: &str) -> String {
    let missing = error.split_once(" open source file \"");
    let missing = missing.and_then(|(_, rest)| Some(rest.split_once('"')?.0));
    let folders = toolkit::include_folders();
    let has = |file: &str| folders.iter().any(|folder| folder.join(file).is_file());
    let is_in_toolkit = folders
        .iter()
        .any(|it| error.starts_with(&*it.to_string_lossy()));
    match missing {
        Some(name) if name.starts_with(['c', 'm', 'n']) && !has("cuda/std/version") => {
            "the toolkit's headers were not found; install its `cuda-cudart-dev` and `cuda-cccl` \
             packages, and set `CUDA_PATH` to its folder"
                .to_owned()
        }
        _ if is_in_toolkit => format!("this is in one of the toolkit's headers. {USE_NVCC}"),
        Some(name) if has(&format!("cuda/std/{name}")) => {
            format!("{USE_NVCC}, or use <cuda/std/{name}> and its names in `cuda::std`")
        }
        Some(name) => format!("{}. {USE_NVCC}", if_it_is_yours(name)),
        None if error.starts_with("nvrtc:") => {
            "correct `options`, which are NVRTC's, or add `nvcc` if they are nvcc's".to_owned()
        }
        None if error.contains("kernel launch") => format!("{LAUNCHES}. {USE_NVCC}"),
        None => USE_NVCC.to_owned(),
    }
}

/// The index of the declaration that an error in the generated code is about, and its message.
fn in_declaration(error: &str) -> Option<(usize, &str)> {
    if error.contains("non-__global__") {
        let index = error.split_once(ADDRESS)?.1.split(':').next()?;
        return Some((index.trim().parse().ok()?, "it is not `__global__`"));
    }
    let rest = error
        .lines()
        .next()?
        .strip_prefix(FILE)?
        .strip_prefix('(')?;
    let (line, message) = rest.split_once("): error: ")?;
    Some((line.parse::<usize>().ok()?.checked_sub(1)?, message))
}

fn mismatch((name, location): (&str, Option<(&str, u32)>), message: &str) -> String {
    let place = location.map_or(String::new(), |(file, line)| format!("{file}({line}): "));
    let asserted = message.strip_prefix("static assertion failed with \"");
    let message = match asserted.and_then(|rest| rest.strip_suffix('"')) {
        Some(ours) => ours.to_owned(),
        None if message.contains(NOT_FOUND) || message.contains("cannot determine which") => {
            format!(
                "no one kernel `{name}` fits; name a template's instance, as in `{name}<float>`, \
                 or an overload, as in `{name}(const float*, int)`"
            )
        }
        None if message.contains(" bind") => format!(
            "a struct of `{name}` may have more fields in C++ ({message}); give both the same \
             fields, or mark the parameter `#[unchecked]`"
        ),
        None if message.contains("member") && !message.contains("namespace") => format!(
            "{message}; give both structs the same fields, or mark the parameter `#[unchecked]`"
        ),
        None => format!("{message}; check the name `{name}`"),
    };
    place + &message
}
