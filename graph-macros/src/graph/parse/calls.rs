//! Lets rustc decide whether a call that is made for its value changes what outlives the function.
//!
//! It does if it borrows that mutably and gives a plain value. One that hands the borrow on may be an
//! accessor, so there its name decides. The call gets an unreachable copy, which is type-checked but
//! not borrow-checked, and from which the runtime's `CallTypes` takes the answer. One that is
//! given a closure cannot be copied, and is taken for a change if it is also given a whole `&mut`.

use super::changes::{Change, Reach, is_borrow, is_mutator, root, variable};
use super::{Parser, Variables, closures, macros};
use crate::graph::forms::{self, ungrouped};
use crate::graph::model::CallCheck;
use crate::graph::operation;
use crate::support::{generated_at, is_listed, local};
use proc_macro2::Ident;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{
    Attribute, Expr, ExprField, ExprGroup, ExprIndex, ExprMethodCall, ExprParen, ExprTry,
    ExprUnary, Item, Macro,
};

/// Common functions that change nothing, whose copies would only clutter the expansion.
const HARMLESS: &str = "as_deref as_ref as_slice clone div_ceil drop expect first get into_iter \
    is_empty is_none is_some iter last len max min size_of_val then_some to_vec unwrap";
/// Words in the name of a function that moves its state on, whatever it hands out.
const CHANGES: &str = "acquire advance alloc allocate alternate append claim cycle exchange flip grow \
    next ping pingpong pop push reserve rotate shift step swap switch take tick toggle turn";

pub(super) fn is_harmless(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
        || name.split('_').any(|word| word == "mut")
        || is_listed(name, HARMLESS)
}

pub(super) struct CallCopy {
    types: Ident,
    copy: Expr,
}

