//! Generates the C++ that finds a unit's kernels, and compares them with their Rust declarations.
//!
//! The user's macros could redefine any word of it. So its templates go before the source. After
//! the source come the lines that hold the user's names, whose other words are reserved. Then every
//! word of the assertions is undefined, and they come last.

use super::literal;
use crate::unit::{Unit, Wanted};
use crate::{Field, Signature, Type, Variable};
use std::collections::BTreeSet;
use std::fmt::Write;

/// Errors are reported in this file, whose line numbers count the unit's items.
pub(super) const FILE: &str = "<declaration>";
/// An error in this file means that the source ends in the middle of something.
pub(super) const END: &str = "<end of source>";
/// With an index, the name of a kernel's address.
pub(super) const ADDRESS: &str = "__graph_address_";
/// Part of the error for a name that stands for no kernel, or for several.
pub(super) const NOT_FOUND: &str = "__graph_find";
const NS: &str = "::__graph_check";

pub(super) struct Checks {
    pub before_source: String,
    pub after_source: String,
    /// The address of each kernel, and then of each variable.
    pub names: Vec<String>,
}

pub(super) fn generate(unit: &Unit<'_>) -> Checks {
    let mut before = Lines::default();
    // The lines that hold the user's names, and so must see the user's macros.
    let mut open = Lines::default();
    let mut after = Lines::default();
    let mut names = Vec::new();
    for (index, kernel) in unit.kernels.iter().enumerate() {
        (before.item, open.item, after.item) = (index, index, index);
        let alias = format!("__graph_kernel_{index}");
        let (name, parameters) = kernel.name_and_parameters();
        match parameters {
            Some(parameters) => open.line(&format!("typedef void (*{alias}){parameters};")),
            None => {
                before.finder(kernel);
                open.line(&format!(
                    "typedef decltype({NS}::{NOT_FOUND}_{index}(&{name}, {NS}::__graph_best())) \
                     {alias};"
                ));
            }
        }
        open.line(&format!(
            "typedef {NS}::__graph_constant<{alias}, &{name}> {ADDRESS}{index};"
        ));
        names.push(format!("{ADDRESS}{index}::__graph_value()"));
        kernel.declared.inspect(|it| after.kernel(it, &alias));
    }
    for (index, variable) in (unit.kernels.len()..).zip(unit.variables) {
        (open.item, after.item) = (index, index);
        let name = variable.cuda_name;
        let alias = format!("__graph_variable_{index}");
        open.line(&format!("typedef decltype({name}) {alias};"));
        names.push(format!("&{name}"));
        after.variable(variable, &alias);
    }
    let header = include_str!("signature_check.hpp");
    Checks {
        before_source: format!("{header}namespace __graph_check {{\n{}}}\n", before.code),
        after_source: format!(
            "\n\n#line 1 \"{END}\"\nnamespace __graph_check {{}}\n{}{}{}",
            open.code,
            undefinitions(&after.code),
            after.code
        ),
        names,
    }
}

/// An `#undef` for each word of `code` up to a line's first string.
fn undefinitions(code: &str) -> String {
    let lines = code.lines().filter_map(|line| line.split('"').next());
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let is_name = |word: &&str| word.starts_with(|c: char| !c.is_ascii_digit());
    let words: BTreeSet<_> = words.filter(is_name).collect();
    let can_be_macro = |word: &&str| !word.starts_with("__") && *word != "defined";
    let words = words.into_iter().filter(can_be_macro);
    words.map(|word| format!("#undef {word}\n")).collect()
}

fn innermost(of: &Type) -> &Type {
    match of {
        Type::Array { element, .. } => innermost(element),
        _ => of,
    }
}

/// The letter that the C++ header gives types of this kind.
fn class(of: &Type) -> char {
    match of {
        Type::Scalar { class, .. } => *class,
        Type::Pointer { .. } => 'p',
        _ => 's',
    }
}

/// The C++ type that a number is most likely written as, where 64 bits are called `long`.
fn spelling(of: &Type, long: &str) -> Option<String> {
    let integer = |size: usize| ["char", "short", "int", long][size.ilog2() as usize];
    Some(match (class(of), of.size()) {
        ('i', 1) => "signed char".into(),
        ('i', size) => integer(size).into(),
        ('u', size) => format!("unsigned {}", integer(size)),
        ('f', 4) => "float".into(),
        ('f', _) => "double".into(),
        ('h', _) => "__half".into(),
        ('g', _) => "__nv_bfloat16".into(),
        ('4', _) => "__nv_fp8_e4m3".into(),
        ('5', _) => "__nv_fp8_e5m2".into(),
        ('b', _) => "bool".into(),
        _ => return None,
    })
}

