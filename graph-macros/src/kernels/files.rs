//! Finds a block's files and embeds them, so that editing one rebuilds the crate.

use super::model::{Options, Origin};
use crate::support::Errors;
use proc_macro2::TokenStream;
use quote::quote;
use std::path::{Path, PathBuf};
use syn::LitStr;

/// What goes in the `Code` that the runtime gets, from its variant's name on.
pub fn embed(options: &Options, errors: &mut Errors) -> TokenStream {
    let nothing = quote!(Ptx(""));
    let Some((origin, literal)) = &options.origin else {
        return nothing;
    };
    let compiler_options = &options.compiler_options;
    if matches!(origin, Origin::Ptx | Origin::Cubin)
        && let Some(extra) = compiler_options.iter().chain(&options.headers).next()
    {
        errors.at(
            extra,
            "`options` and `headers` are for compiling source; remove them here",
        );
    }
    let file = match origin {
        Origin::Code => File {
            path: roots(literal).swap_remove(0).join("code"),
            text: literal.value(),
            tokens: quote!(#literal),
        },
        _ => match errors.keep(find(literal)) {
            Some(file) => file,
            None => return nothing,
        },
    };
    let (text, path) = (&file.tokens, file.path.to_string_lossy());
    match origin {
        Origin::Ptx => quote!(Ptx(#text)),
        Origin::Cubin => quote!(Cubin(::core::include_bytes!(#path))),
        Origin::Source | Origin::Code => {
            let headers = headers(&file, literal, &options.headers, errors);
            let headers = headers
                .iter()
                .map(|(name, File { tokens, .. })| quote!((#name, #tokens)));
            let options = quote!(&[#(#compiler_options),*]);
            quote!(Source { text: #text, headers: &[#(#headers),*], options: #options })
        }
    }
}

struct File {
    path: PathBuf,
    text: String,
    /// An expression for the text.
    tokens: TokenStream,
}

/// The crate's root, and then the folder of the source file that holds the literal.
fn roots(literal: &LitStr) -> Vec<PathBuf> {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let beside = literal
        .span()
        .local_file()
        .and_then(|file| Some(file.parent()?.to_owned()));
    [root].into_iter().chain(beside).collect()
}

fn find(literal: &LitStr) -> syn::Result<File> {
    let name = literal.value();
    roots(literal)
        .iter()
        .find_map(|root| read(&root.join(&name)))
        .ok_or_else(|| {
            let message = format!(
                "cannot read `{name}`; give its path from the folder of `Cargo.toml`, or \
                 from that of this source file"
            );
            syn::Error::new(literal.span(), message)
        })
}

fn read(path: &Path) -> Option<File> {
    let path = path.canonicalize().ok().filter(|path| path.is_file())?;
    let (bytes, name) = (std::fs::read(&path).ok()?, path.to_str()?);
    // NVRTC does not take a lone carriage return for the end of a line.
    let text = decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let tokens = if text.as_bytes() == bytes {
        quote!(::core::include_str!(#name))
    } else {
        quote!({ const _: &[u8] = ::core::include_bytes!(#name); #text })
    };
    Some(File { text, tokens, path })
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

/// The names in a file's `#include "..."` lines.
fn includes(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .filter_map(|line| {
            let rest = line
                .trim_start()
                .strip_prefix('#')?
                .trim_start()
                .strip_prefix("include")?;
            Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0)
        })
}

/// The listed headers under their file names, and whatever they and the source include from beside
/// themselves. Other names are left to NVRTC's search path.
fn headers(
    source: &File,
    at: &LitStr,
    listed: &[LitStr],
    errors: &mut Errors,
) -> Vec<(String, File)> {
    let named = |file: File| {
        (
            file.path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            file,
        )
    };
    let mut headers: Vec<_> = listed
        .iter()
        .filter_map(|path| errors.keep(find(path)))
        .map(named)
        .collect();
    let included = |file: &File| -> Vec<_> {
        includes(&file.text)
            .filter_map(|name| Some((name.to_owned(), read(&file.path.parent()?.join(name))?)))
            .collect()
    };
    let mut unread: Vec<_> = headers
        .iter()
        .map(|(_, file)| file)
        .chain([source])
        .flat_map(included)
        .collect();
    while let Some((name, file)) = unread.pop() {
        match headers.iter().find(|(known, _)| *known == name) {
            Some((_, known)) if known.path == file.path => {}
            Some(_) => errors.at(
                at,
                format_args!(
                    "two different headers are included as \"{name}\", which NVRTC cannot \
                     tell apart; rename one"
                ),
            ),
            None => {
                unread.extend(included(&file));
                headers.push((name, file));
            }
        }
    }
    headers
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
            assert_eq!(super::read(file.path()).unwrap().text, TEXT, "{bytes:?}");
        }
    }
}
