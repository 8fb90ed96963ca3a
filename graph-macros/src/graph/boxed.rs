//! The signature of a `#[cuda_graph(boxed)]` function.
//!
//! An `impl Operation` captures every lifetime by itself, but a `BoxedOperation` has to name one that
//! all parameters outlive. Elided lifetimes become that one, so the result matches a trait method
//! written by hand as `fn f<'a>(&'a self, x: &'a mut X) -> BoxedOperation<'a>`.

use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{FnArg, GenericParam, Lifetime, ReceiverKind, Signature, Type, parse_quote};

/// Adds the lifetime to `signature`, and returns it.
pub fn add_lifetime(signature: &mut Signature) -> Lifetime {
    let lifetime: Lifetime = parse_quote!('operation);
    let generics = &mut signature.generics;
    let outlives = generics.params.iter().filter_map(|it| match it {
        GenericParam::Lifetime(own) => Some(own.lifetime.to_token_stream()),
        GenericParam::Type(own) => Some(own.ident.to_token_stream()),
        GenericParam::Const(_) => None,
    });
    let mut outlives: Vec<_> = outlives.collect();
    generics.params.insert(0, parse_quote!(#lifetime));
    for input in &mut signature.inputs {
        match input {
            FnArg::Typed(input) => Elided(&lifetime).visit_type_mut(&mut input.ty),
            FnArg::Receiver(receiver) => match &mut receiver.kind {
                ReceiverKind::Reference(_, own, _) => _ = own.get_or_insert(lifetime.clone()),
                _ => {
                    Elided(&lifetime).visit_receiver_mut(receiver);
                    outlives.push(quote!(Self));
                }
            },
        }
    }
    for name in outlives {
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote!(#name: #lifetime));
    }
    lifetime
}

struct Elided<'a>(&'a Lifetime);

impl VisitMut for Elided<'_> {
    fn visit_type_mut(&mut self, of: &mut Type) {
        let lifetime = self.0;
        match of {
            // What lies behind a reference outlives it, and may be invariant.
            Type::Reference(reference) => {
                self.visit_lifetime_mut(reference.lifetime.get_or_insert(lifetime.clone()));
            }
            Type::ImplTrait(unnamed) => {
                visit_mut::visit_type_impl_trait_mut(self, unnamed);
                unnamed.bounds.push(parse_quote!(#lifetime));
            }
            Type::TraitObject(_)
            | Type::Path(_)
            | Type::Tuple(_)
            | Type::Array(_)
            | Type::Group(_)
            | Type::Paren(_) => {
                visit_mut::visit_type_mut(self, of);
            }
            _ => {}
        }
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = self.0.clone();
        }
    }

    /// The lifetimes in `Fn(&T)` are that function's own.
    fn visit_parenthesized_generic_arguments_mut(
        &mut self,
        _: &mut syn::ParenthesizedGenericArguments,
    ) {
    }
}
