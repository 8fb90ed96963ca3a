//! Finds the host code that changes something which outlives its function's call.
//!
//! Under `on_device!` host code runs once, however often the GPU runs the body. A function cannot
//! know whether it will be called there, so each such statement is preceded by a check at run time.
//!
//! A macro sees no types, so a change is one of these, unless all that it touches is the call's own:
//!
//! - an assignment;
//! - a call or a macro whose value is dropped, since it is there only for its effect;
//! - a call for its value, of a closure that is bound `mut` or of a mutator of the standard library;
//! - a function that is mapped over `iter_mut()` or the like.
//!
//! For any other call, [`calls`](super::calls) leaves the answer to rustc.

use super::{Parser, Variables, calls, closures};
use crate::graph::forms::{self, ungrouped};
use crate::graph::model::CallCheck;
use crate::graph::{operation, parameters};
use crate::support::{mentions, name_of};
use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Local, Macro, Pat, Stmt, Type, UnOp};

/// The methods whose result stands for their receiver's contents, also through a `&`.
const GUARDS: [&str; 5] = ["borrow_mut", "lock", "try_borrow_mut", "try_lock", "write"];
const UNWRAPS: [&str; 2] = ["expect", "unwrap"];
/// With `mut`, these name a method that gives an iterator or several parts, not one borrow.
const ITERATORS: [&str; 5] = ["chunks", "iter", "rchunks", "split", "values"];
/// The methods that keep their arguments in the receiver, and do not change them.
const STORES: [&str; 5] = ["extend", "insert", "push", "push_back", "push_front"];
/// The functions of `std::mem` that change exactly what their `&mut` arguments name.
const EXCHANGES: [&str; 3] = ["replace", "swap", "take"];

/// A change, for the runtime's message.
pub struct Change {
    pub text: String,
    pub span: Span,
    pub call: Option<CallCheck>,
}

/// How far outside the call a change through a value can get.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Nowhere, as through `Vec::new()` or a `mut` copy of a field.
    Own,
    /// Outside, if it can be changed at all: a `&Cell`, or a number.
    Shared,
    /// The value is the call's, but its parts may be borrows, as in `[a, b]` or `x.chunks_mut(2)`.
    Holder,
    /// A holder that is no plain collection, so that its methods may change what it borrows.
    Wrapper,
    /// Outside: a `&mut`, or a guard.
    Borrow,
}

impl Reach {
    pub fn of_type(of: &Type) -> Self {
        match of {
            Type::Group(group) => Self::of_type(&group.elem),
            Type::Reference(reference) if reference.mutability.is_none() => Self::Shared,
            Type::Reference(_) | Type::Ptr(_) => Self::Borrow,
            Type::Path(_) if !parameters::may_need_drop(of) => Self::Own,
            Type::Array(_) | Type::Tuple(_) => Self::Holder,
            Type::Path(name) if name.path.segments.iter().any(|it| it.ident == "Vec") => {
                Self::Holder
            }
            _ => Self::Wrapper,
        }
    }

    fn wrapped(self) -> Self {
        match self {
            Self::Holder => Self::Wrapper,
            other => other,
        }
    }

    /// The reach of a variable that is bound to such a value. Rust lets a variable's own bytes be
    /// changed only if it is `mut`, so a change through any other goes to what it borrows.
    pub fn bound(self, is_mutable: bool) -> Self {
        match (self, is_mutable) {
            (Self::Shared, true) => Self::Own,
            (Self::Holder | Self::Wrapper, false) => Self::Borrow,
            _ => self,
        }
    }
}

fn is_one_of(call: &ExprMethodCall, names: &[&str]) -> bool {
    names.iter().any(|name| call.method == name)
}

/// The standard library's methods that change their receiver and are called for their value.
pub(super) fn is_mutator(call: &ExprMethodCall) -> bool {
    let name = name_of(&call.method);
    match (&*name, call.args.len()) {
        ("next" | "next_back" | "take" | "recv" | "try_recv", 0) => true,
        ("pop" | "pop_back" | "pop_front" | "pop_first" | "pop_last", 0) => true,
        ("drain" | "nth" | "remove" | "replace" | "split_off" | "swap_remove", 1) => true,
        ("clear", 0) | ("set" | "truncate", 1) | ("store" | "swap", 2) => true,
        _ => is_one_of(call, &STORES) || name.starts_with("fetch_"),
    }
}

