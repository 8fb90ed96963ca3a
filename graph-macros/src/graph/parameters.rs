//! Moves a function's parameters into its body, as `async fn` does.
//!
//! The body is a closure, which captures only what it uses. An unused guard would otherwise be
//! dropped when the function returns its operation, before the body has run.

use super::forms;
use crate::support::local;
use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::{FnArg, Pat, PatType, ReceiverKind, Signature, Type, parse_quote};

const SCALARS: [&str; 16] = [
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32",
    "u64", "u128", "usize",
];

/// Leaves plain names in the signature, and returns the statements that start the body.
pub fn move_into_body(signature: &mut Signature) -> TokenStream {
    let inputs = signature.inputs.iter_mut().enumerate();
    let statements = inputs.filter_map(|(index, input)| match input {
        FnArg::Receiver(receiver) if !matches!(receiver.kind, ReceiverKind::Reference(..)) => {
            // `self` cannot be bound again. The closure drops it, after the other parameters.
            let name = receiver.self_token;
            Some(quote_spanned!(Span::mixed_site()=> let _ = &#name;))
        }
        FnArg::Typed(input) if may_need_drop(&input.ty) => Some(rebind(index, input)),
        _ => None,
    });
    statements.collect()
}

fn rebind(index: usize, input: &mut PatType) -> TokenStream {
    let attributes = input.attrs.clone();
    // Lints are about the variables of the pattern, which moves.
    input.attrs.retain(forms::is_configuration);
    let (conditions, pattern) = (&input.attrs, input.pat.clone());
    match &mut *input.pat {
        Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
            plain.mutability = None;
            quote_spanned!(Span::mixed_site()=> #(#attributes)* let #pattern = #plain;)
        }
        // A pattern such as `_` or `(a, _)` leaves a part behind, which the first `let` keeps.
        other => {
            let whole = local(&format!("argument_{index}"));
            *other = parse_quote!(#whole);
            quote_spanned! {Span::mixed_site()=>
                #(#conditions)* let mut #whole = #whole;
                #(#attributes)* let #pattern = #whole;
            }
        }
    }
}

pub fn may_need_drop(of: &Type) -> bool {
    match of {
        Type::Reference(_) | Type::Ptr(_) => false,
        Type::Path(path) => !SCALARS.iter().any(|scalar| path.path.is_ident(scalar)),
        Type::Tuple(tuple) => tuple.elems.iter().any(may_need_drop),
        Type::Array(array) => may_need_drop(&array.elem),
        Type::Group(group) => may_need_drop(&group.elem),
        _ => true,
    }
}
