//! Lets an operation's arguments say `&mut x` where `x` is a `&mut` already.

use super::forms::ungrouped;
use super::model::{Reference, References};
use super::operation::{is_geometry, is_library_setting};
use super::parse::Variables;
use crate::support::{generated_at, mentions, name_of};
use proc_macro2::TokenStream;
use quote::quote_spanned;
use std::collections::BTreeMap;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprReference, Ident, Item, PatIdent, Stmt, StmtMacro};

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
            Expr::Unsafe(block) if matches!(block.block.stmts[..], [Stmt::Expr(_, None)]) => {
                if let [Stmt::Expr(inner, None)] = &mut block.block.stmts[..] {
                    self.rewrite(inner, nesting);
                }
            }
            Expr::Reference(reference) if borrowed_variable(reference).is_some() => {
                if let Some(reborrow) = self.reborrow(reference, nesting) {
                    *expr = syn::parse2(reborrow.clone()).unwrap_or(Expr::Verbatim(reborrow));
                }
            }
            _ => {
                let (reborrower, bound) = (self, BTreeMap::new());
                Elsewhere { reborrower, bound }.visit_expr_mut(expr);
            }
        }
    }

    fn rewrite_all<'e>(&mut self, all: impl IntoIterator<Item = &'e mut Expr>, nesting: Nesting) {
        all.into_iter().for_each(|expr| self.rewrite(expr, nesting));
    }

    fn reborrow(&mut self, reference: &ExprReference, nesting: Nesting) -> Option<TokenStream> {
        let name = borrowed_variable(reference)?;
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

/// Rewrites inside any other expression, such as a struct, an array or a closure. It takes only
/// variables that are certainly not `mut`, so it changes nothing that plain Rust accepts.
struct Elsewhere<'a, 'b> {
    reborrower: &'a mut Reborrower<'b>,
    /// The names that the expression itself has bound so far, and whether any of those may be `mut`.
    bound: BTreeMap<String, bool>,
}

impl VisitMut for Elsewhere<'_, '_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Expr::Reference(reference) = expr
            && let Some(name) = borrowed_variable(reference).map(name_of)
            && (self.bound.get(&name)).map_or(self.reborrower.variables.has(&name), |it| !it)
        {
            return self.reborrower.rewrite(expr, Nesting::Inner);
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        let is_mutable = pattern.mutability.is_some() && pattern.by_ref.is_none();
        *self.bound.entry(name_of(&pattern.ident)).or_default() |= is_mutable;
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    fn visit_stmt_macro_mut(&mut self, statement: &mut StmtMacro) {
        let names = mentions(statement).into_iter();
        self.bound.extend(names.map(|name| (name, true)));
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// The `x` of `&mut x`.
fn borrowed_variable(reference: &ExprReference) -> Option<&Ident> {
    match ungrouped(&reference.expr) {
        Expr::Path(path) => reference.mutability.and(path.path.get_ident()),
        _ => None,
    }
}
