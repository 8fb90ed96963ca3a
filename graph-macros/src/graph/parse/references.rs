//! Finds the names that are references for certain, whose reborrow needs no help.

use crate::graph::model::Header;
use crate::support::{mentions, name_of};
use std::collections::BTreeSet;
use syn::visit::Visit;
use syn::{Block, FnArg, Pat, Type};

/// The parameters that are `&mut`, and whose names no pattern in the body binds again.
pub fn parameters(header: &Header, block: &Block) -> BTreeSet<String> {
    struct Unbound(BTreeSet<String>);
    impl Visit<'_> for Unbound {
        fn visit_pat(&mut self, pattern: &Pat) {
            self.0 = &self.0 - &mentions(pattern);
        }

        fn visit_stmt_macro(&mut self, statement: &syn::StmtMacro) {
            self.0 = &self.0 - &mentions(statement);
        }
    }
    let references = header
        .signature
        .inputs
        .iter()
        .filter_map(|input| match input {
            FnArg::Typed(input) => match (&*input.pat, &*input.ty) {
                (Pat::Ident(name), Type::Reference(reference)) => {
                    reference.mutability.map(|_| name_of(&name.ident))
                }
                _ => None,
            },
            FnArg::Receiver(_) => None,
        });
    let mut unbound = Unbound(references.collect());
    unbound.visit_block(block);
    unbound.0
}
