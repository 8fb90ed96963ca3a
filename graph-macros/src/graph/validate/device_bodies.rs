//! Checks that the arms of conditionals hold no host side effects.

use crate::graph::forms;
use crate::support::Errors;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Lifetime, Local, Macro, Stmt};

/// Returns whether control stays inside each arm, as it must in the closure that an arm becomes.
pub fn check(block: &Block, errors: &mut Errors) -> bool {
    let mut bodies = DeviceBodies {
        errors,
        inside: None,
        leaves_arm: false,
    };
    bodies.visit_block(block);
    !bodies.leaves_arm
}

struct DeviceBodies<'a> {
    errors: &'a mut Errors,
    /// Inside an arm: the labels of the host loops around this point, within that arm.
    inside: Option<Vec<Option<Lifetime>>>,
    leaves_arm: bool,
}

impl DeviceBodies<'_> {
    fn forbid(&mut self, tokens: impl ToTokens, what: &str, instead: &str) {
        if self.inside.is_some() {
            let why = "its host code runs once, however often the GPU runs the body";
            self.errors.at(
                tokens,
                format_args!("{what} cannot be under `on_device!`, because {why}; {instead}"),
            );
        }
    }

    fn forbid_exit(&mut self, tokens: impl ToTokens, what: &str, instead: &str) {
        self.leaves_arm |= self.inside.is_some();
        self.forbid(tokens, what, instead);
    }

    fn check_jump(&mut self, jump: &Expr, keyword: &str, label: &Option<Lifetime>) {
        let stays = |loops: &Vec<_>| {
            if label.is_some() {
                loops.contains(label)
            } else {
                !loops.is_empty()
            }
        };
        if !self.inside.as_ref().is_some_and(stays) {
            self.forbid_exit(
                jump,
                keyword,
                "have a kernel clear the flag, or nest an `if on_device!`",
            );
        }
    }

    fn within_loop(&mut self, expr: &Expr, label: &Option<syn::Label>) {
        self.inside
            .iter_mut()
            .for_each(|loops| loops.push(label.as_ref().map(|label| label.name.clone())));
        visit::visit_expr(self, expr);
        self.inside.iter_mut().for_each(|loops| drop(loops.pop()));
    }
}

fn is_callback(function: &Expr) -> bool {
    matches!(function, Expr::Path(function) if function.path.is_ident("callback"))
}

fn makes_temporaries(expr: &Expr) -> bool {
    match expr {
        Expr::Tuple(tuple) => tuple.elems.iter().all(makes_temporaries),
        Expr::Array(array) => array.elems.iter().all(makes_temporaries),
        _ => forms::as_macro(expr, "scratch").is_some(),
    }
}

impl Visit<'_> for DeviceBodies<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        const ON_DEVICE: &str = "keep that value in a buffer, and change it in a kernel";
        const MOVE: &str = "move it before or after the statement";
        if forms::device_condition(expr).is_some() {
            let outer = self.inside.replace(Vec::new());
            // The statement's own attributes are outside its arms.
            match expr {
                Expr::While(expr) => self.visit_block(&expr.body),
                Expr::Match(expr) => expr.arms.iter().for_each(|arm| self.visit_arm(arm)),
                Expr::If(expr) => {
                    self.visit_block(&expr.then_branch);
                    expr.else_branch
                        .iter()
                        .for_each(|(_, otherwise)| self.visit_expr(otherwise));
                }
                _ => {}
            }
            self.inside = outer;
            return;
        }
        match expr {
            Expr::Assign(_) => self.forbid(expr, "an assignment", ON_DEVICE),
            Expr::Binary(binary) if forms::is_assignment(&binary.op) => {
                self.forbid(expr, "an assignment", ON_DEVICE)
            }
            Expr::Return(_) => self.forbid_exit(expr, "`return`", "nest an `if on_device!`"),
            Expr::Try(attempt) => self.forbid_exit(attempt.question_token, "`?`", MOVE),
            Expr::Break(jump) => self.check_jump(expr, "`break`", &jump.label),
            Expr::Continue(jump) => self.check_jump(expr, "`continue`", &jump.label),
            Expr::Call(call) if self.inside.is_some() && is_callback(&call.func) => {
                self.errors.at(
                    &call.func,
                    format_args!("CUDA does not allow a host callback under `on_device!`; {MOVE}"),
                );
            }
            Expr::ForLoop(inner) => return self.within_loop(expr, &inner.label),
            Expr::While(inner) => return self.within_loop(expr, &inner.label),
            Expr::Loop(inner) => return self.within_loop(expr, &inner.label),
            Expr::Block(inner) if inner.label.is_some() => {
                return self.within_loop(expr, &inner.label);
            }
            Expr::Closure(_) => {
                let outer = self.inside.take();
                visit::visit_expr(self, expr);
                self.inside = outer;
                return;
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        let is_harmless = |call: &Macro| {
            let name = forms::macro_name(call);
            name.contains("assert") || ["wait", "record", "panic", "unreachable"].contains(&&*name)
        };
        match statement {
            Stmt::Item(_) => return,
            // A temporary is `mut` for the sake of the operations that write it.
            Stmt::Local(Local {
                init: Some(init), ..
            }) if makes_temporaries(&init.expr) => return self.visit_expr(&init.expr),
            Stmt::Macro(call) if !is_harmless(&call.mac) => self.forbid(
                &call.mac.path,
                "this macro",
                "move it before or after the statement",
            ),
            _ => {}
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        if pattern.mutability.is_some() && pattern.by_ref.is_none() {
            self.forbid(pattern, "a mutable variable", "bind it without `mut`");
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if attribute.path().is_ident("host") {
            self.forbid(
                attribute,
                "`#[host]`",
                "move it before or after the statement",
            );
        } else if attribute.path().is_ident("relaunch") {
            self.forbid(
                attribute,
                "`#[relaunch]`",
                "use a plain loop, which is unrolled into the body",
            );
        }
    }
}
