//! Reads the expression of an operation: its name, its `&mut` arguments, and what it touches.

use super::forms::ungrouped;
use super::model::{Access, Accesses, Reference, References};
use super::parse::Variables;
use crate::support::{generated_at, mentions, name_of};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::{Expr, ExprMethodCall, ExprReference, Member, Stmt};

const GEOMETRY: [&str; 6] = [
    "grid",
    "block",
    "config",
    "shared",
    "cluster",
    "cooperative",
];

fn is_geometry(call: &ExprMethodCall) -> bool {
    GEOMETRY.iter().any(|method| call.method == method)
}

/// The methods that complete a library call.
fn is_library_setting(call: &ExprMethodCall) -> bool {
    call.method == "twin" || call.method == "named"
}

/// Whether a statement on a stream is an operation, rather than host code.
pub fn is_operation(expr: &Expr) -> bool {
    match ungrouped(expr) {
        Expr::Try(expr) => is_operation(&expr.expr),
        expr => matches!(expr, Expr::Call(_) | Expr::MethodCall(_) | Expr::Path(_)),
    }
}

/// The function or method that makes the operation.
pub fn name(expr: &Expr) -> String {
    match ungrouped(expr) {
        Expr::MethodCall(call) if is_geometry(call) || is_library_setting(call) => {
            name(&call.receiver)
        }
        Expr::MethodCall(call) => name_of(&call.method),
        Expr::Call(call) => name(&call.func),
        Expr::Try(expr) => name(&expr.expr),
        Expr::Path(path) => path
            .path
            .segments
            .last()
            .map_or_else(String::new, |last| name_of(&last.ident)),
        Expr::Unsafe(expr) => match &expr.block.stmts[..] {
            [Stmt::Expr(inner, None)] => name(inner),
            _ => "operation".to_owned(),
        },
        _ => "operation".to_owned(),
    }
}

/// Rewrites `&mut x` to a reborrow, so that it also works where `x` is a `&mut` already. Returns
/// whether a rewrite calls the runtime's `Reborrow`.
pub fn reborrow(operation: &mut Expr, references: &References, variables: &Variables) -> bool {
    let mut reborrower = Reborrower {
        references,
        variables,
        uses_probe: false,
    };
    reborrower.rewrite(operation, Nesting::Operation);
    reborrower.uses_probe
}

#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    /// The call that makes the operation.
    Operation,
    /// One of its arguments, or a part of a tuple or `Some` that is one.
    Argument,
    /// Inside any other call, which may be host code that wants a reference to the variable itself.
    /// Only what plain Rust would refuse is rewritten there: `&mut x` where `x` is not `mut`.
    Inner,
}

struct Reborrower<'a> {
    references: &'a References,
    variables: &'a Variables,
    uses_probe: bool,
}

