//! Turns NVRTC's log into one error for each mistake.

use super::signature_check::{ADDRESS, END, FILE, NOT_FOUND};
use crate::error::{Error, error};
use crate::toolkit;
use crate::unit::Unit;
use std::collections::BTreeMap;

/// The most lines of one error, which can list every template that led to it.
const MAX_LINES: usize = 12;
pub(super) const NVCC_ROUTE: &str = "NVRTC takes device code only. If nvcc compiles this file, run it in \
    `build.rs` and give the result as `ptx = include_str!(..)`; docs/kernels.md has the recipe";

/// The log's errors without its warnings, each with its quotation and notes.
pub(super) fn errors(log: &str) -> impl Iterator<Item = &str> {
    log.split("\n\n").map(str::trim).filter(|entry| {
        let first = entry.lines().next().unwrap_or_default();
        first.contains(": error") || first.contains(": catastrophic error")
    })
}

pub(super) fn may_lack_a_header(log: &str) -> bool {
    let signs = ["is undefined", "has no member", "more than one instance"];
    let mut in_source = errors(log).filter(|error| !is_generated(error));
    in_source.any(|error| signs.iter().any(|sign| error.contains(sign)))
}

fn is_generated(error: &str) -> bool {
    error.starts_with(FILE) || error.starts_with("__nv_name_map")
}

pub(super) fn explain(unit: &Unit<'_>, log: &str) -> Error {
    let path = unit.path;
    log::debug!("NVRTC's log for `{path}`:\n{log}");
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
        return error!(
            Compile,
            "`{path}` does not compile:\n{shown}{more}\n{}",
            advice(first)
        );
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

fn advice(error: &str) -> String {
    let missing = error.split_once(" open source file \"");
    let missing = missing.and_then(|(_, rest)| Some(rest.split_once('"')?.0));
    let has = |file| (toolkit::include_folders().iter()).any(|folder| folder.join(file).is_file());
    match missing {
        Some(name) if name.starts_with(['c', 'm', 'n']) && !has("cuda/std/version") => {
            "the toolkit's headers were not found; install its `cuda-cudart-dev` and `cuda-cccl` \
             packages, and set `CUDA_PATH` to its folder"
                .to_owned()
        }
        Some(name) => {
            format!(
                "if `{name}` is yours, add its folder to `include_dirs`, or if it is new, save the \
                 source again so that cargo rebuilds. {NVCC_ROUTE}"
            )
        }
        None if error.starts_with("nvrtc:") => "correct `options`, which are NVRTC's".to_owned(),
        None if error.contains("kernel launch") => {
            format!("if device code is to launch kernels, add `dynamic_parallelism`. {NVCC_ROUTE}")
        }
        None => NVCC_ROUTE.to_owned(),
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
