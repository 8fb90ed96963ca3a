//! The variables that are in scope at a point of the body, by spelling.
//!
//! In code from `macro_rules!`, two variables of one spelling can be in scope at once, and a macro
//! cannot tell which of them a use means.

use crate::support::name_of;
use std::collections::BTreeMap;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Pat, PatIdent, Signature, Type};

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Immutable,
    Mutable,
    /// A macro statement was given the name, and may have declared it.
    Possible,
}

#[derive(Default)]
pub struct Variables {
    bindings: BTreeMap<String, Vec<Binding>>,
    /// The names in the order of their binding.
    order: Vec<String>,
}

/// Where a scope starts.
#[derive(Clone, Copy)]
pub struct ScopeStart(usize);

impl Variables {
    pub fn parameters(signature: &Signature) -> Self {
        let mut variables = Self::default();
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    variables.bind("self".to_owned(), receiver.mutability.is_some());
                }
                FnArg::Typed(input) => variables.bind_pattern(&input.pat),
            }
        }
        variables
    }

    pub fn bind_pattern(&mut self, pattern: &Pat) {
        self.visit_pat(pattern);
    }

    pub fn bind_possibly(&mut self, name: String) {
        self.push(name, Binding::Possible);
    }

    fn bind(&mut self, name: String, is_mutable: bool) {
        match is_mutable {
            true => self.push(name, Binding::Mutable),
            false => self.push(name, Binding::Immutable),
        }
    }

    fn push(&mut self, name: String, binding: Binding) {
        let bindings = self.bindings.entry(name.clone()).or_default();
        if binding != Binding::Possible || bindings.is_empty() {
            bindings.push(binding);
            self.order.push(name);
        }
    }

    pub fn start_scope(&self) -> ScopeStart {
        ScopeStart(self.order.len())
    }

    pub fn end_scope(&mut self, start: ScopeStart) {
        for name in self.order.drain(start.0..) {
            self.bindings.entry(name).or_default().pop();
        }
    }

    fn innermost(&self, name: &str) -> Option<Binding> {
        self.bindings.get(name)?.last().copied()
    }

    pub fn may_have(&self, name: &str) -> bool {
        self.innermost(name).is_some()
    }

    pub fn has(&self, name: &str) -> bool {
        self.innermost(name)
            .is_some_and(|binding| binding != Binding::Possible)
    }

    pub fn is_mutable(&self, name: &str) -> bool {
        self.innermost(name) == Some(Binding::Mutable)
    }
}

impl Visit<'_> for Variables {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        let is_mutable = pattern.mutability.is_some() && pattern.by_ref.is_none();
        self.bind(name_of(&pattern.ident), is_mutable);
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_expr(&mut self, _: &Expr) {}

    fn visit_type(&mut self, _: &Type) {}
}
