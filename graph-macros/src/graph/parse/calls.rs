//! Lets rustc decide whether a call that is made for its value changes what outlives the function.
//!
//! It does if it borrows that mutably and gives a plain value. One that hands the borrow on may be an
//! accessor, so there its name decides. The call gets an unreachable copy, which is type-checked but
//! not borrow-checked, and from which the runtime's `CallTypes` takes the answer.

use super::changes::{Change, Reach, is_borrow, root, variable};
use super::{Parser, Variables, closures};
use crate::graph::forms::ungrouped;
use crate::graph::model::CallCheck;
use crate::graph::operation;
use crate::support::{generated_at, is_listed, local};
use proc_macro2::Ident;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprField, ExprIndex, ExprUnary, Item, Macro};

/// Common functions that change nothing, whose copies would only clutter the expansion.
const HARMLESS: &str = "as_deref as_ref as_slice clone div_ceil drop expect first get into_iter is_empty \
    is_none is_some iter last len max min size_of_val then_some to_vec unwrap";
/// Words in the name of a function that moves its state on, whatever it hands out.
const CHANGES: &str = "acquire advance alloc allocate alternate append claim cycle exchange flip grow \
    next ping pingpong pop push reserve rotate shift step swap switch take tick toggle turn";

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
        let is_harmless = text.starts_with(char::is_uppercase)
            || text.split('_').any(|word| word == "mut")
            || is_listed(&text, HARMLESS);
        let mut copy = (!is_harmless && can_copy(expr)).then(|| expr.clone())?;
        let mut places = Vec::new();
        self.variables.borrowed_by(&mut copy, &mut places);
        let types = (!places.is_empty()).then(|| self.fresh("call"))?;
        for place in places {
            let span = generated_at(place.span());
            // A field may be packed.
            let raw = matches!(ungrouped(place), Expr::Field(_))
                .then(|| quote_spanned!(span=> raw const));
            *place = Expr::Verbatim(quote_spanned!(span=> (*#types.watch(&#raw #place))));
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
        let is_place = matches!(argument, Expr::Path(_) | Expr::Field(_));
        if (is_place || is_borrow(argument)) && self.may_lend(argument) {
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
            && self.local_reach(&name) != Some(Reach::Holder)
            && !self.is_memory(&name)
            && self.is_copyable(&name)
            && self.outlives(value, 1)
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
            self.0 &= call.path.is_ident("format") && !text.contains(['|', '!']);
        }
    }

    let mut check = Check(true);
    check.visit_expr(call);
    check.0
}