pub(super) fn variable(expr: &Expr) -> Option<String> {
    match ungrouped(expr) {
        Expr::Path(path) => path.path.get_ident().map(name_of),
        _ => None,
    }
}

/// What a place or a chain of calls starts from, and how many steps lead into it. A `*` counts for
/// two, since it leaves a holder.
pub(super) fn root(expr: &Expr) -> (&Expr, usize) {
    let (inner, steps) = match ungrouped(expr) {
        Expr::Field(field) => (&field.base, 1),
        Expr::Index(index) => (&index.expr, 1),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => (&unary.expr, 2),
        Expr::Try(attempt) => (&attempt.expr, 0),
        Expr::MethodCall(call) => (&call.receiver, usize::from(!is_one_of(call, &UNWRAPS))),
        other => return (other, 0),
    };
    let (root, depth) = root(inner);
    (root, depth + steps)
}

/// Whether this is a place, perhaps behind a guard, rather than a temporary such as `x.iter()`.
fn is_place(expr: &Expr) -> bool {
    match ungrouped(expr) {
        Expr::MethodCall(call) if is_one_of(call, &UNWRAPS) => is_place(&call.receiver),
        Expr::MethodCall(call) => is_one_of(call, &GUARDS),
        Expr::Try(attempt) => is_place(&attempt.expr),
        other => matches!(
            other,
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_)
        ),
    }
}

/// Whether this is a call that stands for a part of its receiver, as `x.last_mut().unwrap()` does.
pub(super) fn is_borrow(expr: &Expr) -> bool {
    match ungrouped(expr) {
        Expr::Try(attempt) => is_borrow(&attempt.expr),
        Expr::MethodCall(call) if is_one_of(call, &UNWRAPS) => is_borrow(&call.receiver),
        Expr::MethodCall(call) => {
            let name = name_of(&call.method);
            let has = |word: &&str| name.split('_').any(|it| it == *word);
            is_one_of(call, &GUARDS) || has(&"mut") && !ITERATORS.iter().any(has)
        }
        _ => false,
    }
}

/// Whether this makes a `Cell` or the like, which can be changed without being bound `mut`.
fn makes_cell(call: &ExprCall) -> bool {
    let is_cell = |name: String| {
        name.starts_with("Atomic") || ["Cell", "Mutex", "RefCell", "RwLock"].contains(&&*name)
    };
    operation::name(&call.func) == "new"
        && matches!(ungrouped(&call.func), Expr::Path(function)
            if function.path.segments.iter().any(|it| is_cell(name_of(&it.ident))))
}

impl Variables {
    pub(super) fn reach(&self, expr: &Expr) -> Reach {
        match ungrouped(expr) {
            Expr::Path(_) => variable(expr)
                .and_then(|name| self.local_reach(&name))
                .unwrap_or(Reach::Shared),
            Expr::Reference(reference) => match self.reach(root(&reference.expr).0) {
                Reach::Own => Reach::Own,
                _ if reference.mutability.is_some() => Reach::Borrow,
                _ => Reach::Shared,
            },
            Expr::Unary(unary) => self.reach(&unary.expr).min(Reach::Shared),
            Expr::Field(_) | Expr::Index(_) => self.reach(root(expr).0).min(Reach::Shared),
            Expr::Try(attempt) => self.reach(&attempt.expr),
            Expr::MethodCall(call) => {
                let result = match self.reach(&call.receiver) {
                    Reach::Own => Reach::Own,
                    _ if is_borrow(expr) => Reach::Borrow,
                    receiver if is_one_of(call, &UNWRAPS) => receiver,
                    _ if name_of(&call.method).ends_with("_mut") => Reach::Holder,
                    _ if is_place(&call.receiver) => Reach::Shared,
                    adapted => adapted.min(Reach::Holder),
                };
                result.max(self.holding(&call.args))
            }
            Expr::Call(call) if makes_cell(call) => self.holding(&call.args).bound(true),
            Expr::Call(call) => self.holding(&call.args).max(Reach::Shared).wrapped(),
            Expr::Array(array) => self.holding(&array.elems),
            Expr::Tuple(tuple) => self.holding(&tuple.elems),
            Expr::Struct(value) => self
                .holding(value.fields.iter().map(|it| &it.expr))
                .wrapped(),
            // A closure's body is checked where it is written.
            Expr::Closure(_) => Reach::Own,
            Expr::Binary(_) | Expr::Lit(_) | Expr::Range(_) | Expr::Repeat(_) => Reach::Own,
            other => {
                let reaches = mentions(other)
                    .into_iter()
                    .filter_map(|name| self.local_reach(&name));
                reaches.fold(Reach::Shared, Reach::max).min(Reach::Holder)
            }
        }
    }

