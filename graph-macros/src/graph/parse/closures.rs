//! What becomes of a closure in host code, which says how its body can be checked for changes.

use super::variables::{Copyable, ScopeStart};
use crate::graph::operation;
use crate::support::is_listed;
use syn::Expr;

/// The standard library's methods that put a closure into an iterator.
const ADAPTERS: &str = "filter filter_map flat_map map map_while";
/// Those that are done with their closure, and with their receiver's, when they return.
const CONSUMERS: &str = "all and_then any collect count find_map fold for_each from_fn map_or \
    map_or_else product sum then try_fold try_for_each unwrap_or_else";

fn is_call_of(expr: &Expr, names: &str) -> bool {
    matches!(expr, Expr::Call(_) | Expr::MethodCall(_)) && is_listed(&operation::name(expr), names)
}

pub fn is_adapter(expr: &Expr) -> bool {
    is_call_of(expr, ADAPTERS)
}

/// What an expression does with a closure that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum ClosureUse {
    /// It lives no longer than what it borrows in any case.
    Consumed,
    /// It is kept in an iterator.
    Kept,
    /// It is a library's function or twin, and so not the body's host code.
    Library,
    /// It may have to be a `fn`, which captures nothing.
    Unknown,
}

impl ClosureUse {
    /// `self` is that of the expression around `expr`.
    pub fn within(self, expr: &Expr) -> Self {
        if let Expr::MethodCall(call) = expr
            && let Some(Expr::Closure(closure)) = call.args.last()
            && let ("call", 2, 3) | ("twin", 1, 2) = (
                &*call.method.to_string(),
                call.args.len(),
                closure.inputs.len(),
            )
        {
            return Self::Library;
        }
        match is_adapter(expr) {
            true if self == Self::Consumed => Self::Consumed,
            true => Self::Kept,
            false if is_call_of(expr, CONSUMERS) => Self::Consumed,
            false => Self::Unknown,
        }
    }

    /// The variables that a call's copy may use in a closure that begins at `start`. A copy captures
    /// the variable that it starts from, where the call may capture only what that borrows.
    pub fn narrow(self, outer: Copyable, start: ScopeStart, is_move: bool) -> Copyable {
        let borrows_more = self == Self::Library || self != Self::Consumed && !is_move;
        let may_be_fn = matches!(self, Self::Library | Self::Unknown);
        Copyable {
            from: if borrows_more { start } else { outer.from },
            until: outer.until.or(may_be_fn.then_some(start)),
        }
    }
}
