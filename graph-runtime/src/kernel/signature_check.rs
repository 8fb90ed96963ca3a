//! Generates the `static_assert`s that compare C++ kernels with their Rust declarations.

use super::{Module, Passing, Signature};
use crate::memory::Type;
use std::fmt::Write;

/// C++ to append to the module's source. Each failure is reported at the Rust declaration's line.
pub(super) fn assertions(module: &Module) -> String {
    let mut checks = Checks {
        code: String::new(),
        location: String::new(),
        structs: 0,
    };
    checks
        .code
        .push_str("\n\n#line 1 \"graph_runtime_check.hpp\"");
    checks.code.push_str(include_str!("signature_check.hpp"));
    module
        .kernels
        .iter()
        .for_each(|kernel| checks.kernel(kernel));
    for variable in module.variables {
        checks.locate(variable.location);
        let (cuda_name, what) = (variable.cuda_name, format!("static `{}`", variable.name));
        let bytes = variable.element.size() * variable.len;
        checks.assert(
            &format!("sizeof({cuda_name}) == {bytes}"),
            &format!("{what} has {bytes} bytes in Rust, but not in C++"),
        );
        let element = format!("{NS}::innermost<decltype({cuda_name})>::type");
        checks.same_type(&element, innermost(&variable.element), &what);
    }
    checks.code
}

/// NVRTC's log without its quotations of the generated assertions, which only hide the message.
pub(super) fn tidy(log: &str) -> String {
    let mut after_quotation = false;
    let is_kept = |line: &&str| {
        let was_after = std::mem::replace(&mut after_quotation, line.ends_with(MARK));
        !(after_quotation || was_after || line.contains("\"graph_runtime_fields_"))
    };
    log.lines().filter(is_kept).collect::<Vec<_>>().join("\n")
}

const MARK: &str = "// generated";
const NS: &str = "::graph_runtime_check";

fn innermost(of: &Type) -> &Type {
    if let Type::Array { element, .. } = of {
        innermost(element)
    } else {
        of
    }
}

/// A C++ string literal that holds exactly `text`.
pub(super) fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

struct Checks {
    code: String,
    location: String,
    structs: usize,
}

impl Checks {
    fn locate(&mut self, (file, line): (&str, u32)) {
        self.location = format!("#line {} {}", line.max(1), literal(file));
    }

    fn line(&mut self, code: &str) {
        let _ = writeln!(self.code, "{}\n{code}", self.location);
    }

    fn assert(&mut self, condition: &str, message: &str) {
        // NVRTC prints a backtick as a question mark.
        let message = literal(&message.replace('`', "'"));
        self.line(&format!("static_assert({condition}, {message}); {MARK}"));
    }

    fn kernel(&mut self, kernel: &Signature) {
        self.locate(kernel.location);
        let (name, count) = (kernel.name, kernel.parameters.len());
        let function = format!("decltype(&{})", kernel.cuda_name);
        let counted = format!("{NS}::kernel<{function}>::count == {count}");
        self.assert(
            &counted,
            &format!(
                "`{name}` has {count} parameters in Rust, but not in C++; make the two lists \
                 agree"
            ),
        );
        for (index, (parameter, passing, of)) in kernel.parameters.iter().enumerate() {
            let what = format!("parameter `{parameter}` of `{name}`");
            let found = format!("{NS}::parameter<{index}, {function}>::type");
            let cpp = format!("{NS}::keep_if<{counted}, {found}>::type");
            let (kind, advice) = match passing {
                Passing::Value => {
                    self.same_type(&cpp, of, &what);
                    continue;
                }
                Passing::ConstPointer => (
                    'c',
                    "read-only in Rust, so C++ must take a pointer to const; add `const` \
                     there, or `mut` in Rust",
                ),
                Passing::MutPointer => (
                    'm',
                    "writable in Rust, so C++ must take a pointer to non-const; drop \
                     `const` there, or `mut` in Rust",
                ),
            };
            let pointer = format!("{NS}::pointer<{cpp}>");
            self.assert(
                &format!("{pointer}::kind == '{kind}' || {pointer}::kind == '?'"),
                &format!("{what} is {advice}"),
            );
            self.same_type(
                &format!("{pointer}::element"),
                of,
                &format!("an element of {what}"),
            );
        }
    }

    /// `cpp` is a type name that needs `typename` in front where it depends on a template.
    fn same_type(&mut self, cpp: &str, of: &Type, what: &str) {
        let class = if let Type::Scalar { class, .. } = of {
            *class
        } else {
            's'
        };
        let size = of.size();
        let matches = format!("{NS}::matches<typename {cpp}>('{class}', {size})");
        self.assert(
            &matches,
            &format!(
                "{what} is `{of}` ({size} bytes) in Rust, but another type in C++; make the \
                 two agree"
            ),
        );
        match of {
            Type::Scalar { .. } => {}
            Type::Array { .. } => {
                let element = format!("{NS}::elements<typename {cpp}>::type");
                self.same_type(&element, innermost(of), &format!("an element of {what}"));
            }
            Type::Struct { name, fields, .. } => {
                // A template, so that `void*` and types that have failed above are passed over.
                self.structs += 1;
                let check = format!("graph_runtime_fields_{}", self.structs);
                self.line(&format!(
                    "template <class S{0}, char Kind{0} = {NS}::about<S{0}>::kind> \
                     struct {check} {{}};",
                    self.structs
                ));
                let own = format!("S{}", self.structs);
                self.line(&format!(
                    "template <class {own}> struct {check}<{own}, 's'> {{"
                ));
                for (field, offset, of) in *fields {
                    let what = format!("field `{field}` of `{name}`");
                    let found = format!("__INTADDR__(&(({own}*)0)->{field})");
                    self.assert(
                        &format!("{found} == {offset}"),
                        &format!(
                            "{what} is at byte {offset} in Rust, but not in C++; give both \
                             the same fields in the same order"
                        ),
                    );
                    self.same_type(
                        &format!("{NS}::bare<decltype({own}::{field})>::type"),
                        of,
                        &what,
                    );
                }
                self.line(&format!(
                    "}}; static_assert(sizeof({check}<typename {NS}::bare<typename \
                     {cpp}>::type>) > 0, \"\");"
                ));
            }
        }
    }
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
