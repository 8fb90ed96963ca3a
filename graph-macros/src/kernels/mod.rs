//! `#[cuda_kernels]`: parse, validate, find the files, expand.

mod cpp;
mod expand;
mod files;
mod includes;
mod launchers;
mod model;
mod parameter;
mod parse;
mod validate;

use crate::support::Errors;
use proc_macro2::TokenStream;
use quote::quote;

/// After an error the functions are still emitted, so that their callers keep working.
pub fn expand(arguments: TokenStream, item: TokenStream, runtime: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let options = parse::options(arguments, &mut errors);
    let mut block = parse::block(item, &mut errors);
    validate::check(&mut block, &mut errors);
    let code = files::embed(&options, &mut errors);
    let items = expand::block(&options, &block, code, runtime);
    quote!(#errors #items)
}
