//! Lets rustc decide whether a call that is made for its value changes what outlives the function.
//!
//! It does if it borrows that mutably and gives a plain value. One that hands the borrow on may be an
//! accessor, so there its name decides. The call gets an unreachable copy, which is type-checked but
//! not borrow-checked, and from which the runtime's `CallTypes` takes the answer.

use super::changes::{Change, GUARDS, UNWRAPS, is_one_of, root, variable};
use super::{Parser, Variables};
use crate::graph::forms::ungrouped;
use crate::graph::model::CallCheck;
use crate::graph::operation;
use crate::support::{generated_at, local, name_of};
use proc_macro2::Ident;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprField, ExprIndex, ExprUnary, Item, Macro};

/// Common functions that change nothing, whose copies would only clutter the expansion.
const HARMLESS: &str = "as_deref as_ref as_slice clone div_ceil drop expect first get is_empty \
    is_none is_some iter last len max min size_of_val then_some to_vec unwrap";
/// Words in the name of a function that moves its state on, whatever it hands out.
const CHANGES: &str = "acquire advance alloc allocate alternate append claim cycle exchange flip grow \
    next ping pingpong pop push reserve rotate shift step swap switch take tick toggle turn";
/// With `mut`, these name a method that gives an iterator or several parts, not one borrow.
const ITERATORS: [&str; 5] = ["chunks", "iter", "rchunks", "split", "values"];
/// The standard library's methods that take any closure, and give it their receiver's items.
const ADAPTERS: &str = "all and_then any filter filter_map find_map flat_map fold for_each map map_or \
    map_or_else map_while try_fold try_for_each";

/// What an expression does with a closure that it is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ClosureUse {
    /// Calls it, as `map` does, whatever it captures.
    Adapter,
    /// Makes it a library's function or twin, which is not the body's host code.
    Library,
    Unknown,
}

impl ClosureUse {
    pub fn of(expr: &Expr) -> Self {
        let Expr::MethodCall(call) = expr else {
            return Self::Unknown;
        };
        let closure_inputs = match call.args.last() {
            Some(Expr::Closure(closure)) => closure.inputs.len(),
            _ => 0,
        };
        match (&*name_of(&call.method), call.args.len(), closure_inputs) {
            ("call", 2, 3) | ("twin", 1, 2) => Self::Library,
            (name, ..) if ADAPTERS.split_whitespace().any(|it| it == name) => Self::Adapter,
            _ => Self::Unknown,
        }
    }
}

pub(super) struct CallCopy {
    types: Ident,
    copy: Expr,
}

impl CallCopy {
    /// Puts the copy beside `call`, so that what inference knows of one's value holds for both.
    pub fn attach(self, call: &mut Expr) {
        let (Self { types, copy }, option) = (self, quote!(::core::option::Option));
        *call = Expr::Verbatim(quote_spanned! {generated_at(call.span())=>
            #types.copy(if false { loop {} #option::Some(#copy) } else { #option::None })
                .call(#call)
        });
    }
}

impl Parser<'_> {
    /// The copy of `expr`, if it is a call that only its types can clear.
    pub(super) fn copy_call(&mut self, expr: &Expr) -> Option<CallCopy> {
        let is_call = matches!(expr, Expr::Call(_) | Expr::MethodCall(_));
        // rustc learns too late whether a closure, and so an adapter that holds it, can be cloned.
        if !is_call || ClosureUse::of(expr) == ClosureUse::Adapter || self.has_certain_change() {
            return None;
        }
        let text = operation::name(expr);
        let is_harmless = text.starts_with(char::is_uppercase)
            || text.split('_').any(|word| word == "mut")
            || HARMLESS.split_whitespace().any(|it| it == text);
        let mut copy = (!is_harmless && can_copy(expr)).then(|| expr.clone())?;
        let mut places = Vec::new();
        self.variables.borrowed_by(&mut copy, &mut places);
        let types = (!places.is_empty()).then(|| self.fresh("call"))?;
        for place in places {
            let span = generated_at(place.span());
            *place = Expr::Verbatim(quote_spanned!(span=> (*#types.watch(&#place))));
        }
        self.copies_calls = true;
        let is_named =
            (text.split('_')).any(|word| CHANGES.split_whitespace().any(|it| it == word));
        let test = local(if is_named {
            "is_named_change"
        } else {
            "is_change"
        });
        let call = Some(CallCheck {
            types: types.clone(),
            test,
        });
        let span = expr.span();
        self.changes.push(Change { text, span, call });
        Some(CallCopy { types, copy })
    }
}

impl Variables {
    /// Collects the places that `call` may borrow mutably, and that outlive the function's call.
    fn borrowed_by<'e>(&self, call: &'e mut Expr, places: &mut Vec<&'e mut Expr>) {
        let (callee, arguments) = match call {
            Expr::MethodCall(call) => (&mut *call.receiver, &mut call.args),
            Expr::Call(call) => (&mut *call.func, &mut call.args),
            _ => return,
        };
        if self.may_lend(callee) {
            places.push(callee);
        }
        for argument in arguments {
            self.lent_in(argument, places);
        }
    }

    fn lent_in<'e>(&self, argument: &'e mut Expr, places: &mut Vec<&'e mut Expr>) {
        if (variable(argument).is_some() || is_borrow(argument)) && self.may_lend(argument) {
            return places.push(argument);
        }
        let parts: Vec<_> = match argument {
            Expr::Reference(it) if it.mutability.is_some() && self.may_lend(&it.expr) => {
                return places.push(&mut it.expr);
            }
            Expr::Call(call) if variable(&call.func).is_some_and(|it| it == "Some") => {
                call.args.iter_mut().collect()
            }
            Expr::Array(array) => array.elems.iter_mut().collect(),
            Expr::Tuple(tuple) => tuple.elems.iter_mut().collect(),
            Expr::Group(group) => vec![&mut group.expr],
            _ => return,
        };
        for part in parts {
            self.lent_in(part, places);
        }
    }

    fn may_lend(&self, value: &Expr) -> bool {
        let Some(name) = variable(root(value).0) else {
            return false;
        };
        let mut base = ungrouped(value);
        while let Expr::Field(ExprField { base: inner, .. })
        | Expr::Index(ExprIndex { expr: inner, .. })
        | Expr::Unary(ExprUnary { expr: inner, .. }) = base
        {
            base = ungrouped(inner);
        }
        let is_exclusive =
            is_borrow(base) || variable(base).is_some() && self.may_be_exclusive(&name);
        is_exclusive
            && !self.is_memory(&name)
            && self.allows_capture(&name)
            && self.outlives(value, 1)
    }
}

/// Whether this is a call that stands for a part of its receiver, as `x.last_mut().unwrap()` does.
fn is_borrow(expr: &Expr) -> bool {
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

/// Two copies of a closure have different types, and a macro may hold one or a stream form.
fn can_copy(call: &Expr) -> bool {
    struct Check(bool);

    impl Visit<'_> for Check {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 &= !matches!(expr, Expr::Closure(_) | Expr::Async(_) | Expr::Verbatim(_));
            visit::visit_expr(self, expr);
        }

        fn visit_attribute(&mut self, _: &Attribute) {
            self.0 = false;
        }

        fn visit_item(&mut self, _: &Item) {
            self.0 = false;
        }

        fn visit_macro(&mut self, _: &Macro) {
            self.0 = false;
        }
    }

    let mut check = Check(true);
    check.visit_expr(call);
    check.0
}
