//! What all three macros need.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use std::collections::BTreeSet;
use std::fmt::Display;
use syn::ext::IdentExt;

/// The path of `graph-runtime`, under whatever name the user's manifest gives it.
pub fn runtime_path() -> TokenStream {
    match crate_name("graph-runtime") {
        Ok(FoundCrate::Name(name)) => syn::parse_str(&format!("::r#{name}"))
            .ok()
            .filter(|_| name != "graph_runtime"),
        _ => None,
    }
    .unwrap_or_else(|| quote!(::graph_runtime))
}

/// Gathers mistakes, so that independent ones are reported together.
#[derive(Default)]
pub struct Errors(Vec<syn::Error>);

impl Errors {
    pub fn at(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(tokens, message));
    }

    pub fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl ToTokens for Errors {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}

/// A local variable that the user's code cannot see.
pub fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Where errors should point, for tokens that lints should know to be generated.
pub fn generated_at(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

pub fn name_of(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Whether `name` is among the words of `list`.
pub fn is_listed(name: &str, list: &str) -> bool {
    list.split_whitespace().any(|word| word == name)
}

/// Every identifier in `tokens`, at any depth.
pub fn mentions(tokens: &impl ToTokens) -> BTreeSet<String> {
    let (mut names, mut unread) = (BTreeSet::new(), vec![tokens.to_token_stream()]);
    while let Some(tokens) = unread.pop() {
        for token in tokens {
            match token {
                TokenTree::Ident(ident) => drop(names.insert(name_of(&ident))),
                TokenTree::Group(group) => unread.push(group.stream()),
                _ => {}
            }
        }
    }
    names
}

/// The end of a message about an unknown name: the likely one, or else all of them.
pub fn suggestion(unknown: &str, known: &[String]) -> String {
    let distance = |name: &&String| strsim::damerau_levenshtein(unknown, name);
    match known
        .iter()
        .min_by_key(distance)
        .filter(|name| distance(name) <= unknown.len() / 3)
    {
        Some(close) => format!("did you mean `{close}`?"),
        None => format!(
            "expected {}",
            known
                .iter()
                .map(|name| format!("`{name}`"))
                .collect::<Vec<_>>()
                .join(" or ")
        ),
    }
}

/// The tokens as the user wrote them, where the compiler can tell.
pub fn source_text(tokens: &impl ToTokens) -> String {
    tokens
        .to_token_stream()
        .to_string()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
