//! `#[derive(Plain)]`.

use crate::support::name_of;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DataStruct, DeriveInput, Error, Fields, parse_quote};

pub fn expand(item: TokenStream, runtime: &TokenStream) -> syn::Result<TokenStream> {
    let mut item: DeriveInput = syn::parse2(item)?;
    let name = &item.ident;
    let fields = match &item.data {
        Data::Struct(DataStruct {
            fields: Fields::Named(fields),
            ..
        }) if !fields.named.is_empty() => &fields.named,
        _ => {
            return Err(Error::new_spanned(
                name,
                "`Plain` needs a struct with named fields, which are matched with the C++ \
                 struct's",
            ));
        }
    };
    let reprs = item
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("repr"));
    if !reprs
        .flat_map(|repr| crate::support::mentions(&repr.meta.to_token_stream()))
        .any(|word| word == "C")
    {
        return Err(Error::new_spanned(
            name,
            "Rust may reorder these fields, unlike C++; add `#[repr(C)]`",
        ));
    }
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#runtime::Plain));
    }
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let members: Vec<_> = fields.iter().flat_map(|field| &field.ident).collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let (label, labels) = (name_of(name), members.iter().map(|member| name_of(member)));
    Ok(quote! {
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
