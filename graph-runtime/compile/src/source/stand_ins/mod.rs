//! Stand-ins for the few C and C++ headers that device code needs, which NVRTC lacks.
//!
//! Whatever they declare is what nvcc declares, and `tests/like_nvcc` holds that name by name. All
//! else is left out, so that a file which needs it fails to compile and is pointed to nvcc.
//!
//! Each `.hpp` file here holds several headers, and a line that starts with `//#` gives the names of
//! the next. Their own identifiers are reserved ones, so that no macro of the user's disturbs them.

use super::diagnosis;
use crate::toolkit;
use std::collections::BTreeSet;

const INTEGERS: &str = include_str!("integers.hpp");
const STANDARD: [&str; 3] = [
    INTEGERS,
    include_str!("library.hpp"),
    include_str!("math.hpp"),
];
const FOR_TOOLKIT: &str = include_str!("toolkit.hpp");

/// What `math.hpp` puts in front of the functions that it renames.
pub(super) const RENAMED_PREFIX: &str = "__graph_";
pub(super) const RENAMED: [&str; 5] = ["pow", "isfinite", "isinf", "isnan", "signbit"];

/// Each header's name and text, but for the names that `is_users` takes.
pub(super) fn headers(is_users: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    // Whoever brings integer types of their own has made them agree with the toolkit's.
    let for_toolkit = (!is_users("stdint.h")).then_some(FOR_TOOLKIT);
    let files = STANDARD.into_iter().chain(for_toolkit);
    let mut headers = Vec::new();
    for section in files.flat_map(|file| file.split("//# ").skip(1)) {
        let mut lines = section.lines();
        let mut names = lines.next().unwrap_or_default().split(", ");
        let first = names.next().unwrap_or_default();
        let code = lines.filter(|line| !line.starts_with("//"));
        let code = code.flat_map(|line| [line, "\n"]).collect();
        headers.push((first.to_owned(), code));
        headers.extend(names.map(|name| (name.to_owned(), format!("#include <{first}>\n"))));
    }
    headers.extend(for_toolkit.and_then(|_| toolkits_cstdint()));
    headers.retain(|(name, _)| !is_users(name));
    headers
}

/// libcu++'s `cstdint`, with our types and macros in place of those that it has for NVRTC. Before
/// CUDA 13 those are in a prelude, which `toolkit.hpp` replaces.
fn toolkits_cstdint() -> Option<(String, String)> {
    const NAME: &str = "cuda/std/cstdint";
    let mut folders = toolkit::include_folders().into_iter();
    let text = folders.find_map(|folder| std::fs::read_to_string(folder.join(NAME)).ok())?;
    let ours: BTreeSet<_> = words(INTEGERS).filter(|it| !it.starts_with('_')).collect();
    let declares_ours = |line: &&str| {
        let mut words = words(line);
        matches!(words.next(), Some("using" | "define"))
            && !line.contains("using ::")
            && words.next().is_some_and(|name| ours.contains(name))
    };
    let (dropped, kept): (Vec<_>, Vec<_>) = text.lines().partition(declares_ours);
    let text = format!("#include <stdint.h>\n{}\n", kept.join("\n"));
    (!dropped.is_empty()).then(|| (NAME.to_owned(), text))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    pieces.filter(|piece| !piece.is_empty())
}

/// What goes in front of a source. The default is what nvcc declares with no `#include`, which
/// decides, for one, whether `#ifndef M_PI` holds. Each field departs from that.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Prelude {
    /// The source uses `uint32_t` or the like, which under nvcc some other header brings along.
    with_stdint: bool,
    /// The source was written for NVRTC, and has an `int64_t` or a `uint` of its own.
    without_types: bool,
    /// The source was written for NVRTC, and has a variable such as `M_PI`.
    without_macros: bool,
    /// The source uses a word of [`RENAMED`] for something else, such as a part of a kernel's name.
    renames_only_calls: bool,
}

impl Prelude {
    pub fn text(self) -> String {
        let lines = [
            (self.renames_only_calls, "#define __GRAPH_RENAME_ONLY_CALLS"),
            (true, "#include <__graph/predefined>"),
            (!self.without_macros, "#include <__graph/math>"),
            (!self.without_macros, "#include <__graph/limits>"),
            (!self.without_macros, "#include <__graph/linux>"),
            (!self.without_types, "#include <__graph/signed types>"),
            (!self.without_types, "#include <__graph/short names>"),
            (self.with_stdint, "#include <stdint.h>"),
        ];
        let wanted = lines.into_iter().filter(|(is_wanted, _)| *is_wanted);
        wanted.flat_map(|(_, line)| [line, "\n"]).collect()
    }

    /// The prelude to try next, if this one may be to blame for the errors in `log`.
    pub fn after(self, log: &str) -> Option<Self> {
        let mut next = self;
        for error in diagnosis::errors(log) {
            let message = error.lines().next().unwrap_or_default();
            let names_integer = message.contains("int") && message.contains("_t\"");
            let is_missing = message.contains("is undefined") || message.contains("has no member");
            next.with_stdint |= names_integer && is_missing && !self.without_types;
            next.without_types |= message.contains("of __graph/s");
            next.without_macros |= message.contains("expected an identifier");
            next.renames_only_calls |= RENAMED.iter().any(|name| error.contains(name));
        }
        (next != self).then_some(next)
    }
}
