//! Looks for changes in the arguments of well-known macros, which are expressions like any others.

use super::Parser;
use crate::graph::forms;
use crate::support::{generated_at, is_listed};
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Token};

/// These give a value, whose type inference may need, so they are rewritten where they stand.
pub const BUILDERS: &str = "format matches vec";
/// These may print their own source, so they stay as they are, after an unreachable copy.
const REPORTERS: &str = "assert assert_eq assert_ne debug debug_assert debug_assert_eq \
    debug_assert_ne ensure eprint eprintln error info print println trace warn";

/// Each argument that is an expression, after the tokens that lead up to it; and the rest.
fn arguments(input: ParseStream<'_>) -> syn::Result<(Vec<(TokenStream, Expr)>, TokenStream)> {
    let ends = |at: ParseStream<'_>| at.is_empty() || at.peek(Token![,]) || at.peek(Token![;]);
    let (mut found, mut between, mut is_start) = (Vec::new(), TokenStream::new(), true);
    while !input.is_empty() {
        let ahead = input.fork();
        if is_start && ahead.parse::<Expr>().is_ok() && ends(&ahead) {
            found.push((std::mem::take(&mut between), input.parse()?));
        } else {
            is_start = ends(input);
            between.extend([input.parse::<TokenTree>()?]);
        }
    }
    Ok((found, between))
}

impl Parser<'_> {
    /// Returns the statement that must precede the macro, if one must.
    pub(super) fn check_macro(&mut self, call: &mut Macro) -> Option<TokenStream> {
        let name = forms::macro_name(call);
        let is_builder = is_listed(&name, BUILDERS);
        if !is_builder && !is_listed(&name, REPORTERS) {
            return None;
        }
        let (arguments, rest) = call.parse_body_with(arguments).ok()?;
        let (mut tokens, earlier) = (TokenStream::new(), self.changes.len());
        for (before, mut argument) in arguments {
            match &mut argument {
                Expr::Assign(named) => self.check_in_place(&mut named.right),
                other => self.check_in_place(other),
            }
            tokens.extend([before, argument.into_token_stream()]);
        }
        tokens.extend(rest);
        if self.changes[earlier..].iter().all(|it| it.call.is_none()) {
            return None;
        }
        if is_builder {
            call.tokens = tokens;
            return None;
        }
        let copy = Macro {
            tokens,
            ..call.clone()
        };
        Some(quote_spanned!(generated_at(call.span())=> if false { loop {} #copy; }))
    }
}
