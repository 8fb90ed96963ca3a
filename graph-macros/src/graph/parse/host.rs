//! Host statements, and the checks that none of them drops an operation.
//!
//! A statement's value is checked by its type. A macro statement has no value to check, since it
//! may declare variables or expand to several statements. There, rustc's `unused_must_use` is made
//! an error, and the types of a copy that never runs are checked where a copy can do no harm.

use super::{Parser, Placement, event_name, holes};
use crate::graph::model::{HostKind, HostStatement, ValueCheck};
use crate::graph::{forms, operation};
use crate::support::{generated_at, mentions, name_of};
use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprBreak, ExprMacro, Item, Macro, Stmt, StmtMacro, Token};

/// Well-known macros that are one expression, whose value is checked like any other.
const EXPRESSION_MACROS: [&str; 4] = ["dbg", "vec", "write", "writeln"];

/// Well-known macros that have no value and declare nothing, beside the assertions.
const INERT_MACROS: [&str; 14] = [
    "debug",
    "eprint",
    "eprintln",
    "error",
    "info",
    "panic",
    "print",
    "println",
    "record",
    "todo",
    "trace",
    "unimplemented",
    "unreachable",
    "warn",
];

impl Parser<'_> {
    /// With `is_value`, the statement is its block's value and is not dropped here.
    pub(super) fn host_statement(
        &mut self,
        statement: Stmt,
        placement: &Placement,
        is_value: bool,
        relaunch: Option<Span>,
    ) -> HostStatement {
        let macros_before = self.macro_statements;
        let statement = as_expression(statement);
        let ignores_value = match &statement {
            // These have no value, and take no attribute.
            Stmt::Expr(Expr::Assign(_) | Expr::Binary(_) | Expr::Return(_), _) => false,
            // A stray `;`.
            Stmt::Expr(Expr::Verbatim(_), _) => false,
            Stmt::Expr(_, semicolon) => semicolon.is_some(),
            Stmt::Item(item) => matches!(item, Item::Fn(_) | Item::Impl(_) | Item::Mod(_)),
            Stmt::Local(_) | Stmt::Macro(_) => false,
        };
        let kind = match relaunch {
            Some(span) => HostKind::Relaunch {
                site: self.site("#[relaunch]", None, span),
            },
            None => self.host_kind(&statement, is_value),
        };
        let (statement, semicolon) = match statement {
            Stmt::Expr(expr, semicolon) => (Stmt::Expr(expr, None), semicolon),
            other => (other, None),
        };
        let code = match statement {
            Stmt::Expr(expr, _) if holes::is_control_flow(&expr) => {
                self.control_flow(expr, placement, is_value, relaunch.is_some())
            }
            other => self.host_code(other, placement),
        };
        HostStatement {
            code,
            semicolon,
            kind,
            may_ignore_result: ignores_value && self.macro_statements == macros_before,
        }
    }

    fn host_kind(&mut self, statement: &Stmt, is_value: bool) -> HostKind {
        let checked = |check| HostKind::Checked {
            check,
            span: statement.span(),
        };
        let is_certain = |attributes: &[Attribute]| !attributes.iter().any(forms::is_configuration);
        match statement {
            Stmt::Expr(Expr::Block(block), _)
                if block.label.is_none() && is_certain(&block.attrs) =>
            {
                HostKind::Block { is_unsafe: false }
            }
            Stmt::Expr(Expr::Unsafe(block), _) if is_certain(&block.attrs) => {
                HostKind::Block { is_unsafe: true }
            }
            // A second variable of one spelling may be a different one, so the runtime decides.
            Stmt::Local(_) => event_name(statement)
                .filter(|name| !self.variables.may_have(&name_of(name)))
                .map_or(HostKind::Other, HostKind::Event),
            Stmt::Macro(call) if is_unknown(&call.mac) => {
                self.macro_statements += 1;
                let copy = self.harmless_copy(call).filter(|_| !is_value);
                for name in mentions(&call.mac.tokens) {
                    self.variables.bind_possibly(name);
                }
                HostKind::Macro {
                    copy,
                    span: call.mac.span(),
                }
            }
            Stmt::Expr(..) if is_value => HostKind::Other,
            // It is one expression here, but that can be a block with statements in it.
            Stmt::Expr(Expr::Macro(call), _) if is_unknown(&call.mac) => {
                self.macro_statements += 1;
                checked(ValueCheck::Value)
            }
            Stmt::Expr(expr, _) if returns_displaced_value(expr) => checked(ValueCheck::Store),
            Stmt::Expr(expr, _) if operation::is_operation(expr) => checked(ValueCheck::Call),
            Stmt::Expr(expr, _) if may_hold_operation(expr) => checked(ValueCheck::Value),
            _ => HostKind::Other,
        }
    }

    /// The macro call as a block, unless it may declare something: a second `impl` would conflict
    /// with the first, and the type of a variable that nothing uses may be unknown. A call that
    /// takes expressions of existing variables is taken to declare nothing.
    fn harmless_copy(&self, call: &StmtMacro) -> Option<TokenStream> {
        let Macro { path, tokens, .. } = &call.mac;
        let arguments = Punctuated::<Expr, Token![,]>::parse_terminated;
        let arguments = call.mac.parse_body_with(arguments).ok()?;
        let may_declare = |argument: &Expr| match forms::ungrouped(argument) {
            Expr::Path(name) => {
                (name.path.get_ident()).is_none_or(|name| !self.variables.has(&name_of(name)))
            }
            other => matches!(other, Expr::Assign(_)),
        };
        let names = mentions(tokens);
        let is_harmless = call.attrs.is_empty()
            && !names.contains("record")
            && !names.contains("scratch")
            && names.iter().any(|name| self.variables.has(name))
            && !arguments.iter().any(may_declare);
        is_harmless.then(|| quote_spanned!(generated_at(path.span())=> { #path! { #tokens } }))
    }
}

/// Turns a macro statement that is known to be one expression into that.
fn as_expression(statement: Stmt) -> Stmt {
    match statement {
        Stmt::Macro(call)
            if call.attrs.is_empty()
                && call.semi_token.is_some()
                && is_one_of(&call.mac, &EXPRESSION_MACROS) =>
        {
            let expr = ExprMacro {
                attrs: call.attrs,
                mac: call.mac,
            };
            Stmt::Expr(Expr::Macro(expr), call.semi_token)
        }
        other => other,
    }
}

fn macro_name(call: &Macro) -> String {
    let last = call.path.segments.last();
    last.map(|last| name_of(&last.ident)).unwrap_or_default()
}

fn is_one_of(call: &Macro, names: &[&str]) -> bool {
    names.contains(&&*macro_name(call))
}

fn is_unknown(call: &Macro) -> bool {
    let is_assertion = macro_name(call)
        .trim_start_matches("debug_")
        .starts_with("assert");
    !is_assertion && !is_one_of(call, &INERT_MACROS) && !is_one_of(call, &EXPRESSION_MACROS)
}

/// `slot.replace(operation);` stores an operation, and nobody means to run the one it returns.
fn returns_displaced_value(expr: &Expr) -> bool {
    matches!(expr, Expr::MethodCall(call) if call.method == "insert" || call.method == "replace")
}

fn may_hold_operation(expr: &Expr) -> bool {
    match expr {
        // The tails of their blocks are statements, which have checks of their own.
        Expr::If(_) | Expr::Match(_) | Expr::ForLoop(_) | Expr::While(_) => false,
        Expr::Loop(_) | Expr::Block(_) | Expr::Unsafe(_) => {
            let mut breaks = BreaksWithValue(false);
            breaks.visit_expr(expr);
            breaks.0
        }
        Expr::Assign(_) | Expr::Binary(_) | Expr::Lit(_) | Expr::Verbatim(_) => false,
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => false,
        Expr::Macro(call) => is_one_of(&call.mac, &EXPRESSION_MACROS),
        Expr::Tuple(tuple) => !tuple.elems.is_empty(),
        _ => true,
    }
}

struct BreaksWithValue(bool);

impl Visit<'_> for BreaksWithValue {
    fn visit_expr_break(&mut self, jump: &ExprBreak) {
        self.0 |= jump.expr.is_some();
        visit::visit_expr_break(self, jump);
    }
}
