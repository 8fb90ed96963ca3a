//! Writes the module's description, a function for each kernel and a `Symbol` for each variable.

mod function;
mod twin;

use super::model::*;
use crate::support::name_of;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Type;

pub fn block(
    options: &Options,
    block: &Block,
    code: TokenStream,
    runtime: &TokenStream,
) -> TokenStream {
    let mut items = block
        .kernels
        .iter()
        .map(|kernel| &kernel.item)
        .chain(block.variables.iter().map(|variable| &variable.item));
    let private_name = items
        .next()
        .map(|first| format_ident!("__KERNELS_{}", name_of(&first.name)));
    let Some(module) = options.module.clone().or(private_name) else {
        return TokenStream::new();
    };
    let expander = Expander {
        block,
        module: &module,
        runtime,
        private: quote!(#runtime::__private),
    };
    let Expander { private, .. } = &expander;

    let file = options
        .origin
        .as_ref()
        .filter(|(origin, _)| *origin != Origin::Code);
    let path = file.map_or("code".to_owned(), |(_, path)| path.value());
    let (dynamic_parallelism, attributes) = (options.dynamic_parallelism, &block.attributes);
    let signatures = block
        .kernels
        .iter()
        .map(|kernel| expander.signature(kernel));
    let descriptions = block
        .variables
        .iter()
        .map(|variable| expander.description(variable));
    let functions = block.kernels.iter().map(|kernel| expander.function(kernel));
    let symbols = block
        .variables
        .iter()
        .map(|variable| expander.symbol(variable));
    let (visibility, documentation) = (
        options.module.as_ref().map(|_| quote!(pub)),
        format!("The module of `{path}`."),
    );
    quote! {
        #(#attributes)*
        #[doc = #documentation]
        #[allow(non_upper_case_globals, dead_code)]
        #visibility static #module: #runtime::Module = {
            const __CODE: #private::Code = #private::Code::#code;
            const __KERNELS: &[#private::Signature] = &[#(#signatures),*];
            const __VARIABLES: &[#private::Variable] = &[#(#descriptions),*];
            unsafe {
                #runtime::Module::new(#path, __CODE, #dynamic_parallelism, __KERNELS, __VARIABLES)
            }
        };
        #(#functions)*
        #(#symbols)*
    }
}

struct Expander<'a> {
    block: &'a Block,
    module: &'a Ident,
    runtime: &'a TokenStream,
    private: TokenStream,
}

impl Expander<'_> {
    /// The start of an item's description: its `#[cfg]`s, and then its first fields.
    fn identity(&self, item: &Item) -> (TokenStream, TokenStream) {
        let configurations = item
            .attributes
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"));
        let name = name_of(&item.name);
        let cuda_name = item
            .cuda_name
            .as_ref()
            .map_or(name.clone(), syn::LitStr::value);
        let line = quote_spanned!(item.name.span()=> ::core::line!());
        (
            quote!(#(#configurations)*),
            quote!(name: #name, cuda_name: #cuda_name, location: (::core::file!(), #line)),
        )
    }

    /// What the caller's buffer holds.
    fn element(&self, mode: Mode, element: &Type) -> TokenStream {
        let private = &self.private;
        if mode == Mode::Atomic {
            quote!(<#element as #private::Atomic>::Plain)
        } else {
            quote!(#element)
        }
    }

    fn signature(&self, kernel: &Kernel) -> TokenStream {
        let (runtime, private) = (self.runtime, &self.private);
        let (configurations, identity) = self.identity(&kernel.item);
        let parameters = kernel.parameters.iter().map(|parameter| {
            let Parameter {
                name,
                declared,
                passing,
            } = parameter;
            let name = name_of(name);
            let Passing::Pointer { mode, element, .. } = passing else {
                let of = quote!(<#declared as #private::Value>::TYPE);
                return quote!((#name, #private::Passing::Value, #of));
            };
            let passing = match mode {
                Mode::Read | Mode::RawRead => quote!(ConstPointer),
                _ => quote!(MutPointer),
            };
            let element = self.element(*mode, element);
            quote!((#name, #private::Passing::#passing, <#element as #runtime::Plain>::TYPE))
        });
        let variables = kernel
            .variables
            .iter()
            .map(|(name, writes)| (name_of(name), writes))
            .map(|(name, writes)| quote!((#name, #writes)));
        quote! {
            #configurations #private::Signature {
                #identity,
                parameters: &[#(#parameters),*],
                variables: &[#(#variables),*],
            }
        }
    }

    fn description(&self, Variable { item, element, len }: &Variable) -> TokenStream {
        let (runtime, private) = (self.runtime, &self.private);
        let (configurations, identity) = self.identity(item);
        let len = len.as_ref().map_or(quote!(1), |len| quote!(#len));
        quote! {
            #configurations #private::Variable {
                #identity,
                element: <#element as #runtime::Plain>::TYPE,
                layout: ::core::alloc::Layout::new::<#element>(),
                len: #len,
            }
        }
    }

    fn symbol(&self, Variable { item, element, .. }: &Variable) -> TokenStream {
        let (runtime, module, shared) = (self.runtime, self.module, &self.block.attributes);
        let (attributes, visibility, name) = (&item.attributes, &item.visibility, &item.name);
        let label = name_of(name);
        quote! {
            #(#shared)* #(#attributes)*
            #visibility static #name: #runtime::Symbol<#element> =
                unsafe { #runtime::Symbol::new(&#module, #label) };
        }
    }
}