#[derive(Default)]
struct Lines {
    code: String,
    /// The index of the kernel or variable that the next lines are about.
    item: usize,
    structs: usize,
}

impl Lines {
    fn line(&mut self, code: &str) {
        let _ = writeln!(self.code, "#line {} \"{FILE}\"\n{code}", self.item + 1);
    }

    fn assert(&mut self, condition: &str, message: &str) {
        // NVRTC prints a backtick as a question mark.
        let message = literal(&message.replace('`', "'"));
        self.line(&format!("static_assert({condition}, {message});"));
    }

    /// Declares the functions that pick a kernel from all that has its name: the only one that
    /// returns nothing, or else the one with the declared types, or with as many parameters.
    fn finder(&mut self, kernel: &Wanted<'_>) {
        let mut overload = |rank: usize, holes: String, parameters: String| {
            self.line(&format!(
                "template <{holes}> __device__ auto {NOT_FOUND}_{}(void (*f)({parameters}), \
                 rank<{rank}>) -> decltype(f);",
                self.item
            ));
        };
        overload(3, "class... A".into(), "A...".into());
        let Some(declared) = kernel.declared else {
            return;
        };
        for (rank, long) in [(2, Some("long long")), (1, Some("long")), (0, None)] {
            let mut holes = String::new();
            let mut parameters = Vec::new();
            for (index, (_, of)) in declared.parameters.iter().enumerate() {
                let (qualifier, pointee, star) = match (of, long) {
                    // C++ has many spellings of a table, so any type will do for one.
                    (Type::Pointer { is_const, element }, Some(_)) if class(element) != 'p' => {
                        (if *is_const { "const " } else { "" }, *element, "*")
                    }
                    _ => ("", of, ""),
                };
                let spelled = long.and_then(|long| spelling(pointee, long));
                let spelled = spelled.unwrap_or_else(|| {
                    let _ = write!(holes, "class A{index}, ");
                    format!("A{index}")
                });
                parameters.push(format!("{qualifier}{spelled}{star}"));
            }
            overload(rank, holes + "class = void", parameters.join(", "));
        }
    }

    fn kernel(&mut self, kernel: &Signature, function: &str) {
        let name = kernel.name;
        let count = kernel.parameters.len();
        let counted = format!("{NS}::kernel<{function}>::count == {count}");
        self.assert(
            &counted,
            &format!(
                "`{name}` has {count} parameters in Rust, but not in C++; make the two lists agree"
            ),
        );
        for (index, (parameter, of)) in kernel.parameters.iter().enumerate() {
            let what = format!("parameter `{parameter}` of `{name}`");
            let found = format!("{NS}::parameter<{index}, {function}>::type");
            let cpp = format!("{NS}::keep_if<{counted}, {found}>::type");
            match *of {
                _ if kernel.unchecked.contains(parameter) => {}
                Type::Pointer { is_const, element } => self.pointer(&cpp, is_const, element, &what),
                _ => self.same_type(&cpp, of, &what, false),
            }
        }
    }

    fn variable(&mut self, variable: &Variable, cpp: &str) {
        let what = format!("static `{}`", variable.name);
        let of = innermost(&variable.element);
        let bytes = variable.bytes();
        self.assert(
            &format!("sizeof({cpp}) == {bytes}"),
            &format!("{what} has {bytes} bytes in Rust, but not in C++"),
        );
        let element = match variable.len > 1 || matches!(variable.element, Type::Array { .. }) {
            true => format!("{NS}::elements<{cpp}, '{}'>::type", class(of)),
            false => format!("{NS}::innermost<{cpp}>::type"),
        };
        self.same_type(&element, of, &what, true);
        self.same_numbers(cpp, of, &what);
    }

    /// Compares the numbers of a Rust array with those in a C++ struct, such as `float4`, that it
    /// stands for. Bytes may stand for any struct.
    fn same_numbers(&mut self, cpp: &str, of: &Type, what: &str) {
        if let Type::Scalar { class, size, .. } = *of
            && (class, size) != ('u', 1)
        {
            self.assert(
                &format!("!{NS}::has_other_numbers<{cpp}, '{class}', {size}>::value"),
                &format!(
                    "{what} is `{of}` in Rust, but C++ has a struct or a vector of other numbers; \
                     make the two agree, or mark the parameter `#[unchecked]`"
                ),
            );
        }
    }

