//! Cuts the blocks and `record!`s out of the user's code, leaving placeholders, and rewrites
//! `scratch!`.

use super::changes::Reach;
use super::closures::ClosureUse;
use super::{Parser, Placement};
use crate::graph::forms;
use crate::graph::model::{BlockRole, Hole, UserCode};
use crate::graph::operation::{is_geometry, is_library_setting};
use crate::support::generated_at;
use proc_macro2::{Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Expr, Macro, Pat, Stmt};

pub fn is_control_flow(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Block(_)
            | Expr::Unsafe(_)
            | Expr::If(_)
            | Expr::Match(_)
            | Expr::ForLoop(_)
            | Expr::While(_)
            | Expr::Loop(_)
    )
}

fn mentions_form(tokens: &impl ToTokens) -> bool {
    let tokens = Vec::from_iter(tokens.to_token_stream());
    tokens
        .iter()
        .enumerate()
        .any(|(at, token)| match (token, tokens.get(at + 1)) {
            (TokenTree::Ident(name), Some(TokenTree::Punct(bang))) => {
                bang.as_char() == '!' && (name == "record" || name == "scratch")
            }
            (TokenTree::Group(group), _) => mentions_form(&group.stream()),
            _ => false,
        })
}

/// The statements of a match arm or an `else`.
pub fn statements_of(expr: Expr) -> Vec<Stmt> {
    match expr {
        Expr::Block(block) if block.attrs.is_empty() && block.label.is_none() => block.block.stmts,
        other => vec![Stmt::Expr(other, None)],
    }
}

impl<'a> Parser<'a> {
    /// Code in which no stream carries over into blocks.
    pub(super) fn host_code(&mut self, mut statement: Stmt, placement: &Placement) -> UserCode {
        let mut cutter = self.cutter(placement);
        cutter.visit_stmt_mut(&mut statement);
        cutter.finish(statement)
    }

    /// As `host_code`. The outermost call makes an operation, whatever it is called.
    pub(super) fn operation_code(&mut self, mut expr: Expr, placement: &Placement) -> UserCode {
        let mut cutter = self.cutter(placement);
        cutter.operation(&mut expr);
        cutter.finish(expr)
    }

    /// Control flow as a statement, whose blocks stay on the placement's stream.
    pub(super) fn control_flow(
        &mut self,
        mut expr: Expr,
        placement: &Placement,
        yields: bool,
        is_relaunch: bool,
    ) -> UserCode {
        let role = match is_relaunch {
            true => BlockRole::RelaunchBody,
            false => BlockRole::LoopBody,
        };
        let mut cutter = self.cutter(placement);
        cutter.control_flow(&mut expr, placement, yields, role);
        cutter.finish(expr)
    }

    /// Checks an expression that has no streams in it, and so needs no holes. A call's value
    /// keeps its own type, also where a `&mut` is then taken as a `&`.
    pub(super) fn check_in_place(&mut self, expr: &mut Expr) {
        let mut cutter = self.cutter(&Placement {
            stream: None,
            in_closure: true,
        });
        (cutter.is_in_place, cutter.is_operand) = (true, true);
        cutter.visit_expr_mut(expr);
    }

    fn cutter(&mut self, placement: &Placement) -> HoleCutter<'_, 'a> {
        HoleCutter {
            parser: self,
            placement: placement.host(),
            holes: Vec::new(),
            receiver: Reach::Shared,
            closure_use: ClosureUse::Unknown,
            is_operand: false,
            is_in_place: false,
        }
    }
}

struct HoleCutter<'p, 'a> {
    parser: &'p mut Parser<'a>,
    /// For everything but the blocks of a control-flow statement.
    placement: Placement,
    holes: Vec<(Ident, Hole)>,
    /// That of the innermost method call's receiver, whose items a closure's parameters may be.
    receiver: Reach,
    /// That of the expression around this one.
    closure_use: ClosureUse,
    /// Whether the expression around this one is a `&` or another prefix.
    is_operand: bool,
    /// Whether blocks stay where they are.
    is_in_place: bool,
}

impl HoleCutter<'_, '_> {
    fn finish(self, code: impl ToTokens) -> UserCode {
        UserCode {
            tokens: code.into_token_stream(),
            holes: self.holes,
        }
    }

