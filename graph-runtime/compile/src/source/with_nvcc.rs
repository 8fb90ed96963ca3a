//! Compiles source with nvcc, which takes host code and the host's headers too.
//!
//! nvcc hands its arguments on to a shell. So it runs in a folder of its own, on files that we have
//! named, and the user's macros and paths reach the preprocessor in a file.

use super::{Compiler, Program, cache, diagnosis, options};
use crate::error::{Result, error};
use crate::nvcc::{Nvcc, Workspace};
use crate::nvrtc::Compiled;
use crate::{Text, Unit, target};

const SOURCE: &str = "__graph_source.cu";
const PREPROCESSOR_OPTIONS: &str = "__graph_options";
/// An array with the address of each wanted item. It makes nvcc instantiate the templates, and its
/// initializer in the PTX spells their linker names.
const ADDRESSES: &str = "__graph_addresses";

pub(super) fn compile(unit: &Unit<'_>, text: Text<'_>, architecture: u32) -> Result<Compiled> {
    let nvcc = Nvcc::find().map_err(|problem| error!(Unavailable, "`{}` {problem}", unit.path))?;
    let program = Program::new(unit, text);
    let (mut arguments, for_preprocessor) = sort_options(unit, &program.options)?;
    if !arguments.iter().any(|option| options::is_target(option)) {
        let target = target::name(nvcc.closest_architecture(architecture)?, architecture);
        arguments.push(format!("-arch=compute_{target}"));
    }
    if unit.dynamic_parallelism {
        arguments.push("-rdc=true".to_owned());
    }
    // The first two only let more files compile, among them all that NVRTC takes for `constexpr`.
    let ours = ["--expt-relaxed-constexpr", "--extended-lambda", "-I."];
    arguments.extend(ours.map(String::from));
    arguments.push(format!("-Xcompiler=@{PREPROCESSOR_OPTIONS}"));

    let source = program.text + &addresses(&program.names);
    let files = [
        (SOURCE, &*source),
        (PREPROCESSOR_OPTIONS, &for_preprocessor),
    ];
    let workspace = Workspace::with_files(&[&files, text.headers].concat())?;
    let run = |step: &str| {
        let output = nvcc.run(&workspace, step, &arguments, SOURCE)?;
        output.map_err(|log| diagnosis::explain(unit, Compiler::Nvcc, &log))
    };
    // The preprocessed text holds every header that the compiler would read now, wherever it lies.
    let entry = match cache::is_on() {
        true => cache::Entry::new((nvcc.identity()?, &arguments, run("-E")?)),
        false => None,
    };
    super::cached(unit, entry, || {
        let ptx = String::from_utf8_lossy(&run("-ptx")?).into_owned();
        take_addresses(ptx, program.names.len()).ok_or_else(|| {
            let path = unit.path;
            error!(
                Compile,
                "nvcc wrote no PTX for `{path}`; correct its `options`"
            )
        })
    })
}

/// A cubin of the `ptx` that [`compile`] gave. Compiling the source again would not do, since the
/// linker names in an unnamed namespace depend on the file's folder.
pub(super) fn assemble(ptx: &str, architecture: u32) -> Option<Vec<u8>> {
    const FILE: &str = "__graph_source.ptx";
    let nvcc = Nvcc::find().ok()?;
    let target = target::name(nvcc.closest_architecture(architecture).ok()?, architecture);
    let workspace = Workspace::with_files(&[(FILE, ptx)]).ok()?;
    let cubin = nvcc.run(&workspace, "-cubin", &[format!("-arch=sm_{target}")], FILE);
    cubin.ok()?.ok()
}

/// Sorts the user's options into nvcc's arguments, and a response file for the host's preprocessor.
fn sort_options(unit: &Unit<'_>, options: &[String]) -> Result<(Vec<String>, String)> {
    let mut arguments = Vec::new();
    let mut file = String::new();
    for option in options {
        if let Some((flag, value)) = options::for_preprocessor(option) {
            // A relative folder starts at the program's working directory, as it does for NVRTC.
            let folder = std::path::absolute(value).ok();
            let folder = folder.filter(|_| ["-I", "-isystem"].contains(&flag));
            let value = folder.map_or(value.to_owned(), |it| it.display().to_string());
            let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
            file += &format!("\"{flag}{escaped}\"\n");
        } else if let Some(mark) = option.chars().find(|&it| !is_inert(it)) {
            return Err(error!(
                Compile,
                "`{}` has the option {option:?}, whose {mark:?} nvcc would hand to a shell; only \
                 the values of `-D`, `-U`, `-I`, `-isystem` and `-include` can hold any text",
                unit.path
            ));
        } else {
            // `-std c++20` is two arguments, but `-ccbin=/my tools/g++` is one.
            match option.split_once(' ') {
                Some((name, value)) if name.starts_with('-') && !name.contains('=') => {
                    arguments.extend([name, value.trim_start()].map(String::from));
                }
                _ => arguments.push(option.clone()),
            }
        }
    }
    Ok((arguments, file))
}

/// Whether a shell takes the character for text.
fn is_inert(character: char) -> bool {
    character.is_alphanumeric()
        || " +,-./:=@_".contains(character)
        || cfg!(windows) && "\\()".contains(character)
}

/// The definition of [`ADDRESSES`]. The checks before it have undefined any macro for its words.
fn addresses(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let cast = |name: &String| format!("(__graph_any_address){name}, ");
    let list: String = names.iter().map(cast).collect();
    format!(
        "#undef typedef\n#undef void\ntypedef void* __graph_any_address;\n\
         __device__ __graph_any_address {ADDRESSES}[] = {{{list}}};\n"
    )
}

/// Removes [`ADDRESSES`] from the PTX, and reads the `count` linker names in it.
fn take_addresses(mut ptx: String, count: usize) -> Option<Compiled> {
    let mut names = Vec::new();
    if count > 0 {
        let at = ptx.find(&format!(" {ADDRESSES}["))?;
        let line = ptx[..at].rfind('\n')?..at + ptx[at..].find('\n')?;
        let list = ptx[line.clone()].split(['{', '}']).nth(1)?;
        let name = |address: &str| address.replace("generic(", "").replace(')', "");
        names.extend(list.split(", ").map(name));
        ptx.replace_range(line, "");
    }
    (names.len() == count && ptx.contains(".version")).then(|| Compiled {
        image: ptx.into(),
        names,
    })
}