    fn pointer(&mut self, cpp: &str, is_const: bool, element: &Type, what: &str) {
        let (kind, advice) = match (is_const, element) {
            // Hardly any code declares the table itself `const`.
            (_, Type::Pointer { .. }) => ("!= 'n'", "a table in Rust, so C++ must take a pointer"),
            (true, _) => (
                "== 'c'",
                "read-only in Rust, so C++ must take a pointer to const; add `const` there, or \
                 `mut` in Rust, or promise with `#[unchecked]` that it is only read",
            ),
            (false, _) => (
                "== 'm'",
                "writable in Rust, so C++ must take a pointer to non-const; drop `const` there, \
                 or `mut` in Rust",
            ),
        };
        let pointer = format!("{NS}::pointer<typename {cpp}>");
        self.assert(
            &format!("{pointer}::kind {kind} || {pointer}::kind == '?'"),
            &format!("{what} is {advice}"),
        );
        let what = format!("an element of {what}");
        self.same_type(&format!("{pointer}::element"), element, &what, true);
    }

    /// `cpp` is a type name that needs `typename` in front where it depends on a template.
    fn same_type(&mut self, cpp: &str, of: &Type, what: &str, in_memory: bool) {
        let kind = class(of);
        let size = of.size();
        self.assert(
            &format!("{NS}::matches<typename {cpp}>('{kind}', {size}, {in_memory})"),
            &format!(
                "{what} is `{of}` ({size} bytes) in Rust, but another type in C++; make the two \
                 agree, or mark the parameter `#[unchecked]`"
            ),
        );
        match *of {
            Type::Scalar { .. } => {}
            Type::Pointer { is_const, element } => self.pointer(cpp, is_const, element, what),
            Type::Array { .. } => {
                let of = innermost(of);
                let what = format!("an element of {what}");
                let bare = format!("typename {NS}::bare<typename {cpp}>::type");
                let element = format!("{NS}::array_elements<{bare}, '{}'>::type", class(of));
                self.same_type(&element, of, &what, true);
                self.same_numbers(&bare, of, &what);
            }
            Type::Struct { name, fields, .. } => self.same_fields(cpp, name, size, fields),
        }
    }

    /// The checks are in a template, so that `void*` and types that have already failed are passed
    /// over.
    fn same_fields(&mut self, cpp: &str, name: &str, size: usize, fields: &[Field]) {
        self.structs += 1;
        let check = format!("__graph_fields_{}", self.structs);
        let own = format!("__graph_struct_{}", self.structs);
        self.line(&format!(
            "template <class {own}, char = {NS}::about<{own}>::kind> struct {check} {{}}; \
             template <class {own}> struct {check}<{own}, 's'> {{"
        ));
        if fields.iter().map(|(.., of)| of.size()).sum::<usize>() < size {
            self.no_more_fields(&own, name, fields.len());
        }
        for (field, offset, of) in fields {
            let what = format!("field `{field}` of `{name}`");
            self.assert(
                &format!("__INTADDR__(&(({own}*)0)->{field}) == {offset}"),
                &format!(
                    "{what} is at byte {offset} in Rust, but not in C++; give both the same fields \
                     in the same order"
                ),
            );
            let found = format!("{NS}::bare<decltype({own}::{field})>::type");
            self.same_type(&found, of, &what, true);
        }
        self.line(&format!(
            "}}; static_assert(sizeof({check}<typename {NS}::bare<typename {cpp}>::type>) > 0, \
             \"\");"
        ));
    }

    /// Checks that C++ has no field in the padding of a Rust struct with `count` fields.
    ///
    /// Braces count the fields of an ordinary struct. For one with a constructor or a base, a
    /// structured binding does, which is an error of the compiler's own and needs C++17.
    fn no_more_fields(&mut self, cpp: &str, name: &str, count: usize) {
        for (test, count) in [("__all", count), ("__more", count + 1)] {
            let values = "{}, ".repeat(count);
            self.line(&format!(
                "template <class __T, class = decltype(__T{{{values}}})> static char {test}(int); \
                 template <class> static short {test}(...);"
            ));
        }
        self.line(&format!(
            "enum : bool {{ __counted = __is_aggregate({cpp}) && __is_standard_layout({cpp}) && \
             sizeof(__all<{cpp}>(0)) == 1 }};"
        ));
        let advice = "give both the same fields, or mark the parameter `#[unchecked]`";
        self.assert(
            &format!("!__counted || sizeof(__more<{cpp}>(0)) == 2"),
            &format!("`{name}` has more fields in C++, or a base; {advice}"),
        );
        let names: Vec<_> = (0..count).map(|index| format!("__{index}")).collect();
        self.line("#if __cplusplus >= 201703L");
        self.line(&format!(
            "template <class __T> __device__ static auto __bind(__T& __value) {{ \
             if constexpr (!__counted) {{ [[maybe_unused]] auto& [{}] = __value; }} return 0; }} \
             static_assert(sizeof(__bind(*({cpp}*)8)) > 0, \"\");",
            names.join(", ")
        ));
        self.line("#else");
        self.assert(
            "__counted",
            &format!("`{name}` may have more fields in C++, which only C++17 can tell; {advice}"),
        );
        self.line("#endif");
    }
}
