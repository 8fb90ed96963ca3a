//! NVRTC's options: the user's, and those that we add.

use crate::error::Result;
use crate::nvrtc::{Nvrtc, Output};
use crate::toolkit;
use crate::unit::Unit;
use std::path::PathBuf;

/// What follows an option's short or long name.
fn value<'a>(option: &'a str, names: [&str; 2]) -> Option<&'a str> {
    let rest = names.iter().find_map(|name| option.strip_prefix(name))?;
    Some(rest.trim_start_matches([' ', '='])).filter(|value| !value.is_empty())
}

/// The options, with each of the preprocessor's in one piece: `["-I", "x"]` becomes `["-I x"]`.
pub(super) fn joined(options: &[&str]) -> Vec<String> {
    const NAMES: &str = "-D --define-macro -U --undefine-macro -I --include-path -include \
        --pre-include";
    let mut joined = Vec::<String>::new();
    for option in options.iter().map(|option| option.trim_start()) {
        match joined.last_mut() {
            Some(last) if NAMES.split(' ').any(|name| name == last) => {
                last.extend([" ", option]);
            }
            _ => joined.push(option.to_owned()),
        }
    }
    joined
}

/// Turns the preprocessor's options into lines of source, and returns those with the other options.
/// As options they would also reach NVRTC's built-in header and our checks, where a `-DT=float`
/// does harm. The names that are meant for that header stay options.
pub(super) fn as_directives(options: &[String]) -> (String, Vec<&str>) {
    let is_users = |name: &&str| {
        !["_", "CUDA", "NDEBUG"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let (mut macros, mut includes, mut rest) = (String::new(), String::new(), Vec::new());
    for option in options.iter().map(String::as_str) {
        if let Some(definition) = value(option, ["-D", "--define-macro"]).filter(is_users) {
            let (name, text) = definition.split_once('=').unwrap_or((definition, "1"));
            macros += &format!("#define {name} {text}\n");
        } else if let Some(name) = value(option, ["-U", "--undefine-macro"]).filter(is_users) {
            macros += &format!("#undef {name}\n");
        } else if let Some(header) = value(option, ["-include", "--pre-include"]) {
            includes += &format!("#include \"{header}\"\n");
        } else {
            rest.push(option);
        }
    }
    (format!("#line 1 \"options\"\n{macros}{includes}"), rest)
}

/// All that NVRTC is to get.
pub(super) fn complete(
    nvrtc: Nvrtc,
    unit: &Unit<'_>,
    given: &[&str],
    architecture: u32,
    output: Output,
) -> Result<Vec<String>> {
    let is_target = |it: &&str| it.starts_with("-arch") || it.starts_with("--gpu-architecture");
    // A virtual architecture has no cubin, and another card's would not load.
    let is_for_device = |option: &&str| option.contains(&format!("sm_{architecture}"));
    let is_kept = |it: &&str| output == Output::Ptx || !is_target(it) || is_for_device(it);
    let given: Vec<_> = given.iter().copied().filter(is_kept).collect();
    let mut options: Vec<_> = given.iter().map(|&option| option.to_owned()).collect();
    if !given.iter().any(is_target) {
        let prefix = if output == Output::Ptx {
            "compute"
        } else {
            "sm"
        };
        let closest = nvrtc.closest_architecture(architecture)?;
        let target = crate::target::name(closest, architecture);
        options.push(format!("-arch={prefix}_{target}"));
    }
    // Then a function with no `__device__`, such as a `constexpr` one, is no error.
    if !given.iter().any(|option| option.contains("default-")) {
        options.push("-default-device".to_owned());
    }
    if unit.dynamic_parallelism {
        options.push("-rdc=true".to_owned());
    }
    let folders = toolkit::include_folders().into_iter();
    options.extend(folders.map(|folder| format!("-I{}", folder.display())));
    Ok(options)
}

/// The folders that the user's own options add to the search.
pub(super) fn include_folders(options: &[String]) -> Vec<PathBuf> {
    let folder = |option: &String| value(option, ["-I", "--include-path"]).map(PathBuf::from);
    options.iter().filter_map(folder).collect()
}