    fn hole(&mut self, hole: Hole) -> TokenStream {
        let placeholder = self.parser.fresh("__hole");
        self.holes.push((placeholder.clone(), hole));
        placeholder.into_token_stream()
    }

    fn block(&mut self, block: &mut Block, placement: &Placement, yields: bool, role: BlockRole) {
        if self.is_in_place {
            let scope = self.parser.variables.start_scope();
            for statement in &mut block.stmts {
                if !matches!(statement, Stmt::Expr(_, None)) {
                    self.parser.check_statement(statement);
                }
                self.visit_stmt_mut(statement);
            }
            return self.parser.variables.end_scope(scope);
        }
        let body = self
            .parser
            .block(std::mem::take(&mut block.stmts), placement, yields);
        block.stmts = vec![Stmt::Expr(
            Expr::Verbatim(self.hole(Hole::Block { body, role })),
            None,
        )];
    }

    /// A match arm or an `else`, which becomes a block.
    fn branch(&mut self, expr: &mut Expr, placement: &Placement, yields: bool) {
        if self.is_in_place {
            return self.visit_expr_mut(expr);
        }
        let statements = statements_of(std::mem::replace(expr, Expr::Verbatim(TokenStream::new())));
        let body = self.parser.block(statements, placement, yields);
        let placeholder = self.hole(Hole::Block {
            body,
            role: BlockRole::Plain,
        });
        let span = Span::mixed_site();
        *expr = syn::parse_quote_spanned!(span=> { #placeholder });
    }

    fn control_flow(
        &mut self,
        expr: &mut Expr,
        placement: &Placement,
        yields: bool,
        loop_role: BlockRole,
    ) {
        let scope = self.parser.variables.start_scope();
        match expr {
            Expr::Block(expr) => self.block(&mut expr.block, placement, yields, BlockRole::Plain),
            Expr::Unsafe(expr) => self.block(&mut expr.block, placement, yields, BlockRole::Plain),
            Expr::Loop(expr) => self.block(&mut expr.body, placement, false, loop_role),
            Expr::ForLoop(expr) => {
                let items = self.parser.variables.reach(&expr.expr);
                self.visit_expr_mut(&mut expr.expr);
                self.parser.variables.bind_pattern(&expr.pat, items);
                self.block(&mut expr.body, placement, false, loop_role);
            }
            Expr::While(expr) => {
                self.visit_expr_mut(&mut expr.cond);
                self.block(&mut expr.body, placement, false, loop_role);
            }
            Expr::If(expr) => {
                self.visit_expr_mut(&mut expr.cond);
                self.block(&mut expr.then_branch, placement, yields, BlockRole::Plain);
                self.parser.variables.end_scope(scope);
                match expr
                    .else_branch
                    .as_mut()
                    .map(|(_, otherwise)| &mut **otherwise)
                {
                    Some(otherwise) if forms::device_condition(otherwise).is_some() => {
                        self.branch(otherwise, placement, yields)
                    }
                    Some(otherwise) => self.control_flow(otherwise, placement, yields, loop_role),
                    None => {}
                }
            }
            Expr::Match(expr) => {
                let matched = self.parser.variables.reach(&expr.expr);
                self.visit_expr_mut(&mut expr.expr);
                for arm in &mut expr.arms {
                    let arm_scope = self.parser.variables.start_scope();
                    self.parser.variables.bind_pattern(&arm.pat, matched);
                    self.visit_pat_mut(&mut arm.pat);
                    // Annotations may stand before an arm's pattern as well as before its body.
                    let annotations: Vec<_> = arm
                        .attrs
                        .extract_if(.., |attribute| forms::is_annotation(attribute))
                        .collect();
                    if let Some(attributes) = forms::expression_attributes(&mut arm.body) {
                        attributes.extend(annotations);
                    }
                    self.branch(&mut arm.body, placement, yields);
                    self.parser.variables.end_scope(arm_scope);
                }
            }
            other => self.visit_expr_mut(other),
        }
        self.parser.variables.end_scope(scope);
    }

    fn operation(&mut self, expr: &mut Expr) {
        let outer = self.closure_use;
        self.closure_use = outer.within(expr);
        match expr {
            Expr::MethodCall(call)
                if (is_geometry(call) || is_library_setting(call))
                    && matches!(*call.receiver, Expr::Call(_) | Expr::MethodCall(_)) =>
            {
                self.operation(&mut call.receiver);
                call.args.iter_mut().for_each(|it| self.visit_expr_mut(it));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        self.closure_use = outer;
    }

    fn closure(&mut self, expr: &mut Expr, closure_use: ClosureUse) {
        let placement = self.placement.clone();
        let scope = self.parser.variables.start_scope();
        if let Expr::Closure(closure) = expr {
            for input in &closure.inputs {
                self.parser.variables.bind_pattern(input, self.receiver);
            }
        }
        let is_move = matches!(expr, Expr::Closure(closure) if closure.capture.is_some());
        let (outer, changes) = (self.parser.variables.copyable, self.parser.changes.len());
        self.parser.variables.copyable = closure_use.narrow(outer, scope, is_move);
        self.placement.in_closure = true;
        visit_mut::visit_expr_mut(self, expr);
        if closure_use == ClosureUse::Library {
            self.parser.changes.truncate(changes);
        }
        self.parser.variables.copyable = outer;
        self.parser.variables.end_scope(scope);
        self.placement = placement;
    }

    fn record(&mut self, form: impl ToTokens, arguments: TokenStream) -> TokenStream {
        if !self.parser.is_outside_closure(&self.placement, form) {
            return quote!(::core::unreachable!());
        }
        let (stream, pick) = self.parser.resolve(syn::parse2(arguments));
        self.hole(Hole::Record {
            pick,
            stream,
            after: Vec::new(),
        })
    }

    fn scratch(&mut self, arguments: TokenStream, span: Span) -> Option<TokenStream> {
        forms::scratch_call(arguments, span, |len| self.parser.check_in_place(len))
            .inspect(|_| self.parser.has_temporaries = true)
    }

    /// Finds `record!` and `scratch!` in the arguments of another macro, such as `vec!`.
    fn forms_in(&mut self, tokens: TokenStream) -> TokenStream {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut out, mut rest) = (TokenStream::new(), &tokens[..]);
        let mut follows_path = false;
        while let Some(first) = rest.first() {
            let used = match rest {
                [
                    TokenTree::Ident(name),
                    TokenTree::Punct(bang),
                    TokenTree::Group(arguments),
                    ..,
                ] if name == "record" && bang.as_char() == '!' && !follows_path => {
                    out.extend(self.record(name, arguments.stream()));
                    3
                }
                [
                    TokenTree::Ident(name),
                    TokenTree::Punct(bang),
                    TokenTree::Group(arguments),
                    ..,
                ] if name == "scratch" && bang.as_char() == '!' && !follows_path => {
                    let call = self.scratch(arguments.stream(), name.span());
                    out.extend(call.unwrap_or_else(|| quote!(#name #bang #arguments)));
                    3
                }
                [TokenTree::Group(group), ..] => {
                    let mut inner = Group::new(group.delimiter(), self.forms_in(group.stream()));
                    inner.set_span(group.span());
                    inner.to_tokens(&mut out);
                    1
                }
                _ => {
                    first.to_tokens(&mut out);
                    1
                }
            };
            // Only the first colon of `::` is joint, so this looks one token ahead.
            follows_path = matches!(first, TokenTree::Punct(colon)
                if colon.as_char() == ':' && (follows_path || colon.spacing() == Spacing::Joint));
            rest = &rest[used..];
        }
        out
    }
}

impl VisitMut for HoleCutter<'_, '_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let placement = self.placement.clone();
        self.parser.check_value(expr);
        let copy = self.parser.copy_call(expr);
        let closure_use = self.closure_use;
        self.closure_use = closure_use.within(expr);
        let is_operand = self.is_operand;
        self.is_operand = matches!(expr, Expr::Reference(_) | Expr::Unary(_))
            || is_operand && matches!(expr, Expr::Paren(_) | Expr::Group(_));
        match expr {
            Expr::Macro(call) if forms::is_macro(&call.mac, "record") => {
                *expr = Expr::Verbatim(self.record(&call.mac, call.mac.tokens.clone()));
            }
            Expr::Macro(call) if forms::is_macro(&call.mac, "scratch") => {
                if let Some(call) = self.scratch(call.mac.tokens.clone(), call.mac.path.span()) {
                    *expr = Expr::Verbatim(call);
                }
            }
            Expr::Macro(call) if forms::is_macro(&call.mac, "on_device") => {
                let message = "`on_device!` must be the whole condition of a `while`, `if` or \
                    `match` statement, which has no value; let a kernel compute anything more";
                // An error in its place fits any type, and rustc shows the two as one.
                let error = syn::Error::new_spanned(&call.mac, message).into_compile_error();
                self.parser.errors.at(&call.mac, message);
                *expr = Expr::Verbatim(quote!((#error)));
            }
            Expr::Macro(call) if !mentions_form(&call.mac.tokens) => {
                self.visit_attributes_mut(&mut call.attrs);
                if let Some(copy) = self.parser.check_macro(&mut call.mac) {
                    let (attributes, original) = (&call.attrs, &call.mac);
                    let span = generated_at(original.span());
                    *expr =
                        Expr::Verbatim(quote_spanned!(span=> #(#attributes)* { #copy #original }));
                }
            }
            Expr::Let(condition) => {
                let matched = self.parser.variables.reach(&condition.expr);
                visit_mut::visit_expr_let_mut(self, condition);
                self.parser.variables.bind_pattern(&condition.pat, matched);
            }
            Expr::MethodCall(call) => {
                let receiver = self.parser.variables.reach(&call.receiver);
                let outer = std::mem::replace(&mut self.receiver, receiver);
                visit_mut::visit_expr_method_call_mut(self, call);
                self.receiver = outer;
            }
            Expr::Closure(_) | Expr::Async(_) => self.closure(expr, closure_use),
            Expr::Const(_) if !mentions_form(expr) => {}
            Expr::Repeat(repeat) if !mentions_form(&repeat.len) => {
                self.visit_expr_mut(&mut repeat.expr)
            }
            _ if is_control_flow(expr) => {
                self.control_flow(expr, &placement, true, BlockRole::LoopBody)
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        self.closure_use = closure_use;
        self.is_operand = is_operand;
        if let Some(copy) = copy {
            copy.attach(expr, is_operand);
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.block(block, &self.placement.clone(), true, BlockRole::Plain);
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        match statement {
            Stmt::Item(_) => {}
            Stmt::Local(local) => {
                let parts = self.parser.variables.parts_of(local);
                // A closure that is bound `mut` is there to change something.
                if matches!(&local.pat, Pat::Ident(name) if name.mutability.is_some())
                    && matches!(
                        local.init.as_ref().map(|it| &*it.expr),
                        Some(Expr::Closure(_))
                    )
                {
                    self.closure_use = ClosureUse::Consumed;
                }
                visit_mut::visit_local_mut(self, local);
                for (pattern, source) in parts {
                    self.parser.variables.bind_pattern(&pattern, source);
                }
            }
            Stmt::Macro(call) if forms::is_macro(&call.mac, "record") => {
                let event = self.record(&call.mac, call.mac.tokens.clone());
                *statement = Stmt::Expr(Expr::Verbatim(event), call.semi_token);
            }
            Stmt::Macro(call) if !mentions_form(&call.mac.tokens) => {
                if let Some(copy) = self.parser.check_macro(&mut call.mac) {
                    let conditions = call.attrs.iter().filter(|it| forms::is_configuration(it));
                    *statement =
                        Stmt::Expr(Expr::Verbatim(quote!(#(#conditions)* #copy #call)), None);
                }
            }
            _ => visit_mut::visit_stmt_mut(self, statement),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if mentions_form(&call.tokens) {
            call.tokens = self.forms_in(std::mem::take(&mut call.tokens));
        }
    }

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        for annotation in attributes.extract_if(.., |attribute| forms::is_annotation(attribute)) {
            if self.parser.is_outside_closure(&self.placement, &annotation) {
                self.parser.errors.at(
                    annotation,
                    "this annotation goes on a statement, not inside an expression",
                );
            }
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}
