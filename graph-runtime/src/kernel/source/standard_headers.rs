//! The C and C++ headers that device code includes, which NVRTC lacks.

/// The headers that libcu++ has as `cuda/std/..`, and that need nothing more.
const FROM_LIBCUDACXX: &str = "array bit complex concepts functional iterator limits numeric \
    optional ratio span tuple type_traits utility";

/// Put in front of a source, this declares what nvcc declares with no `#include`.
pub(super) const IMPLICIT: &str = "#include <nvcc's implicit headers>\n";

/// Each header's name and text.
pub(super) fn all() -> impl Iterator<Item = (String, String)> {
    let forwarded = FROM_LIBCUDACXX.split(' ').map(|name| {
        let text = format!(
            "#include <cuda/std/{name}>\nnamespace std {{ using namespace ::cuda::std; }}\n"
        );
        (name.to_owned(), text)
    });
    let sections = include_str!("standard_headers.hpp").split("//# ").skip(1);
    let written = sections.flat_map(|section| {
        let (names, text) = section.split_once('\n').unwrap_or_default();
        let mut names = names.trim().split(", ");
        let first = names.next().unwrap_or_default();
        let others = names.map(move |name| (name.to_owned(), format!("#include <{first}>\n")));
        others.chain([(first.to_owned(), format!("#pragma once\n{text}"))])
    });
    forwarded.chain(written)
}
