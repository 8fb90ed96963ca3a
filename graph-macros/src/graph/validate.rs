//! Finds the mistakes that take more than one statement to see.

use super::forms::{self, WaitArguments};
use super::model::{Awaited, Body, Header, Hole, Parsed, Step};
use super::parse::event_name;
use crate::support::{Errors, mentions, name_of};
use proc_macro2::Ident;
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{Attribute, BinOp, Block, Expr, Lifetime, Macro, Pat, Stmt};

pub fn check(header: &Header, block: &Block, parsed: &mut Parsed, errors: &mut Errors) {
    for (index, stream) in header.streams.iter().enumerate() {
        let name = &stream.name;
        if header.streams[..index]
            .iter()
            .any(|earlier| earlier.name == *name)
        {
            errors.at(
                name,
                format_args!("stream `{name}` is declared twice; remove or rename one"),
            );
        } else if name == "auto" {
            errors.at(name, "the name `auto` is reserved; choose another");
        } else if !parsed.named_streams.contains(&index) {
            errors.at(
                name,
                format_args!(
                    "stream `{name}` is never used; put `#[stream({name})]` on an operation, \
                     or remove it"
                ),
            );
        }
    }
    let mut events = EventOrder {
        bound: mentions(&header.signature),
        unbound_waits: Vec::new(),
        early: BTreeSet::new(),
        errors,
    };
    events.visit_block(block);
    let early = events.early;
    drop_waits(&mut parsed.body, &early);
    DeviceBodies {
        errors,
        inside: None,
    }
    .visit_block(block);
}

/// Finds a `wait!` for a name that only a later `let .. = record!(..)` binds.
struct EventOrder<'a> {
    bound: BTreeSet<String>,
    unbound_waits: Vec<Ident>,
    early: BTreeSet<String>,
    errors: &'a mut Errors,
}

impl Visit<'_> for EventOrder<'_> {
    fn visit_stmt(&mut self, statement: &Stmt) {
        if let Some(name) = event_name(statement) {
            for wait in self.unbound_waits.extract_if(.., |wait| *wait == name) {
                self.errors.at(
                    &wait,
                    format_args!(
                        "`{name}` is awaited before it is recorded, which in CUDA would wait \
                         for nothing; move this `wait!` below the `record!`"
                    ),
                );
                self.errors
                    .at(&name, format_args!("`{name}` is recorded here"));
                self.early.insert(name_of(&name));
            }
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_pat(&mut self, pattern: &Pat) {
        self.bound.extend(mentions(pattern));
    }

    fn visit_macro(&mut self, call: &Macro) {
        match call
            .parse_body::<WaitArguments>()
            .ok()
            .filter(|_| forms::is_macro(call, "wait"))
        {
            Some(WaitArguments(_, Expr::Path(path))) => {
                self.unbound_waits.extend(
                    path.path
                        .get_ident()
                        .filter(|name| !self.bound.contains(&name_of(name)))
                        .cloned(),
                );
            }
            _ => self.bound.extend(mentions(&call.tokens)),
        }
    }
}

/// Makes the reported waits harmless, so that rustc does not report their unknown names again.
fn drop_waits(body: &mut Body, names: &BTreeSet<String>) {
    for statement in &mut body.0 {
        match &mut statement.step {
            Step::Wait {
                event: event @ Awaited::Variable(_),
                ..
            } => {
                if matches!(event, Awaited::Variable(name) if names.contains(&name_of(name))) {
                    *event = Awaited::Reported;
                }
            }
            Step::Conditional(conditional) => conditional
                .arms
                .iter_mut()
                .for_each(|arm| drop_waits(arm, names)),
            step => {
                for (_, hole) in step.code_mut().into_iter().flat_map(|code| &mut code.holes) {
                    if let Hole::Block { body, .. } = hole {
                        drop_waits(body, names);
                    }
                }
            }
        }
    }
}

/// Checks that the arms of conditionals hold no host side effects.
struct DeviceBodies<'a> {
    errors: &'a mut Errors,
    /// Inside an arm: the labels of the host loops around this point, within that arm.
    inside: Option<Vec<Option<Lifetime>>>,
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

    fn check_jump(&mut self, jump: &Expr, keyword: &str, label: &Option<Lifetime>) {
        let stays = |loops: &Vec<_>| {
            if label.is_some() {
                loops.contains(label)
            } else {
                !loops.is_empty()
            }
        };
        if !self.inside.as_ref().is_some_and(stays) {
            self.forbid(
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

fn is_assignment(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !matches!(&*text, "==" | "!=" | "<=" | ">=")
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
            Expr::Binary(binary) if is_assignment(&binary.op) => {
                self.forbid(expr, "an assignment", ON_DEVICE)
            }
            Expr::Return(_) => self.forbid(expr, "`return`", "nest an `if on_device!`"),
            Expr::Try(attempt) => self.forbid(attempt.question_token, "`?`", MOVE),
            Expr::Break(jump) => self.check_jump(expr, "`break`", &jump.label),
            Expr::Continue(jump) => self.check_jump(expr, "`continue`", &jump.label),
            Expr::Call(call)
                if self.inside.is_some()
                    && matches!(&*call.func, Expr::Path(function) if function.path.is_ident("callback")) =>
            {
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
            let name = call
                .path
                .segments
                .last()
                .map(|last| name_of(&last.ident))
                .unwrap_or_default();
            name.contains("assert") || ["wait", "record", "panic", "unreachable"].contains(&&*name)
        };
        match statement {
            Stmt::Item(_) => return,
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
