//! Whether NVRTC may read a file that the cache's key does not cover.
//!
//! The key covers the texts in memory and the toolkit's headers. NVRTC does not tell which files it
//! has read, so any way to another file counts, also one that the preprocessor would skip. A wrong
//! "yes" costs a compilation, and a wrong "no" would give the kernels of an old header.

use crate::nvrtc::Source;
use std::path::Path;

/// `users_options` are the options as the user gave them.
pub(super) fn may_be_read(source: &Source, users_options: &[&str]) -> bool {
    let names_a_file = |option: &&str| {
        option.contains(['/', '\\'])
            || ["-I", "-include-path", "pch"]
                .iter()
                .any(|it| option.contains(it))
    };
    let is_covered = |name: &str| {
        source.headers.iter().any(|header| header.0 == name)
            || !(Path::new(name).has_root() || name.contains("..") || name.contains(':'))
    };
    let headers = source.headers.iter().map(|header| &header.1);
    users_options.iter().any(names_a_file)
        || headers.chain([&source.text]).any(|text| {
            let spliced = text.replace("\\\r\n", "").replace("\\\n", "");
            included(&spliced).any(|name| !name.is_some_and(is_covered))
        })
}

/// The name in each `#include` and `__has_include`, or `None` where a macro gives the name.
fn included(text: &str) -> impl Iterator<Item = Option<&str>> {
    text.match_indices("include").filter_map(|(at, word)| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        let after = text[at + word.len()..].trim_start_matches("_next");
        let operand = if before.ends_with("__has_") {
            after.trim_start().strip_prefix('(')?
        } else if ["#", "%:", "*/"].iter().any(|it| before.ends_with(it)) {
            after
        } else {
            return None;
        };
        let operand = operand.trim_start();
        let close = if operand.starts_with('<') { '>' } else { '"' };
        let name = operand.strip_prefix(['"', '<']);
        Some(name.and_then(|name| name.split(close).next()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_read(text: &str, header: &str, options: &[&str]) -> bool {
        let source = Source {
            text: text.to_owned(),
            headers: vec![("../known.h".to_owned(), header.to_owned())],
            options: Vec::new(),
            names: Vec::new(),
            output: crate::nvrtc::Output::Ptx,
        };
        may_be_read(&source, options)
    }

    #[test]
    fn every_way_to_another_file_is_seen() {
        for text in [
            "#include \"/etc/x.h\"",
            "#include <../x.h>",
            "#include \"C:\\x.h\"",
            "#include STRING(CONFIG)",
            "  # /* a */ inc\\\nlude_next NAME",
            "%:include /* a */ </x.h>",
            "#if __has_include (\"/x.h\")",
            "#define HAS(x) __has_include(x)",
        ] {
            assert!(may_read(text, "", &[]) && may_read("", text, &[]), "{text}");
        }
        for option in ["-Iown", "--include-path=own", "-DX=/x.h", "--use-pch=x"] {
            assert!(may_read("", "", &[option]), "{option}");
        }
    }

    #[test]
    fn the_toolkit_and_the_embedded_headers_are_covered() {
        let text = "#include <cub/cub.cuh>\n#include \"../known.h\" // we include ../x\n\
            #ifdef __has_include\n#if __has_include(<cuda_fp8.h>)";
        assert!(!may_read(text, text, &["-DN=4", "--use_fast_math"]));
    }
}
