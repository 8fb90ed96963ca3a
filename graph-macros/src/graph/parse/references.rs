//! Finds the names that are references for certain, whose reborrow needs no help.

use crate::graph::model::{Header, Reference, References};
use crate::support::{mentions, name_of};
use quote::ToTokens;
use syn::visit::Visit;
use syn::{Block, FnArg, Pat, StmtMacro, Type};

/// The parameters that are references, and whose names nothing in the body binds again.
pub fn parameters(header: &Header, block: &Block) -> References {
    let mut unbound = NeverRebound(
        header
            .signature
            .inputs
            .iter()
            .filter_map(reference)
            .collect(),
    );
    unbound.visit_block(block);
    unbound.0
}

fn reference(input: &FnArg) -> Option<(String, Reference)> {
    let FnArg::Typed(input) = input else {
        return None;
    };
    let (Pat::Ident(name), Type::Reference(of)) = (&*input.pat, &*input.ty) else {
        return None;
    };
    let reference = match (of.mutability, name.mutability) {
        (Some(_), _) => Reference::Mutable,
        (None, None) => Reference::Shared,
        (None, Some(_)) => return None,
    };
    Some((name_of(&name.ident), reference))
}

struct NeverRebound(References);

impl NeverRebound {
    fn forget(&mut self, tokens: &impl ToTokens) {
        for name in mentions(tokens) {
            self.0.remove(&name);
        }
    }
}

impl Visit<'_> for NeverRebound {
    fn visit_pat(&mut self, pattern: &Pat) {
        self.forget(pattern);
    }

    fn visit_stmt_macro(&mut self, statement: &StmtMacro) {
        self.forget(statement);
    }
}
