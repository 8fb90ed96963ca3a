//! From CUDA C++ to PTX or a cubin, as near to what nvcc would make of it as NVRTC allows.

mod cache;
mod diagnosis;
mod options;
mod own_files;
mod signature_check;
mod standard_headers;

use crate::error::{Result, error};
use crate::nvrtc::{Compiled, Nvrtc, Output, Source};
use crate::unit::{Unit, trimmed};

/// See [`standard_headers::PREDEFINED`].
const LAUNCHER: &[u8] = b"graph_runtime_launcher";

/// CUDA C++, with all that says how to compile it.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The main file.
    pub text: &'a str,
    /// Each embedded header's name in `#include`, and its text.
    pub headers: &'a [(&'a str, &'a str)],
    /// The user's options for the compiler.
    pub options: &'a [&'a str],
}

/// The code, with the linker names of the unit's kernels and then of its variables.
pub(crate) fn compile(
    unit: &Unit<'_>,
    text: Text<'_>,
    architecture: u32,
    output: Output,
) -> Result<Compiled> {
    let nvrtc = Nvrtc::get()?;
    let joined = options::joined(text.options);
    let own_folders = options::include_folders(&joined);
    let checks = signature_check::generate(unit);
    let own = text.headers.iter();
    let own = own.map(|&(name, text)| (name.to_owned(), text.to_owned()));
    let is_users = |name: &str| {
        text.headers.iter().any(|header| header.0 == name)
            || own_folders.iter().any(|folder| folder.join(name).is_file())
    };
    let standard = standard_headers::all().filter(|(name, _)| !is_users(name));
    let (directives, given) = options::as_directives(&joined);
    let body = format!(
        "{directives}#line 1 {}\n{}{}",
        literal(unit.path),
        trimmed(text.text),
        checks.after_source
    );
    let source = Source {
        text: [standard_headers::PREDEFINED, &checks.before_source, &body].concat(),
        headers: own.chain(standard).collect(),
        options: options::complete(nvrtc, unit, &given, architecture, output)?,
        names: checks.names,
        output,
    };
    let entry = (!own_files::may_be_read(&source, text.options))
        .then(|| cache::Entry::of(nvrtc, &source))
        .flatten();
    if let Some(compiled) = entry.as_ref().and_then(cache::Entry::read) {
        log::debug!("`{}` comes from the cache", unit.path);
        return Ok(compiled);
    }
    let compiled = with_implicit_headers(nvrtc, source)?;
    let compiled = compiled.map_err(|log| diagnosis::explain(unit, &log))?;
    if (compiled.image.windows(LAUNCHER.len())).any(|window| window == LAUNCHER) {
        return Err(error!(
            Compile,
            "`{}` launches kernels from device code; add `dynamic_parallelism` to its block, \
             unless it only takes the address of a host function. {}",
            unit.path,
            diagnosis::NVCC_ROUTE
        ));
    }
    entry.inspect(|entry| entry.write(&compiled));
    Ok(compiled)
}

/// nvcc includes parts of the C library unasked. They are only added for a source that fails
/// without them, since one that was written for NVRTC may define the same names itself.
fn with_implicit_headers(nvrtc: Nvrtc, mut source: Source) -> Result<Result<Compiled, String>> {
    let first = match nvrtc.compile(&source)? {
        Err(log) if diagnosis::may_lack_a_header(&log) => log,
        done => return Ok(done),
    };
    source.text.insert_str(0, standard_headers::IMPLICIT);
    let count = |log: &str| diagnosis::errors(log).count();
    let fewer = |second: String| {
        if count(&second) < count(&first) {
            second
        } else {
            first
        }
    };
    Ok(nvrtc.compile(&source)?.map_err(fewer))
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
