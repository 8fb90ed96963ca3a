//! `#[derive(Plain)]`.

use crate::support::{Errors, mentions, name_of};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataStruct, DeriveInput, Fields, parse_quote};

/// After an error the trait is still implemented, so that the type's users add no more.
pub fn expand(item: TokenStream, runtime: &TokenStream) -> syn::Result<TokenStream> {
    let mut item = syn::parse2::<DeriveInput>(item)?;
    let mut errors = Errors::default();
    let name = &item.ident;
    let fields: Vec<_> = match &item.data {
        Data::Struct(DataStruct {
            fields: Fields::Named(fields),
            ..
        }) => fields.named.iter().collect(),
        _ => Vec::new(),
    };
    let reprs = item
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("repr"));
    let is_repr_c = reprs.flat_map(mentions).any(|word| word == "C");
    if fields.is_empty() {
        errors.at(
            name,
            "`Plain` needs a struct with named fields, which are matched with the C++ struct's",
        );
    } else if !is_repr_c {
        errors.at(
            name,
            "Rust may reorder these fields, unlike C++; add `#[repr(C)]`",
        );
    }
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#runtime::Plain));
    }
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let members: Vec<_> = fields.iter().flat_map(|field| &field.ident).collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let label = name_of(name);
    let labels = members.iter().map(|member| name_of(member));
    Ok(quote! {
        #errors
        unsafe impl #impl_generics #runtime::Plain for #name #type_generics #where_clause {
            const TYPE: #runtime::__private::Type = #runtime::__private::Type::Struct {
                name: #label,
                size: ::core::mem::size_of::<Self>(),
                fields: &[#((
                    #labels,
                    ::core::mem::offset_of!(Self, #members),
                    <#types as #runtime::Plain>::TYPE,
                )),*],
            };

            #[inline]
            fn write_bytes(&self, bytes: &mut [u8]) {
                #(<#types as #runtime::Plain>::write_bytes(
                    &{ self.#members },
                    &mut bytes[::core::mem::offset_of!(Self, #members)..],
                );)*
            }
        }
    })
}
