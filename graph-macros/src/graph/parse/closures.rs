//! What becomes of a closure in host code, which says how its body can be checked for changes.

use super::variables::{Copyable, ScopeStart};
use crate::graph::operation;
use crate::support::is_listed;
use syn::Expr;

/// The standard library's methods that put a closure into an iterator.
const ADAPTERS: &str = "filter filter_map flat_map map map_while";
/// Those that are done with their closure, and with their receiver's, when they return.
const CONSUMERS: &str = "all and_then any binary_search_by collect count extend find find_map fold \
    for_each from_fn is_none_or is_some_and map_or map_or_else max max_by_key min min_by_key \
    partition_point position product retain sum then try_fold try_for_each unwrap_or_else";
/// Those that pass their receiver's closures on.
const RELAYS: &str = "chain enumerate rev skip step_by take zip";

fn is_call_of(expr: &Expr, names: &str) -> bool {
    matches!(expr, Expr::Call(_) | Expr::MethodCall(_)) && is_listed(&operation::name(expr), names)
}

pub fn is_adapter(expr: &Expr) -> bool {
    is_call_of(expr, ADAPTERS)
}

pub fn is_consumer(expr: &Expr) -> bool {
    is_call_of(expr, CONSUMERS)
}

/// Whether this is a call of the user's own that has a closure for an argument.
pub fn is_given_closure(expr: &Expr) -> bool {
    let arguments = match expr {
        Expr::Call(call) => &call.args,
        Expr::MethodCall(call) => &call.args,
        _ => return false,
    };
    arguments.iter().any(|it| matches!(it, Expr::Closure(_)))
        && ClosureUse::Unknown.within(expr) == ClosureUse::Unknown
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
            false if is_consumer(expr) => Self::Consumed,
            false if self == Self::Consumed && is_call_of(expr, RELAYS) => Self::Consumed,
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
            closure: Some(start),
            is_library: outer.is_library || self == Self::Library,
        }
    }
}
