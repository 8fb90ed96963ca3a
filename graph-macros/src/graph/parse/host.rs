//! Host statements.

use super::{Parser, Placement, event_name, holes};
use crate::graph::model::{HostKind, HostStatement};
use crate::graph::{forms, operation};
use crate::support::{mentions, name_of};
use proc_macro2::Span;
use quote::ToTokens;
use syn::{Attribute, Expr, Stmt};

impl Parser<'_> {
    /// With `is_value`, the statement is its block's value and is not dropped here.
    pub(super) fn host_statement(
        &mut self,
        statement: Stmt,
        placement: &Placement,
        is_value: bool,
        relaunch: Option<Span>,
    ) -> HostStatement {
        if !is_value {
            self.check_statement(&statement);
        }
        // The runtime notices every dropped operation. This one is certain from the text.
        if let Stmt::Expr(expr, Some(_)) = &statement
            && operation::is_kernel_call(expr)
        {
            self.errors.at(
                expr,
                "this kernel call is on no stream, so it would never run; put `#[stream(..)]` on \
                 it or on a block around it, outside closures, `let` and `#[host]`",
            );
            return self.discarded(&statement);
        }
        let kind = match relaunch {
            Some(span) => HostKind::Relaunch {
                site: self.site("#[relaunch]", None, span),
            },
            None => self.host_kind(&statement),
        };
        let code = match statement {
            Stmt::Expr(expr, semicolon) if holes::is_control_flow(&expr) => {
                let mut code = self.control_flow(expr, placement, is_value, relaunch.is_some());
                semicolon.to_tokens(&mut code.tokens);
                code
            }
            other => self.host_code(other, placement),
        };
        HostStatement { code, kind }
    }

    fn host_kind(&mut self, statement: &Stmt) -> HostKind {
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
            Stmt::Macro(call) if !forms::is_inert(&call.mac) => {
                for name in mentions(&call.mac.tokens) {
                    self.variables.bind_possibly(name);
                }
                HostKind::Other
            }
            _ => HostKind::Other,
        }
    }
}
