//! The variables that are in scope at a point of the body, by spelling.
//!
//! In code from `macro_rules!`, two variables of one spelling can be in scope at once, and a macro
//! cannot tell which of them a use means.

use super::changes::Reach;
use crate::support::name_of;
use std::collections::BTreeMap;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Pat, PatIdent, ReceiverKind, Signature, Type};

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Immutable,
    Mutable,
    /// A macro statement was given the name, and may have declared it.
    Possible,
}

struct Variable {
    binding: Binding,
    reach: Reach,
    /// Whether its value is known to be a `&mut` or a guard.
    is_borrow: bool,
    /// Whether it is declared as a reference to a `Slice` or a `Buffer`.
    is_memory: bool,
    /// Its index in `Variables::order`.
    position: usize,
}

#[derive(Default)]
pub struct Variables {
    by_name: BTreeMap<String, Vec<Variable>>,
    /// The names in the order of their binding.
    order: Vec<String>,
    /// Where the parameters end.
    body: ScopeStart,
    /// Where the innermost `on_device!` statement starts.
    arm: ScopeStart,
    /// The variables that a call's copy may use without harm to the closures around it.
    pub copyable: Copyable,
}

/// Where a scope starts.
#[derive(Clone, Copy, Default)]
pub struct ScopeStart(usize);

/// The variables from one scope's start up to another's.
#[derive(Clone, Copy, Default)]
pub struct Copyable {
    pub from: ScopeStart,
    pub until: Option<ScopeStart>,
    /// Where the innermost closure starts.
    pub closure: Option<ScopeStart>,
    /// Whether one of the closures is a library's.
    pub is_library: bool,
}

impl Variables {
    pub fn parameters(signature: &Signature) -> Self {
        let mut variables = Self::default();
        for input in &signature.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let (binding, source) = match (&receiver.kind, receiver.mutability) {
                        (ReceiverKind::Reference(_, _, None), _) => {
                            (Binding::Immutable, Reach::Shared)
                        }
                        (_, None) => (Binding::Immutable, Reach::Borrow),
                        (_, Some(_)) => (Binding::Mutable, Reach::Wrapper),
                    };
                    variables.push("self".to_owned(), binding, source);
                }
                FnArg::Typed(input) => {
                    variables.bind_pattern(&input.pat, Reach::of_type(&input.ty));
                    if let Pat::Ident(name) = &*input.pat
                        && let Some(variable) = variables.innermost_mut(&name_of(&name.ident))
                    {
                        variable.is_memory = is_memory(&input.ty);
                    }
                }
            }
        }
        variables.body = variables.start_scope();
        variables
    }

    /// `source` is the reach of the value that the pattern matches.
    pub fn bind_pattern(&mut self, pattern: &Pat, source: Reach) {
        let mut names = Names(Vec::new());
        names.visit_pat(pattern);
        for name in names.0 {
            let is_mutable = name.mutability.is_some() && name.by_ref.is_none();
            let binding = match is_mutable {
                true => Binding::Mutable,
                false => Binding::Immutable,
            };
            self.push(name_of(&name.ident), binding, source);
        }
    }

    pub fn bind_possibly(&mut self, name: String) {
        if !self.may_have(&name) {
            self.push(name, Binding::Possible, Reach::Shared);
        }
    }

    fn push(&mut self, name: String, binding: Binding, source: Reach) {
        let position = self.order.len();
        let variable = Variable {
            binding,
            reach: source.bound(binding == Binding::Mutable),
            is_borrow: source == Reach::Borrow,
            is_memory: false,
            position,
        };
        self.by_name.entry(name.clone()).or_default().push(variable);
        self.order.push(name);
    }

    pub fn start_scope(&self) -> ScopeStart {
        ScopeStart(self.order.len())
    }

    pub fn end_scope(&mut self, start: ScopeStart) {
        for name in self.order.drain(start.0..) {
            self.by_name.entry(name).or_default().pop();
        }
    }

    /// Returns what `end_arm` needs.
    pub fn start_arm(&mut self) -> ScopeStart {
        std::mem::replace(&mut self.arm, ScopeStart(self.order.len()))
    }

    pub fn end_arm(&mut self, outer: ScopeStart) {
        self.arm = outer;
    }

    fn innermost(&self, name: &str) -> Option<&Variable> {
        self.by_name.get(name)?.last()
    }

    fn innermost_mut(&mut self, name: &str) -> Option<&mut Variable> {
        self.by_name.get_mut(name)?.last_mut()
    }

    pub fn may_have(&self, name: &str) -> bool {
        self.innermost(name).is_some()
    }

    pub fn has(&self, name: &str) -> bool {
        self.innermost(name)
            .is_some_and(|it| it.binding != Binding::Possible)
    }

    pub fn is_mutable(&self, name: &str) -> bool {
        self.innermost(name)
            .is_some_and(|it| it.binding == Binding::Mutable)
    }

    /// Whether Rust might let the variable, or a part of it, be borrowed mutably.
    pub fn may_be_exclusive(&self, name: &str) -> bool {
        self.innermost(name)
            .is_some_and(|it| it.binding == Binding::Mutable || it.reach >= Reach::Holder)
    }

    /// Whether the variable is plainly a way to change the host's state outside the call.
    pub fn is_outer_state(&self, name: &str) -> bool {
        (self.innermost(name)).is_some_and(|it| it.is_borrow && !it.is_memory)
    }

    /// Whether a closure around this point captures the variable.
    pub fn is_captured(&self, name: &str) -> bool {
        let pair = self.innermost(name).zip(self.copyable.closure);
        pair.is_some_and(|(it, closure)| it.position < closure.0)
    }

    /// With `is_whole` the call borrows all that the variable refers to, so for a parameter its copy
    /// captures no more.
    pub fn is_copyable(&self, name: &str, is_whole: bool) -> bool {
        let Copyable { from, until, .. } = self.copyable;
        let is_parameter = |it: &Variable| {
            it.position < self.body.0 && it.is_borrow && it.binding == Binding::Immutable
        };
        match self.innermost(name) {
            Some(it) if is_whole && is_parameter(it) => !self.copyable.is_library,
            Some(it) => (from.0..until.map_or(usize::MAX, |it| it.0)).contains(&it.position),
            None => until.is_none(),
        }
    }

    pub fn is_memory(&self, name: &str) -> bool {
        self.innermost(name).is_some_and(|it| it.is_memory)
    }

    /// `None` unless the variable is the call's own or, in an arm, the arm's.
    pub fn local_reach(&self, name: &str) -> Option<Reach> {
        let variable = self.innermost(name)?;
        (variable.position >= self.arm.0).then_some(variable.reach)
    }

    /// Notes that a borrow has been stored in the variable.
    pub fn store_borrow(&mut self, name: &str) {
        if let Some(variable) = self.innermost_mut(name) {
            variable.reach = variable.reach.max(Reach::Holder);
        }
    }
}

fn is_memory(of: &Type) -> bool {
    let is_named = |last: &syn::PathSegment| last.ident == "Slice" || last.ident == "Buffer";
    matches!(of, Type::Reference(reference)
        if matches!(&*reference.elem, Type::Path(name) if name.path.segments.last().is_some_and(is_named)))
}

/// The names that a pattern binds.
struct Names<'a>(Vec<&'a PatIdent>);

impl<'a> Visit<'a> for Names<'a> {
    fn visit_pat_ident(&mut self, pattern: &'a PatIdent) {
        self.0.push(pattern);
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_expr(&mut self, _: &Expr) {}

    fn visit_type(&mut self, _: &Type) {}
}
