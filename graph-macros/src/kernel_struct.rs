//! `#[derive(KernelStruct)]`.

use crate::support::name_of;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DataStruct, DeriveInput, Fields, Type, parse_quote};

pub fn expand(item: TokenStream, runtime: &TokenStream) -> syn::Result<TokenStream> {
    let mut item = syn::parse2::<DeriveInput>(item)?;
    let Data::Struct(DataStruct {
        fields: Fields::Named(fields),
        ..
    }) = &item.data
    else {
        return Err(syn::Error::new_spanned(
            item.ident,
            "`KernelStruct` needs a struct with named fields, which are matched with the C++ \
             struct's",
        ));
    };
    if let Some(field) = fields.named.iter().find(|field| is_host_slice(&field.ty)) {
        return Err(syn::Error::new_spanned(
            &field.ty,
            "this is a slice of the host's memory; write `&Slice<T>` or `&mut Slice<T>`",
        ));
    }
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#runtime::Plain));
    }
    let name = &item.ident;
    let visibility = &item.vis;
    let generics = &item.generics;
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let label = name_of(name);
    let twin = format_ident!("{}Twin", name);
    let documentation =
        format!("A [`{label}`] as a kernel's twin gets it, with slices of the host.");
    let members: Vec<_> = fields.named.iter().flat_map(|field| &field.ident).collect();
    let labels = members.iter().map(|member| name_of(member));
    let types: Vec<_> = fields.named.iter().map(|field| &field.ty).collect();
    let visibilities = fields.named.iter().map(|field| &field.vis);
    // `Self::ALIGN` would find a constant of the user's first.
    let this = quote!(<Self as __rt::Argument>);
    let offset = |index: usize| quote!(__rt::field_offset(#this::FIELDS, #index));
    let offsets: Vec<_> = (0..members.len()).map(offset).collect();
    let end = offset(members.len());
    Ok(quote! {
        #[doc = #documentation]
        #[allow(dead_code, missing_docs, non_snake_case)]
        #visibility struct #twin #generics #where_clause {
            #(#visibilities #members: #runtime::__private::Twin<#types>),*
        }

        const _: () = {
            use #runtime::__private as __rt;

            unsafe impl #impl_generics __rt::Argument for #name #type_generics #where_clause {
                const FIELDS: &'static [(usize, usize)] = &[#(__rt::field_layout::<#types>()),*];
                const ALIGN: usize =
                    __rt::struct_align(#this::FIELDS, ::core::mem::align_of::<Self>());
                const TYPE: __rt::Type = __rt::Type::Struct {
                    name: #label,
                    size: #end.next_multiple_of(#this::ALIGN),
                    fields: &[#((#labels, #offsets, <#types as __rt::Argument>::TYPE)),*],
                };
                type Twin = #twin #type_generics;

                #[inline(always)]
                fn pack(&self, __packer: &mut __rt::Packer<'_>, __at: usize) {
                    #(__rt::Argument::pack(&self.#members, __packer, __at + const { #offsets });)*
                }

                unsafe fn unpack(
                    __bytes: &[u8],
                    __rest: &mut __rt::TwinArguments<'_>,
                ) -> Self::Twin {
                    #twin {
                        #(#members: unsafe {
                            <#types as __rt::Argument>::unpack(&__bytes[#offsets..], __rest)
                        }),*
                    }
                }
            }
        };
    })
}

/// Whether it is `&[T]`, which declarations have and structs must not, or a table of those.
fn is_host_slice(of: &Type) -> bool {
    let Type::Reference(reference) = of else {
        return false;
    };
    match &*reference.elem {
        Type::Slice(slice) => matches!(*slice.elem, Type::Path(_)) || is_host_slice(&slice.elem),
        _ => false,
    }
}
