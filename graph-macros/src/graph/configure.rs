//! Resolves `#[cfg_attr(.., stream(a))]` and the like, before anything else reads the function.
//!
//! Only rustc knows whether a predicate holds. So the function is written out twice, under
//! `#[cfg(predicate)]` and under its negation, each with `#[cuda_graph]` on it again. Rustc expands
//! the one that it keeps, which has one undecided predicate less.

use super::forms;
use crate::support::mentions;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use std::collections::BTreeSet;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Item, ItemFn, LitBool, Meta, Token, parse_quote};

pub enum Configured {
    /// What to emit instead of an expansion.
    Undecided(TokenStream),
    Decided {
        function: TokenStream,
        /// The names in the annotations that are configured out. Such a stream counts as used.
        inactive_names: BTreeSet<String>,
    },
}

pub fn resolve(arguments: &TokenStream, item: TokenStream, runtime: &TokenStream) -> Configured {
    let mut inactive_names = BTreeSet::new();
    let parsed = mentions(&item)
        .contains("cfg_attr")
        .then(|| syn::parse2::<ItemFn>(item.clone()));
    let Some(Ok(function)) = parsed else {
        return Configured::Decided {
            function: item,
            inactive_names,
        };
    };
    let mut undecided = None;
    let decided = rewrite(&function, |conditional| {
        if conditional.predicate.to_string() != "false" {
            undecided.get_or_insert(conditional.predicate);
        }
        inactive_names.extend(mentions(&conditional.attributes));
        Some(Vec::new())
    });
    let Some(predicate) = undecided else {
        return Configured::Decided {
            function: decided,
            inactive_names,
        };
    };
    let text = predicate.to_string();
    let has_predicate = |conditional: &CfgAttr| conditional.predicate.to_string() == text;
    let if_true = rewrite(&function, |conditional| {
        let attributes = conditional.attributes.iter();
        has_predicate(&conditional).then(|| attributes.map(|meta| parse_quote!(#[#meta])).collect())
    });
    let if_false = rewrite(&function, |conditional| {
        let attributes = &conditional.attributes;
        has_predicate(&conditional).then(|| vec![parse_quote!(#[cfg_attr(false, #attributes)])])
    });
    Configured::Undecided(quote! {
        #[cfg(#predicate)] #[#runtime::cuda_graph(#arguments)] #if_true
        #[cfg(not(#predicate))] #[#runtime::cuda_graph(#arguments)] #if_false
    })
}

/// The arguments of a `cfg_attr`.
struct CfgAttr {
    predicate: TokenStream,
    attributes: Punctuated<Meta, Token![,]>,
}

impl CfgAttr {
    /// `None` unless this is a `cfg_attr` with an annotation in it, at any depth.
    fn with_annotation(meta: &Meta) -> Option<Self> {
        let list = meta.require_list().ok()?;
        list.path.is_ident("cfg_attr").then_some(())?;
        let parsed = list.parse_args_with(Self::parse).ok()?;
        let has_annotation = (parsed.attributes.iter()).any(|inner| {
            forms::is_annotation_path(inner.path()) || Self::with_annotation(inner).is_some()
        });
        has_annotation.then_some(parsed)
    }

    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let predicate = match input.peek(LitBool) {
            true => input.parse::<LitBool>()?.into_token_stream(),
            false => input.parse::<Meta>()?.into_token_stream(),
        };
        input.parse::<Token![,]>()?;
        Ok(Self {
            predicate,
            attributes: Punctuated::parse_terminated(input)?,
        })
    }
}

/// The function, with each conditional annotation replaced by what `replace` gives, if anything.
fn rewrite(
    function: &ItemFn,
    replace: impl FnMut(CfgAttr) -> Option<Vec<Attribute>>,
) -> TokenStream {
    let mut function = function.clone();
    Rewriter(replace).visit_block_mut(&mut function.block);
    function.into_token_stream()
}

struct Rewriter<F>(F);

impl<F: FnMut(CfgAttr) -> Option<Vec<Attribute>>> VisitMut for Rewriter<F> {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        for attribute in std::mem::take(attributes) {
            let replacement = CfgAttr::with_annotation(&attribute.meta).and_then(&mut self.0);
            attributes.extend(replacement.unwrap_or_else(|| vec![attribute]));
        }
    }

    /// A graph function inside this one resolves its own.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}
