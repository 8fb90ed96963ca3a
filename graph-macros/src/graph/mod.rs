//! `#[cuda_graph]`: configure, parse, validate, analyze, expand.

mod boxed;
mod clock;
mod configure;
mod edges;
mod expand;
mod forms;
mod header;
mod model;
mod operation;
mod parameters;
mod parse;
mod races;
mod reborrow;
mod validate;

use crate::support::Errors;
use configure::Configured;
use proc_macro2::TokenStream;
use quote::quote;

/// After an error the function is still emitted, so that its callers and editors keep working.
pub fn expand(arguments: TokenStream, item: TokenStream, runtime: &TokenStream) -> TokenStream {
    let (item, inactive_names) = match configure::resolve(&arguments, item, runtime) {
        Configured::Undecided(alternatives) => return alternatives,
        Configured::Decided {
            function,
            inactive_names,
        } => (function, inactive_names),
    };
    let mut errors = Errors::default();
    let Some((header, block)) = header::parse(arguments, item.clone(), &mut errors) else {
        return quote!(#errors #item);
    };
    let body = block.and_then(|block| {
        let mut parsed = parse::body(&header, block.clone(), &mut errors);
        let is_expandable =
            validate::check(&header, &block, &inactive_names, &mut parsed, &mut errors);
        races::report(&header, &block, &parsed.body, &mut errors);
        edges::connect(&header, &mut parsed);
        is_expandable.then_some(parsed)
    });
    let function = expand::function(&header, body.as_ref(), runtime);
    // What was dropped after an error may have held the only use of a variable.
    let quiet = (!errors.is_empty()).then(|| quote!(#[allow(unused)]));
    quote!(#errors #quiet #function)
}
