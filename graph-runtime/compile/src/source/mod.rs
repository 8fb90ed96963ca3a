//! From CUDA C++ to PTX or a cubin, with NVRTC or with nvcc.

mod cache;
mod diagnosis;
mod options;
mod own_files;
mod signature_check;
mod stand_ins;
mod with_nvcc;
mod with_nvrtc;

use crate::error::Result;
use crate::nvrtc::{Compiled, Output};
use crate::unit::{Unit, trimmed};

/// The word among a source's options that has nvcc compile it.
const NVCC: &str = "nvcc";

/// CUDA C++, with all that says how to compile it.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The main file.
    pub text: &'a str,
    /// Each embedded header's name in `#include`, and its text.
    pub headers: &'a [(&'a str, &'a str)],
    /// The user's options for the compiler. That is NVRTC, unless one of them is the word `nvcc`.
    pub options: &'a [&'a str],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compiler {
    Nvrtc,
    Nvcc,
}

impl Text<'_> {
    pub(crate) fn compiler(&self) -> Compiler {
        match self.options.contains(&NVCC) {
            true => Compiler::Nvcc,
            false => Compiler::Nvrtc,
        }
    }
}

/// The PTX, with the linker names of the unit's kernels and then of its variables.
pub(crate) fn compile(unit: &Unit<'_>, text: Text<'_>, architecture: u32) -> Result<Compiled> {
    match text.compiler() {
        Compiler::Nvrtc => with_nvrtc::compile(unit, text, architecture, Output::Ptx),
        Compiler::Nvcc => with_nvcc::compile(unit, text, architecture),
    }
}

/// A cubin with the linker names of the `ptx` that [`compile`] gave.
pub(crate) fn compile_to_cubin(
    unit: &Unit<'_>,
    text: Text<'_>,
    ptx: &str,
    architecture: u32,
) -> Option<Vec<u8>> {
    match text.compiler() {
        Compiler::Nvrtc => {
            let compiled = with_nvrtc::compile(unit, text, architecture, Output::Cubin);
            Some(compiled.ok()?.image)
        }
        Compiler::Nvcc => with_nvcc::assemble(ptx, architecture),
    }
}

/// What either compiler gets.
struct Program {
    /// The source, after the user's macros and between the checks of its declarations.
    text: String,
    /// A C++ expression for the address of each kernel, and then of each variable.
    names: Vec<String>,
    /// The user's options that have not become part of the text.
    options: Vec<String>,
}

impl Program {
    fn new(unit: &Unit<'_>, text: Text<'_>) -> Self {
        let checks = signature_check::generate(unit);
        let given = text.options.iter().copied().filter(|&it| it != NVCC);
        let (directives, options) = options::as_directives(options::joined(given));
        let text = format!(
            "{}{directives}#line 1 {}\n{}{}",
            checks.before_source,
            literal(unit.path),
            trimmed(text.text),
            checks.after_source
        );
        Self {
            text,
            names: checks.names,
            options,
        }
    }
}

/// What the cache's `entry` holds, or else what `compile` gives, which the entry then keeps.
fn cached(
    unit: &Unit<'_>,
    entry: Option<cache::Entry>,
    compile: impl FnOnce() -> Result<Compiled>,
) -> Result<Compiled> {
    if let Some(compiled) = entry.as_ref().and_then(cache::Entry::read) {
        log::debug!("`{}` comes from the cache", unit.path);
        return Ok(compiled);
    }
    let compiled = compile()?;
    entry.inspect(|entry| entry.write(&compiled));
    Ok(compiled)
}

/// A C++ string literal that holds exactly `text`.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_leave_its_literal() {
        assert_eq!(
            super::literal("a\"b\\\n??/é"),
            r#""a\"b\\\012\?\?/\303\251""#
        );
    }
}