    /// The reach of a value that is made from `parts`.
    fn holding<'e>(&self, parts: impl IntoIterator<Item = &'e Expr>) -> Reach {
        let reaches = parts.into_iter().map(|part| self.reach(part));
        reaches.fold(Reach::Own, Reach::max).min(Reach::Holder)
    }

    /// The patterns of a `let`, each with the reach of its value. A pair of tuples is taken apart.
    pub(super) fn parts_of(&self, local: &Local) -> Vec<(Pat, Reach)> {
        match (&local.pat, local.init.as_ref().map(|init| &*init.expr)) {
            (Pat::Tuple(names), Some(Expr::Tuple(values)))
                if names.elems.len() == values.elems.len() =>
            {
                let reaches = values.elems.iter().map(|value| self.reach(value));
                names.elems.iter().cloned().zip(reaches).collect()
            }
            (pattern, Some(value)) => vec![(pattern.clone(), self.reach(value))],
            (pattern, None) => vec![(pattern.clone(), Reach::Shared)],
        }
    }

    /// Whether a change at `place`, or `steps` further into it, outlives the call.
    pub(super) fn outlives(&self, place: &Expr, steps: usize) -> bool {
        let (root, depth) = root(place);
        match variable(root).and_then(|name| self.local_reach(&name)) {
            Some(Reach::Own) => false,
            Some(Reach::Holder | Reach::Wrapper) => depth + steps > 1,
            Some(Reach::Shared | Reach::Borrow) => depth + steps > 0,
            None => true,
        }
    }

    fn assignment_outlives(&self, target: &Expr) -> bool {
        match ungrouped(target) {
            Expr::Tuple(tuple) => tuple.elems.iter().any(|it| self.assignment_outlives(it)),
            Expr::Array(array) => array.elems.iter().any(|it| self.assignment_outlives(it)),
            Expr::Infer(_) | Expr::Range(_) => false,
            place => self.outlives(place, 0),
        }
    }

    /// Whether a function that is given `argument` can change something outside the call with it.
    fn lends(&self, argument: &Expr) -> bool {
        match ungrouped(argument) {
            Expr::Reference(reference) => {
                reference.mutability.is_some() && self.outlives(&reference.expr, 1)
            }
            other => self.reach(other) == Reach::Borrow,
        }
    }

    /// For one of `EXCHANGES`, whether it changes something outside the call.
    fn exchange_outlives(&self, call: &ExprCall) -> Option<bool> {
        let Expr::Path(function) = ungrouped(&call.func) else {
            return None;
        };
        let mut path = function.path.segments.iter().rev();
        let name = name_of(&path.next()?.ident);
        let is_from_mem = path.next().is_none_or(|module| module.ident == "mem");
        let changed = call.args.iter().take(if name == "swap" { 2 } else { 1 });
        (is_from_mem && EXCHANGES.contains(&&*name)).then(|| {
            changed
                .into_iter()
                .any(|argument| match ungrouped(argument) {
                    Expr::Reference(reference) => self.outlives(&reference.expr, 0),
                    other => self.reach(other) != Reach::Own,
                })
        })
    }

    /// Whether a call whose value is dropped has its effect outside the call. With `is_check` it is
    /// followed by `?`, and so needs no other purpose.
    fn effect_outlives(&self, expr: &Expr, is_check: bool) -> bool {
        match ungrouped(expr) {
            Expr::Try(attempt) => self.effect_outlives(&attempt.expr, true),
            Expr::MethodCall(call) if operation::is_discard(call) => false,
            Expr::MethodCall(call) if is_one_of(call, &UNWRAPS) => {
                self.effect_outlives(&call.receiver, true)
            }
            Expr::MethodCall(call) => {
                self.outlives(&call.receiver, 1)
                    || !is_one_of(call, &STORES) && call.args.iter().any(|it| self.lends(it))
            }
            Expr::Call(call) if operation::name(&call.func) == "drop" => false,
            Expr::Call(call) => self.exchange_outlives(call).unwrap_or_else(|| {
                let changes_own = |argument: &Expr| {
                    matches!(ungrouped(argument), Expr::Reference(it) if it.mutability.is_some())
                };
                let has_purpose = is_check
                    || self.reach(&call.func) == Reach::Own
                    || call.args.iter().any(changes_own);
                !has_purpose || call.args.iter().any(|it| self.lends(it))
            }),
            Expr::Macro(call) => self.macro_outlives(&call.mac),
            _ => false,
        }
    }

    /// Whether this is `x.iter_mut().next().unwrap()`, or the like.
    pub(super) fn is_borrowed_item(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::MethodCall(call) if is_one_of(call, &UNWRAPS))
            && self.reach(expr) >= Reach::Holder
    }

    /// Whether this is `outer.iter_mut().map(function)`, or the like.
    fn maps_over_borrows(&self, expr: &Expr, call: &ExprMethodCall) -> bool {
        let is_function = |argument: &Expr| {
            matches!(argument, Expr::Path(_)) && !calls::is_harmless(&operation::name(argument))
        };
        (closures::is_adapter(expr) || closures::is_consumer(expr))
            && operation::name(&call.receiver).ends_with("_mut")
            && call.args.last().is_some_and(is_function)
            && variable(root(expr).0).is_some_and(|name| self.is_outer_state(&name))
    }

    /// A macro is taken to change what it is given, or something else if it is given no variable.
    fn macro_outlives(&self, call: &Macro) -> bool {
        let names = mentions(&call.tokens);
        let mut given = names.iter().filter(|name| self.may_have(name)).peekable();
        let is_own = |name: &String| self.local_reach(name) == Some(Reach::Own);
        !forms::is_inert(call) && (given.peek().is_none() || !given.all(is_own))
    }
}

