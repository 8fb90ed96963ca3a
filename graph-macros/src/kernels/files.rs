//! Finds a block's files and embeds them, so that editing one rebuilds the crate.

use super::includes::{self, SearchPath};
use super::launchers;
use super::model::{Given, Options, Origin};
use crate::support::Errors;
use proc_macro2::TokenStream;
use quote::quote;
use std::path::{Path, PathBuf};
use syn::LitStr;

/// The `Code` that the runtime gets, from its variant's name on.
pub fn embed(options: &Options, errors: &mut Errors) -> TokenStream {
    let nothing = quote!(Ptx(""));
    let Some((origin, given)) = &options.origin else {
        return nothing;
    };
    let mut for_source = (options.compiler_options.iter())
        .chain(&options.headers)
        .chain(&options.include_dirs);
    if matches!(origin, Origin::Ptx | Origin::Cubin)
        && let Some(extra) = for_source.next()
    {
        errors.at(
            extra,
            "`nvcc`, `options`, `headers` and `include_dirs` are for compiling source; remove them \
             here",
        );
    }
    let literal = match (origin, given) {
        (_, Given::Literal(literal)) => literal,
        (Origin::Ptx, Given::Expression(text)) => return quote!(Ptx(#text)),
        (_, Given::Expression(bytes)) => return quote!(Cubin(#bytes)),
    };
    if *origin == Origin::Code {
        let file = File {
            path: crate_root().join("code"),
            text: with_plain_line_ends(&literal.value()),
        };
        return source(&file, None, options, errors);
    }
    let Some(file) = errors.keep(find(literal, File::read)) else {
        return nothing;
    };
    // PTX that a C program has saved may end in a NUL.
    if *origin != Origin::Cubin
        && let Some((before, _)) = file.text.trim_end_matches('\0').split_once('\0')
    {
        let line = before.split('\n').count();
        let problem = format!(
            "line {line} of this file has a NUL byte; remove it, or \
             if the file is UTF-16, save it as UTF-8"
        );
        errors.at(literal, problem);
    }
    match origin {
        Origin::Ptx => {
            let text = tracked(&file.text, [&file.path]);
            quote!(Ptx(#text))
        }
        Origin::Cubin => {
            let path = file.path.to_string_lossy();
            quote!(Cubin(::core::include_bytes!(#path)))
        }
        _ => source(&file, Some(&file.path), options, errors),
    }
}

fn source(
    file: &File,
    path: Option<&PathBuf>,
    options: &Options,
    errors: &mut Errors,
) -> TokenStream {
    let mut find_all = |literals: &[LitStr], open: fn(&Path) -> Option<PathBuf>| {
        let found = literals.iter().map(|literal| find(literal, open));
        found.filter_map(|found| errors.keep(found)).collect()
    };
    let search = SearchPath {
        folders: find_all(&options.include_dirs, |path| {
            path.canonicalize().ok().filter(|path| path.is_dir())
        }),
        listed: find_all(&options.headers, File::locate),
    };
    let flags: Vec<_> = options.compiler_options.iter().map(LitStr::value).collect();
    let mut resolved = includes::resolve(file, &search, &flags, &crate_root());
    let is_relocatable = |flag: &String| {
        ["rdc", "-dc", "device-c", "-ewp", "extensible"]
            .iter()
            .any(|it| flag.contains(it))
    };
    let takes_launches =
        options.dynamic_parallelism || flags.iter().any(|it| it == "nvcc" || is_relocatable(it));
    if !takes_launches {
        let headers = resolved.headers.iter_mut().map(|(_, text)| text);
        launchers::remove(&mut headers.chain([&mut resolved.text]).collect::<Vec<_>>());
    }
    let text = tracked(&resolved.text, path.into_iter().chain(&resolved.paths));
    let (names, texts): (Vec<_>, Vec<_>) = resolved.headers.into_iter().unzip();
    quote! {
        Source(__rt::Text { text: #text, headers: &[#((#names, #texts)),*], options: &[#(#flags),*] })
    }
}

/// An expression for `text` that makes cargo watch the files that it came from.
fn tracked<'a>(text: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> TokenStream {
    let paths: Vec<_> = paths.into_iter().map(|it| it.to_string_lossy()).collect();
    match &paths[..] {
        [] => quote!(#text),
        [path] if std::fs::read(&**path).is_ok_and(|bytes| bytes == text.as_bytes()) => {
            quote!(::core::include_str!(#path))
        }
        _ => quote!({ #(const _: &[u8] = ::core::include_bytes!(#paths);)* #text }),
    }
}

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

impl File {
    /// The one path of an existing file. A link to a file is not followed, since its includes start
    /// from the link's folder.
    pub fn locate(path: &Path) -> Option<PathBuf> {
        let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        path.is_file().then_some(path)
    }

    pub fn read(path: &Path) -> Option<Self> {
        let path = Self::locate(path)?;
        let text = with_plain_line_ends(&decode(&std::fs::read(&path).ok()?));
        Some(Self { path, text })
    }
}

/// NVRTC does not take a lone carriage return for the end of a line.
fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn crate_root() -> PathBuf {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    root.canonicalize().unwrap_or(root)
}

/// Opens a path from the crate's root, or else from the folder of the source file that names it.
fn find<T>(literal: &LitStr, open: impl Fn(&Path) -> Option<T>) -> syn::Result<T> {
    let name = literal.value();
    let source_file = literal.span().local_file();
    let beside = source_file.as_deref().and_then(Path::parent);
    let found = open(&crate_root().join(&name)).or_else(|| open(&beside?.join(&name)));
    found.ok_or_else(|| {
        let message = format!(
            "cannot read `{name}`; give its path from the folder of `Cargo.toml`, or from that of \
             this source file"
        );
        syn::Error::new(literal.span(), message)
    })
}

/// UTF-16 by its byte order mark, UTF-8 if it is valid, and otherwise Latin-1.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &rest
                .chunks_exact(2)
                .map(|pair| unit([pair[0], pair[1]]))
                .collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{feff}').to_owned(),
            Err(_) => bytes.iter().map(|&byte| char::from(byte)).collect(),
        },
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn encodings_and_line_ends_give_one_text() {
        const TEXT: &str = "// é\nint x;\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            [0xfeff]
                .into_iter()
                .chain(TEXT.encode_utf16())
                .flat_map(unit)
                .collect()
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in [
            format!("\u{feff}{TEXT}").into_bytes(),
            TEXT.replace('\n', "\r\n").into_bytes(),
            TEXT.replace('\n', "\r").into_bytes(),
            b"// \xe9\nint x;\n".to_vec(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            std::fs::write(&file, &bytes).unwrap();
            assert_eq!(
                super::File::read(file.path()).unwrap().text,
                TEXT,
                "{bytes:?}"
            );
        }
    }
}
