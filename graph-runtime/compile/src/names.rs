//! Finding a kernel in compiled code by its C++ name.

use cpp_demangle::{DemangleOptions, Symbol};
use std::cell::OnceCell;

/// The most names that an error lists.
const MAX_LISTED: usize = 5;

/// A kernel of a module.
pub(crate) struct Candidate {
    pub symbol: String,
    /// The sizes of its parameters, where they are known.
    pub sizes: Option<Vec<usize>>,
    /// Its C++ name with its parameters, and the [`canonical`] form of that.
    readable: OnceCell<[String; 2]>,
}

impl Candidate {
    pub fn new(symbol: String, sizes: Option<Vec<usize>>) -> Self {
        Self {
            symbol,
            sizes,
            readable: OnceCell::new(),
        }
    }

    fn readable(&self) -> &[String; 2] {
        let options = DemangleOptions::new()
            .no_return_type()
            .hide_expression_literal_types();
        let demangle = || {
            let mangled = without_file_prefix(&self.symbol);
            let symbol = Symbol::new(mangled.starts_with("_Z").then_some(mangled)?);
            symbol.ok()?.demangle_with_options(&options).ok()
        };
        self.readable.get_or_init(|| {
            let name = demangle().unwrap_or_else(|| self.symbol.clone());
            let name = without_abi_tags(&name.replace("(anonymous namespace)::", ""));
            let canonical = canonical(&name);
            [name, canonical]
        })
    }
}

/// `k[abi:v1](int)` gives `k(int)`. Numba puts long tags on every name.
fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |name, piece| {
        name + piece.split_once(']').map_or(piece, |it| it.1)
    })
}

/// With `-rdc`, nvcc puts `__nv_static_23_`, 23 characters and a `_` before a `static` kernel's name.
fn without_file_prefix(symbol: &str) -> &str {
    let stripped = || {
        let (len, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(len.parse().ok()?..)?.strip_prefix('_')
    };
    stripped().unwrap_or(symbol)
}

/// `k<(E)1>(int)` gives `k<(E)1>` and `(int)`.
pub(crate) fn split_parameters(name: &str) -> (&str, Option<&str>) {
    let mut depth = 0;
    let opens_list = |c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == '(' && depth == 0
    };
    match name.find(opens_list) {
        Some(at) => (name[..at].trim_end(), Some(&name[at..])),
        None => (name, None),
    }
}

/// One spelling for `k<4u>(const unsigned*)` and `k<4>(unsigned int const*)`.
fn canonical(name: &str) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut spelled = String::new();
    let mut previous = "";
    for piece in name
        .trim_start_matches("::")
        .split_inclusive(|c| !is_word(c))
    {
        let (word, mark) = piece.split_at(piece.trim_end_matches(|c| !is_word(c)).len());
        spelled += match (previous, word) {
            (_, "const" | "__restrict__") | ("unsigned" | "long" | "short", "int") => "",
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                word.trim_end_matches(['u', 'l', 'U', 'L'])
            }
            _ => word,
        };
        spelled += mark.trim();
        previous = if mark == " " { word } else { "" };
    }
    spelled
}

/// The one kernel that has this linker name or C++ name. Of overloads, it is the one whose
/// parameters have these `sizes`. The error says what the module has instead.
pub(crate) fn find<'c>(
    name: &str,
    sizes: Option<Vec<usize>>,
    candidates: &'c [Candidate],
) -> Result<&'c Candidate, String> {
    if let Some(exact) = candidates.iter().find(|it| it.symbol == name) {
        return Ok(exact);
    }
    let wanted = canonical(name);
    let is_named = |candidate: &&Candidate| {
        let [_, full] = candidate.readable();
        let bare = split_parameters(full).0;
        *full == wanted || bare == wanted || bare.split('<').next() == Some(&wanted)
    };
    let named: Vec<_> = candidates.iter().filter(is_named).collect();
    // The spelling of an error's list also tells apart the kernels that differ only in `const`.
    if let Some(listed) = named.iter().find(|it| it.readable()[0] == name) {
        return Ok(listed);
    }
    let fitting: Vec<_> = named
        .iter()
        .copied()
        .filter(|it| sizes.is_some() && it.sizes == sizes)
        .collect();
    let list = |candidates: &[&Candidate]| {
        let names = candidates.iter().take(MAX_LISTED);
        let names: Vec<_> = names
            .map(|it| format!("\n    {}", it.readable()[0]))
            .collect();
        names.concat()
    };
    match (&named[..], &fitting[..]) {
        ([only], _) | (_, [only]) => Ok(only),
        ([], _) if candidates.is_empty() => Err(format!(
            "has no kernel `{name}`, and no other; nvcc leaves out a template that nothing uses"
        )),
        ([], _) => {
            let distance = |it: &&Candidate| {
                strsim::levenshtein(
                    split_parameters(&wanted).0,
                    split_parameters(&it.readable()[1]).0,
                )
            };
            let mut nearest: Vec<_> = candidates.iter().collect();
            nearest.sort_by_cached_key(distance);
            let nearest = list(&nearest);
            Err(format!(
                "has no kernel `{name}`; give one that it has in `#[name]`. The nearest \
                 are:{nearest}"
            ))
        }
        _ => Err(format!(
            "has {} kernels `{name}`; give one in full in `#[name]`, such as:{}",
            named.len(),
            list(&named)
        )),
    }
}

/// A variable's linker name, which is only mangled inside a namespace.
pub(crate) fn of_variable(name: &str) -> String {
    let name = name.trim_start_matches("::");
    if !name.contains("::") {
        return name.to_owned();
    }
    let parts = name.split("::").map(|part| format!("{}{part}", part.len()));
    format!("_ZN{}E", parts.collect::<String>())
}

/// The linker name of an overload of the kernel `symbol`, with a further parameter of the struct
/// `parameter`. Profilers leave parameters out of a name, so they find the overload by the kernel's.
pub(crate) fn of_overload(symbol: &str, parameter: &str) -> String {
    let parameter = format!("{}{parameter}", parameter.len());
    if !symbol.starts_with("_Z") {
        // The parameters of an `extern "C"` kernel are not known, which `z` says as `...`.
        return format!("_Z{}{symbol}{parameter}z", symbol.len());
    }
    let demangled = Symbol::new(symbol).ok().and_then(|it| it.demangle().ok());
    let is_empty = demangled.is_some_and(|name| name.ends_with("()"));
    // An empty list of parameters is spelled `v`.
    let before_void = symbol.strip_suffix('v').filter(|_| is_empty);
    before_void.unwrap_or(symbol).to_owned() + &parameter
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readable(symbol: String) -> String {
        Candidate::new(symbol, None).readable()[0].clone()
    }

    #[test]
    fn an_overload_keeps_the_name_that_profilers_show() {
        for (symbol, expected) in [
            ("k", "k(Extra, ...)"),
            ("_Z1kv", "k(Extra)"),
            ("_Z1kPv", "k(void*, Extra)"),
            ("_ZN3ops1kIfEEvPT_", "ops::k<float>(float*, Extra)"),
        ] {
            assert_eq!(readable(of_overload(symbol, "Extra")), expected);
        }
    }

    #[test]
    fn abi_tags_are_no_part_of_a_name() {
        let symbol = "_ZN8__main__5scaleB2v1B4cw51Ef".to_owned();
        assert_eq!(readable(symbol), "__main__::scale(float)");
    }
}
