//! Reads the user's options, which both compilers spell alike.

use std::path::PathBuf;

/// The short and the long name of each option that the preprocessor takes.
const DEFINE: [&str; 2] = ["-D", "--define-macro"];
const UNDEFINE: [&str; 2] = ["-U", "--undefine-macro"];
const FOLDER: [&str; 2] = ["-I", "--include-path"];
const SYSTEM_FOLDER: [&str; 2] = ["-isystem", "--system-include"];
const INCLUDE: [&str; 2] = ["-include", "--pre-include"];
const FOR_PREPROCESSOR: [[&str; 2]; 5] = [DEFINE, UNDEFINE, FOLDER, SYSTEM_FOLDER, INCLUDE];

/// What follows an option's short or long name.
fn value<'a>(option: &'a str, names: [&str; 2]) -> Option<&'a str> {
    let rest = names.iter().find_map(|name| option.strip_prefix(name))?;
    Some(rest.trim_start_matches([' ', '='])).filter(|value| !value.is_empty())
}

/// The options, with those that we look into in one piece: `["-I", "x"]` becomes `["-I x"]`.
pub(super) fn joined<'a>(options: impl Iterator<Item = &'a str>) -> Vec<String> {
    // What follows one of these is for another tool, however it looks.
    const FORWARDING: [&str; 4] = [
        "-Xcompiler",
        "--compiler-options",
        "-Xptxas",
        "--ptxas-options",
    ];
    let lacks_value =
        |it: &str| FOR_PREPROCESSOR.as_flattened().contains(&it) || FORWARDING.contains(&it);
    let mut joined = Vec::<String>::new();
    for option in options.map(str::trim_start) {
        match joined.last_mut() {
            Some(last) if lacks_value(last) => {
                last.extend([" ", option]);
            }
            _ => joined.push(option.to_owned()),
        }
    }
    joined
}

/// Turns the preprocessor's options into lines of source, and returns those with the other options.
/// As options they would also reach the compiler's own headers and our checks, where a `-DT=float`
/// does harm. The names that are meant for those headers stay options.
pub(super) fn as_directives(options: Vec<String>) -> (String, Vec<String>) {
    let is_users = |name: &&str| {
        !["_", "CUDA", "NDEBUG"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let mut macros = String::new();
    let mut includes = String::new();
    let mut rest = Vec::new();
    for option in options {
        if let Some(definition) = value(&option, DEFINE).filter(is_users) {
            let (name, text) = definition.split_once('=').unwrap_or((definition, "1"));
            // The blank line ends a definition whose last character is a backslash.
            macros += &format!("#define {name} {text}\n\n");
        } else if let Some(name) = value(&option, UNDEFINE).filter(is_users) {
            macros += &format!("#undef {name}\n");
        } else if let Some(header) = value(&option, INCLUDE) {
            includes += &format!("#include \"{header}\"\n");
        } else {
            rest.push(option);
        }
    }
    (format!("#line 1 \"options\"\n{macros}{includes}"), rest)
}

/// The short name and the value of an option that the preprocessor takes.
pub(super) fn for_preprocessor(option: &str) -> Option<(&'static str, &str)> {
    let mut names = FOR_PREPROCESSOR.into_iter();
    names.find_map(|names| Some((names[0], value(option, names)?)))
}

/// Whether the option chooses the architecture.
pub(super) fn is_target(option: &str) -> bool {
    let names = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
    names.iter().any(|name| option.starts_with(name))
}

/// The folders that the user's own options add to the search.
pub(super) fn include_folders(options: &[String]) -> Vec<PathBuf> {
    let folder = |option: &String| value(option, FOLDER).map(PathBuf::from);
    options.iter().filter_map(folder).collect()
}
