//! Writes host statements, with their checks for dropped operations.

use super::Expander;
use crate::graph::model::{HostKind, HostStatement, ResolvedUses, ValueCheck};
use crate::support::{generated_at, mentions, name_of};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

impl Expander<'_> {
    pub(super) fn host(&self, host: &HostStatement) -> TokenStream {
        let tokens = self.fill(&host.code);
        let statement = match &host.kind {
            HostKind::Checked { check, span } => {
                let checked = self.checked(*check, *span, &tokens);
                let checked = code! {
                    #[allow(unreachable_code, clippy::diverging_sub_expression)]
                    #checked
                };
                match (check, host.semicolon) {
                    // A loop needs no semicolon before the next statement, but a call does.
                    (ValueCheck::Value, None) => code!({ #checked }),
                    _ => checked,
                }
            }
            HostKind::Macro {
                copy: Some(copy),
                span,
            } => {
                let checked = self.checked(ValueCheck::Value, *span, copy);
                let runtime = self.runtime;
                code! {
                    #[allow(unused, clippy::all)]
                    if false { #checked; #runtime::__private::never_reached() }
                    #tokens
                }
            }
            HostKind::Event(name) => self.event(name, tokens),
            HostKind::Relaunch { site } => {
                let site = self.site(*site);
                code!({ let mut graph = graph.relaunch(#site); #tokens })
            }
            HostKind::Macro { copy: None, .. } | HostKind::Block { .. } | HostKind::Other => tokens,
        };
        // The function denies this lint for the sake of its macro statements alone.
        let denies = self.parsed.has_macro_statements
            && !(self.header.attributes.iter()).any(|it| mentions(it).contains("unused_must_use"));
        let lint = (host.may_ignore_result && denies).then(|| code!(#[warn(unused_must_use)]));
        let semicolon = &host.semicolon;
        code!(#lint #statement #semicolon)
    }

    /// `value`, as an expression that does not compile if it holds an operation.
    fn checked(&self, check: ValueCheck, span: Span, value: &TokenStream) -> TokenStream {
        let span = generated_at(span);
        // Otherwise the error would also point at the function's attribute.
        let runtime = self.runtime.clone().into_iter().map(|mut token| {
            token.set_span(span);
            token
        });
        let function = match check {
            ValueCheck::Store => quote_spanned!(span=> host_store),
            ValueCheck::Call => quote_spanned!(span=> host_call),
            ValueCheck::Value => quote_spanned!(span=> host_value),
        };
        quote_spanned!(span=> #(#runtime)*::__private::#function(0, #value))
    }

    /// An event that is used for nothing but edges leaves no trace.
    fn event(&self, name: &Ident, statement: TokenStream) -> TokenStream {
        let name = name_of(name);
        match self.parsed.resolved_uses.get(&name) {
            None | Some(ResolvedUses { waits: 0, .. }) => statement,
            Some(uses) if self.parsed.spellings.get(&name) == Some(&(uses.lets + uses.waits)) => {
                TokenStream::new()
            }
            // The other uses of its spelling may be of something else.
            Some(_) => code!(#[allow(unused_variables)] #statement),
        }
    }
}