impl Reborrower<'_> {
    fn rewrite(&mut self, expr: &mut Expr, nesting: Nesting) {
        let of_arguments = match nesting {
            Nesting::Operation => Nesting::Argument,
            Nesting::Argument | Nesting::Inner => Nesting::Inner,
        };
        match expr {
            Expr::Call(call) => {
                let is_some = matches!(&*call.func, Expr::Path(name) if name.path.is_ident("Some"));
                self.rewrite_all(&mut call.args, if is_some { nesting } else { of_arguments });
            }
            Expr::MethodCall(call) if is_geometry(call) || is_library_setting(call) => {
                self.rewrite_all(&mut call.args, Nesting::Inner);
                self.rewrite(&mut call.receiver, nesting);
            }
            Expr::MethodCall(call) => {
                self.rewrite_all(&mut call.args, of_arguments);
                self.rewrite(&mut call.receiver, Nesting::Inner);
            }
            Expr::Tuple(tuple) => self.rewrite_all(&mut tuple.elems, nesting),
            Expr::Try(attempt) => self.rewrite(&mut attempt.expr, nesting),
            Expr::Paren(paren) => self.rewrite(&mut paren.expr, nesting),
            Expr::Group(group) => self.rewrite(&mut group.expr, nesting),
            Expr::Unsafe(block) => {
                if let [Stmt::Expr(inner, None)] = &mut block.block.stmts[..] {
                    self.rewrite(inner, nesting);
                }
            }
            Expr::Reference(reference) if reference.mutability.is_some() => {
                if let Some(reborrow) = self.reborrow(reference, nesting) {
                    *expr = Expr::Verbatim(reborrow);
                }
            }
            _ => {}
        }
    }

    fn rewrite_all<'e>(&mut self, all: impl IntoIterator<Item = &'e mut Expr>, nesting: Nesting) {
        all.into_iter().for_each(|expr| self.rewrite(expr, nesting));
    }

    fn reborrow(&mut self, reference: &ExprReference, nesting: Nesting) -> Option<TokenStream> {
        let Expr::Path(path) = ungrouped(&reference.expr) else {
            return None;
        };
        let name = path.path.get_ident()?;
        if nesting == Nesting::Inner && self.variables.is_mutable(&name_of(name)) {
            return None;
        }
        Some(match self.references.get(&name_of(name)) {
            // With the user's spans, rustc underlines the whole argument.
            Some(Reference::Mutable) => quote_spanned!(reference.and_token.span=> &mut *#name),
            // rustc would suggest a `mut` binding, which does not help.
            Some(Reference::Shared) => {
                let message = format!("`{name}` is read-only; declare the parameter `&mut`");
                syn::Error::new_spanned(reference, message).into_compile_error()
            }
            None => {
                self.uses_probe = true;
                quote_spanned!(generated_at(name.span())=> #name.reborrow_mut())
            }
        })
    }
}

/// What the operation touches, if the text proves it. It does for `copy`, `fill` and kernel calls
/// with a geometry; any other function may use only a part of what it is given.
pub fn accesses(expr: &Expr) -> Option<Accesses> {
    let (mut accesses, mut expr, mut is_kernel) = (Accesses::default(), ungrouped(expr), false);
    while let Expr::MethodCall(call) = expr {
        is_kernel = is_geometry(call).then_some(true)?;
        call.args
            .iter()
            .for_each(|argument| accesses.note_other(argument));
        expr = ungrouped(&call.receiver);
    }
    let Expr::Call(call) = expr else { return None };
    let Expr::Path(function) = ungrouped(&call.func) else {
        return None;
    };
    if !is_kernel && !function.path.is_ident("copy") && !function.path.is_ident("fill") {
        return None;
    }
    for argument in &call.args {
        match ungrouped(argument) {
            Expr::Reference(reference) if place(&reference.expr).is_some() => {
                accesses.direct.push(Access {
                    place: place(&reference.expr)?,
                    writes: reference.mutability.is_some(),
                    tokens: argument.to_token_stream(),
                })
            }
            other => accesses.note_other(other),
        }
    }
    Some(accesses)
}

impl Accesses {
    fn note_other(&mut self, argument: &Expr) {
        match ungrouped(argument) {
            Expr::MethodCall(call) if call.method == "len" && place(&call.receiver).is_some() => {}
            Expr::MethodCall(call) if call.method == "div_ceil" => {
                call.args
                    .iter()
                    .chain([&*call.receiver])
                    .for_each(|operand| self.note_other(operand));
            }
            Expr::Cast(cast) => self.note_other(&cast.expr),
            other => self.others.extend(mentions(other)),
        }
    }
}

fn place(expr: &Expr) -> Option<Vec<String>> {
    match ungrouped(expr) {
        Expr::Path(path) => Some(vec![name_of(path.path.get_ident()?)]),
        Expr::Field(field) => {
            let member = match &field.member {
                Member::Named(name) => name_of(name),
                Member::Unnamed(index) => index.index.to_string(),
            };
            Some([place(&field.base)?, vec![member]].concat())
        }
        _ => None,
    }
}
