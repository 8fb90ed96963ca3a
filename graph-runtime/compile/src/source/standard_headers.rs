//! The C and C++ headers that device code includes, which NVRTC lacks.

/// The headers that libcu++ has as `cuda/std/..`, and that need nothing more.
const FROM_LIBCUDACXX: &str = "array bit complex concepts functional iterator limits numeric \
    optional ratio span tuple type_traits utility";

/// Goes in front of every source. `#if` would take two undefined byte orders to be equal.
///
/// `__graph_launcher` is what the macro leaves of a host function that launches kernels. It reaches
/// the output only if device code calls the function, except that a debug build keeps every function.
pub(super) const PREDEFINED: &str = "#ifndef __BYTE_ORDER__
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#endif
#ifdef __CUDACC_DEBUG__
#define __graph_launcher __trap()
#else
#define __graph_launcher asm(\"graph_runtime_launcher\")
#endif
";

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
