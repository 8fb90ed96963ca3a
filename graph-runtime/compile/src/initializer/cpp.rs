//! Whether C++ plainly leaves a variable at zero, judged with no compiler. Any doubt is a "no".

/// The built-in types, without a vector's length or an integer's width, as in `float4` or `int8_t`.
const NUMBERS: &str = "bool char uchar short ushort int uint unsigned long ulong longlong ulonglong \
    size float double half __half __nv_bfloat";

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Namespace,
    Struct,
    /// A function's body, a list of values, or anything in parentheses or square brackets.
    Other,
}

/// Whether the `texts` declare `name` as in `float name[4];`, and nowhere in another way.
pub(super) fn is_surely_zero<'a>(name: &str, texts: impl Iterator<Item = &'a str>) -> bool {
    let name = name.rsplit("::").next().unwrap_or(name);
    let mut is_declared = false;
    let mut may_be_struct = false;
    // A default value or a constructor makes a variable nonzero with no initializer of its own.
    let mut any_struct_has_code = false;
    for text in texts {
        let tokens = with_scopes(&tokens(text));
        let is_code = |&(token, scope): &(&str, Scope)| {
            token == "dim3" || (scope == Scope::Struct && matches!(token, "=" | "{"))
        };
        any_struct_has_code |= tokens.iter().any(is_code);
        let outer = tokens.iter().filter(|it| it.1 == Scope::Namespace);
        let outer: Vec<_> = outer.map(|it| it.0).filter(|&it| it != "[").collect();
        for (at, _) in outer.iter().enumerate().filter(|it| *it.1 == name) {
            if at == 0 || !matches!(outer.get(at + 1), Some(&(";" | ","))) {
                return false;
            }
            is_declared = true;
            may_be_struct |= !is_number(outer[at - 1]);
        }
    }
    is_declared && !(may_be_struct && any_struct_has_code)
}

fn is_number(word: &str) -> bool {
    let stem = word
        .trim_end_matches("_t")
        .trim_end_matches(char::is_numeric);
    NUMBERS.split(' ').any(|number| number == stem)
}

/// Each token with the scope that it is in. An opening bracket is outside its scope, and a closing
/// one inside.
fn with_scopes<'a>(tokens: &[&'a str]) -> Vec<(&'a str, Scope)> {
    let mut open = Vec::new();
    // The scope that a `{` would open here.
    let mut next = Scope::Other;
    let mut scoped = Vec::new();
    for (at, &token) in tokens.iter().enumerate() {
        scoped.push((token, open.last().copied().unwrap_or(Scope::Namespace)));
        let is_parameter = matches!(tokens[..at], [.., "<" | "," | "("]);
        match token {
            "namespace" => next = Scope::Namespace,
            "extern" if matches!(tokens[at..], [_, "\"", "{", ..]) => next = Scope::Namespace,
            "struct" | "class" | "union" if !is_parameter => next = Scope::Struct,
            ";" => next = Scope::Other,
            "{" => open.push(std::mem::replace(&mut next, Scope::Other)),
            "(" | "[" => open.push(Scope::Other),
            "}" | ")" | "]" => _ = open.pop(),
            _ => {}
        }
    }
    scoped
}

/// Words and single marks, without comments. A literal is its opening quote alone.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| {
            rest[2..]
                .find(end)
                .map_or(rest.len(), |at| 2 + at + end.len())
        };
        let len = match first {
            '/' if rest.starts_with("//") => until("\n"),
            '/' if rest.starts_with("/*") => until("*/"),
            '"' | '\'' => {
                tokens.push(&rest[..1]);
                literal_len(rest, first)
            }
            _ => {
                let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                let len = word.max(first.len_utf8());
                tokens.push(&rest[..len]);
                len
            }
        };
        rest = rest[len..].trim_start();
    }
    tokens
}

/// A quote that its line does not close, as in `1'000`, stands alone.
fn literal_len(rest: &str, quote: char) -> usize {
    let line = rest.lines().next().unwrap_or(rest);
    let mut characters = line.char_indices().skip(1);
    while let Some((at, c)) = characters.next() {
        match c {
            '\\' => _ = characters.next(),
            _ if c == quote => return at + 1,
            _ => {}
        }
    }
    1
}

#[cfg(test)]
mod tests {
    fn is_zero(text: &str) -> bool {
        super::is_surely_zero("ns::W", [text].into_iter())
    }

    #[test]
    fn a_plain_declaration_needs_no_compiler() {
        for text in [
            "__constant__ float W[2][N + 1]; // W = 3",
            "namespace ns { __device__ int V = 1, W, X; } void k() { W = 2; printf(\"}\"); }",
            "extern \"C\" { __device__ uint32_t W; } struct S { int a = 1; };",
            "struct S { int a; }; template <class T> void k(T) { int a = 1; } __device__ S W[2];",
        ] {
            assert!(is_zero(text), "{text}");
        }
    }

    #[test]
    fn any_other_does() {
        for text in [
            "__constant__ float W[1] = {3.0f};",
            "__device__ int W{3};",
            "__device__ int W(3);",
            "__device__ int W INITIALIZER;",
            "DECLARE(W, 3);",
            "extern __device__ int W; __device__ int W /* ; */ = 3;",
            "struct __align__(8) S { int a = 1; }; __device__ S W;",
            "template <class T> struct S { T a; constexpr S() : a(1) {} }; __device__ S<int> W;",
            "__device__ dim3 W;",
            "",
        ] {
            assert!(!is_zero(text), "{text}");
        }
    }
}
