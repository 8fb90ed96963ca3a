//! Keeps an `$x:expr` of the user's `macro_rules!` in one piece.
//!
//! Rustc ignores the invisible brackets around it once they have passed through a macro like ours,
//! so that `$x * 2` would turn into `1 + 2 * 2`. Where that can matter, they become real ones.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::Expr;

pub fn keep(tokens: TokenStream) -> TokenStream {
    with_parentheses(&tokens).unwrap_or(tokens)
}

/// `None` if nothing changes, since a group that is made anew has coarser spans.
fn with_parentheses(tokens: &TokenStream) -> Option<TokenStream> {
    let mut trees: Vec<_> = tokens.clone().into_iter().collect();
    let mut has_changed = false;
    for at in 0..trees.len() {
        let TokenTree::Group(group) = &trees[at] else {
            continue;
        };
        let inner = with_parentheses(&group.stream());
        let (delimiter, span) = match could_part(group, trees[..at].last(), trees.get(at + 1)) {
            true => (Delimiter::Parenthesis, Span::mixed_site()),
            false if inner.is_some() => (group.delimiter(), group.span()),
            false => continue,
        };
        let mut new = Group::new(delimiter, inner.unwrap_or_else(|| group.stream()));
        new.set_span(span.located_at(group.span()));
        (trees[at], has_changed) = (new.into(), true);
    }
    has_changed.then(|| trees.into_iter().collect())
}

/// Whether an invisible group has a neighbour that could take a part of it.
fn could_part(group: &Group, before: Option<&TokenTree>, after: Option<&TokenTree>) -> bool {
    let is_operator = |tree: Option<&TokenTree>| match tree {
        Some(TokenTree::Punct(mark)) => !matches!(mark.as_char(), ',' | ';' | ':'),
        Some(TokenTree::Ident(word)) => word == "as" || word == "mut",
        _ => false,
    };
    let is_postfix = match after {
        Some(TokenTree::Punct(mark)) => matches!(mark.as_char(), '.' | '?'),
        Some(TokenTree::Group(next)) => next.delimiter() != Delimiter::Brace,
        _ => false,
    };
    group.delimiter() == Delimiter::None
        && match syn::parse2(group.stream()) {
            Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_) | Expr::Closure(_)) => {
                is_postfix || is_operator(before) || is_operator(after)
            }
            Ok(Expr::Unary(_) | Expr::Reference(_)) => is_postfix,
            _ => false,
        }
}
