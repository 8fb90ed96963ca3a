//! Writes host statements.

use super::Expander;
use crate::graph::model::{CallCheck, HostKind, HostStatement, ResolvedUses};
use crate::support::name_of;
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

impl Expander<'_> {
    pub(super) fn host(&self, host: &HostStatement) -> TokenStream {
        let tokens = self.fill(&host.code);
        match &host.kind {
            HostKind::Event(name) => self.event(name, tokens),
            HostKind::Relaunch { site } => {
                let site = self.site(*site);
                code!({ let mut graph = graph.relaunch(#site); #tokens })
            }
            HostKind::ChangeCheck { site, call } => {
                let (site, stop, runtime) = (self.site(*site), &self.stop, self.runtime);
                match call {
                    None => code!(if graph.refuses_change(#site) { #stop; }),
                    // The reference is `'static`, so a closure that uses it can outlive this block.
                    Some(CallCheck { types, test }) => code! {
                        let #types = &#runtime::__private::CallTypes(0, 0, 0, 0);
                        if #types.#test() && graph.refuses_change(#site) { #stop; }
                    },
                }
            }
            HostKind::Block { .. } | HostKind::Other => tokens,
        }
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