impl CallCopy {
    /// Puts the copy beside `call`, so that what inference knows of one's value holds for both.
    pub fn attach(self, call: &mut Expr, is_operand: bool) {
        let (Self { types, copy }, option) = (self, quote!(::core::option::Option));
        let span = generated_at(call.span());
        let copy = quote_spanned! {span=>
            if false { loop {} #option::Some(#copy) } else { #option::None }
        };
        *call = Expr::Verbatim(match is_operand {
            // The type that `&` expects would rule out a coercion, and does not get into a tuple.
            true => quote_spanned!(span=> (#types.check(#call, #copy),).0),
            false => quote_spanned!(span=> #types.check(#call, #copy)),
        });
    }
}

impl Parser<'_> {
    /// The copy of `expr`, if it is a call that only its types can clear.
    pub(super) fn copy_call(&mut self, expr: &Expr) -> Option<CallCopy> {
        let is_call = matches!(expr, Expr::Call(_) | Expr::MethodCall(_));
        // rustc learns too late whether a closure, and so an adapter that holds it, can be cloned.
        if !is_call || closures::is_adapter(expr) || self.has_certain_change() {
            return None;
        }
        let text = operation::name(expr);
        let mut copy = (!is_harmless(&text)).then(|| expr.clone())?;
        let mut places = Vec::new();
        self.variables.borrowed_by(&mut copy, &mut places);
        let can_copy = !places.is_empty() && can_copy(expr);
        let (places, unseen): (Vec<_>, Vec<_>) =
            (places.into_iter()).partition(|it| can_copy && self.variables.can_watch(it));
        let is_whole_state = |place: &&mut Expr| {
            variable(place).is_some_and(|name| self.variables.is_outer_state(&name))
        };
        if closures::is_given_closure(expr) && unseen.iter().any(is_whole_state) {
            self.note_change(text, expr.span());
            return None;
        }
        let types = (!places.is_empty()).then(|| self.fresh("call"))?;
        for place in places {
            self.variables.watch(place, &types);
        }
        self.copies_calls = true;
        let is_named = text.split('_').any(|word| is_listed(word, CHANGES));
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
    fn can_watch(&self, place: &Expr) -> bool {
        let is_whole = variable(place).is_some();
        variable(root(place).0).is_some_and(|name| {
            // The copy would capture all of a holder, where the call captures only a part.
            let captures_more =
                !is_whole && self.holder_of(place).is_some() && self.is_captured(&name);
            self.is_copyable(&name, is_whole) && !captures_more
        })
    }

    /// Puts the place, or else the holder that it is in, behind the runtime's `Watched`.
    fn watch(&self, mut place: &mut Expr, types: &Ident) {
        let is_holder = self.holder_of(place).is_some();
        while is_holder && variable(place).is_none() {
            place = match place {
                Expr::Field(ExprField { base: inner, .. })
                | Expr::Index(ExprIndex { expr: inner, .. })
                | Expr::Unary(ExprUnary { expr: inner, .. })
                | Expr::MethodCall(ExprMethodCall {
                    receiver: inner, ..
                })
                | Expr::Try(ExprTry { expr: inner, .. })
                | Expr::Paren(ExprParen { expr: inner, .. })
                | Expr::Group(ExprGroup { expr: inner, .. }) => inner,
                _ => return,
            };
        }
        let span = generated_at(place.span());
        // A field may be packed.
        let raw =
            matches!(ungrouped(place), Expr::Field(_)).then(|| quote_spanned!(span=> raw const));
        let watch = local(if is_holder { "watch_holder" } else { "watch" });
        *place = Expr::Verbatim(quote_spanned!(span=> (*#types.#watch(&#raw #place))));
    }

    /// The reach of the variable that `place` is in, if that is the call's own but may hold borrows.
    fn holder_of(&self, place: &Expr) -> Option<Reach> {
        let reach = self.local_reach(&variable(root(place).0)?);
        reach.filter(|it| matches!(it, Reach::Holder | Reach::Wrapper))
    }

    /// Collects the places that `call` may borrow mutably, and that outlive the function's call.
    fn borrowed_by<'e>(&self, call: &'e mut Expr, places: &mut Vec<&'e mut Expr>) {
        let changes_own_holder = matches!(call, Expr::MethodCall(call)
            if is_mutator(call) && self.holder_of(&call.receiver).is_some());
        let (callee, arguments) = match call {
            Expr::MethodCall(call) => (&mut *call.receiver, &mut call.args),
            Expr::Call(call) => (&mut *call.func, &mut call.args),
            _ => return,
        };
        if !changes_own_holder && self.may_lend(callee) {
            places.push(callee);
        }
        for argument in arguments {
            self.lent_in(argument, places);
        }
    }

    fn lent_in<'e>(&self, argument: &'e mut Expr, places: &mut Vec<&'e mut Expr>) {
        let is_place = matches!(argument, Expr::Path(_) | Expr::Field(_));
        if (is_place || is_borrow(argument)) && self.may_lend(argument) {
            return places.push(argument);
        }
        let parts: Vec<_> = match argument {
            Expr::Reference(it) if it.mutability.is_some() && self.may_lend(&it.expr) => {
                return places.push(&mut it.expr);
            }
            Expr::Call(call) if operation::name(&call.func).starts_with(char::is_uppercase) => {
                call.args.iter_mut().collect()
            }
            Expr::Struct(value) => (value.fields.iter_mut())
                .filter(|field| field.colon_token.is_some() || self.may_lend(&field.expr))
                .map(|field| {
                    field.colon_token.get_or_insert_default();
                    &mut field.expr
                })
                .collect(),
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
        let is_exclusive = is_borrow(base)
            || self.is_borrowed_item(base)
            || variable(base).is_some() && self.may_be_exclusive(&name);
        is_exclusive
            && !self.is_memory(&name)
            && (self.outlives(value, 1) || self.holder_of(value) == Some(Reach::Wrapper))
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

        fn visit_macro(&mut self, call: &Macro) {
            let text = call.tokens.to_string();
            self.0 &=
                is_listed(&forms::macro_name(call), macros::BUILDERS) && !text.contains(['|', '!']);
        }
    }

    let mut check = Check(true);
    check.visit_expr(call);
    check.0
}