impl Parser<'_> {
    pub(super) fn note_change(&mut self, text: String, span: Span) {
        if !self.has_certain_change() {
            let call = None;
            self.changes.push(Change { text, span, call });
        }
    }

    pub(super) fn has_certain_change(&self) -> bool {
        self.changes.last().is_some_and(|it| it.call.is_none())
    }

    /// Looks at a host statement whose value is dropped.
    pub(super) fn check_statement(&mut self, statement: &Stmt) {
        let effect = match statement {
            Stmt::Expr(expr, _) => expr,
            Stmt::Local(Local {
                pat: Pat::Wild(_),
                init: Some(init),
                ..
            }) => &*init.expr,
            Stmt::Macro(call) if self.variables.macro_outlives(&call.mac) => {
                return self.note_change(forms::macro_name(&call.mac) + "!", call.span());
            }
            _ => return,
        };
        if self.variables.effect_outlives(effect, false) {
            self.note_change(operation::name(effect), effect.span());
        }
    }

    /// Looks at the outermost part of any expression of host code.
    pub(super) fn check_value(&mut self, expr: &Expr) {
        let variables = &self.variables;
        let outlives = match expr {
            Expr::Assign(assignment) => {
                variables.assignment_outlives(&assignment.left)
                    || matches!(*assignment.left, Expr::Infer(_))
                        && variables.effect_outlives(&assignment.right, false)
            }
            Expr::Binary(binary) => {
                forms::is_assignment(&binary.op) && variables.outlives(&binary.left, 0)
            }
            Expr::MethodCall(call) => {
                is_mutator(call)
                    && is_place(&call.receiver)
                    && variables.outlives(&call.receiver, 1)
                    || variables.maps_over_borrows(expr, call)
            }
            Expr::Call(call) => variables.exchange_outlives(call).unwrap_or_else(|| {
                variable(&call.func).is_some_and(|name| {
                    let reach = variables.local_reach(&name);
                    variables.is_mutable(&name) && reach != Some(Reach::Own)
                })
            }),
            _ => false,
        };
        if outlives {
            let text = match expr {
                Expr::Assign(_) | Expr::Binary(_) => "assignment".to_owned(),
                call => operation::name(call),
            };
            self.note_change(text, expr.span());
        }
        let (keeper, kept) = match expr {
            Expr::Assign(assignment) => (&assignment.left, self.variables.reach(&assignment.right)),
            Expr::MethodCall(call) if is_one_of(call, &STORES) => {
                (&call.receiver, self.variables.holding(&call.args))
            }
            _ => return,
        };
        if let Some(name) = variable(root(keeper).0).filter(|_| kept >= Reach::Holder) {
            self.variables.store_borrow(&name);
        }
    }
}
