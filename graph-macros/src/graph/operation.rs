//! Reads the expression of an operation: its name, and what it touches.

use super::forms::ungrouped;
use super::model::{Access, Accesses};
use crate::support::{mentions, name_of};
use quote::ToTokens;
use syn::{Expr, ExprMethodCall, Member, Stmt};

const GEOMETRY: [&str; 6] = [
    "grid",
    "block",
    "config",
    "shared",
    "cluster",
    "cooperative",
];

pub fn is_geometry(call: &ExprMethodCall) -> bool {
    GEOMETRY.iter().any(|method| call.method == method)
}

/// The methods that complete a library call.
pub fn is_library_setting(call: &ExprMethodCall) -> bool {
    call.method == "twin" || call.method == "named"
}

/// Whether a statement on a stream is an operation, rather than host code.
pub fn is_operation(expr: &Expr) -> bool {
    match ungrouped(expr) {
        Expr::Try(expr) => is_operation(&expr.expr),
        Expr::MethodCall(call) => !is_discard(call),
        expr => matches!(expr, Expr::Call(_) | Expr::Path(_)),
    }
}

pub fn is_discard(call: &ExprMethodCall) -> bool {
    call.method == "discard" && call.args.is_empty()
}

/// Whether this is `name(..).grid(..).block(..)`, in either order, which nothing but a kernel call is.
pub fn is_kernel_call(mut expr: &Expr) -> bool {
    let mut methods = Vec::new();
    while let Expr::MethodCall(call) = ungrouped(expr)
        && is_geometry(call)
    {
        methods.push(name_of(&call.method));
        expr = &call.receiver;
    }
    let has = |name: &str| methods.iter().any(|method| method == name);
    matches!(ungrouped(expr), Expr::Call(_)) && has("grid") && has("block")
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
        Expr::Macro(call) => super::forms::macro_name(&call.mac) + "!",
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
