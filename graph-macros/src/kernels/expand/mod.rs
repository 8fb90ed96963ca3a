//! Writes the module's description, a function for each kernel and a `Symbol` for each variable.
//!
//! Inside each item the runtime's private module is `__rt`, which keeps the lines short.

mod function;
mod twin;

use super::model::*;
use crate::support::{name_of, source_text};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{LitStr, Type};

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
        import: quote!(use #runtime::__private as __rt;),
    };
    let import = &expander.import;

    let path = match &options.origin {
        None | Some((Origin::Code, _)) => "code".to_owned(),
        Some((_, Given::Literal(path))) => path.value(),
        Some((_, Given::Expression(expression))) => source_text(expression),
    };
    let dynamic_parallelism = options.dynamic_parallelism;
    let attributes = &block.attributes;
    let signatures = block
        .kernels
        .iter()
        .map(|kernel| expander.signature(kernel));
    let listed = block.kernels.iter().map(|Kernel { item, .. }| {
        let configurations = item.configurations();
        let name = signature_name(item);
        quote!(#(#configurations)* #name)
    });
    let descriptions = block
        .variables
        .iter()
        .map(|variable| expander.description(variable));
    let functions = block.kernels.iter().map(|kernel| expander.function(kernel));
    let symbols = block
        .variables
        .iter()
        .map(|variable| expander.symbol(variable));
    let visibility = options.module.as_ref().map(|_| quote!(pub));
    let documentation = format!("The module of `{path}`.");
    quote! {
        #(#attributes)*
        #[doc = #documentation]
        #[allow(non_upper_case_globals, dead_code)]
        #visibility static #module: #runtime::Module = {
            #import
            const __CODE: fn() -> __rt::Code<'static> = || __rt::Code::#code;
            const __KERNELS: &[__rt::Signature] = &[#(#listed),*];
            const __VARIABLES: &[__rt::Variable] = &[#(#descriptions),*];
            unsafe {
                __rt::Module::new(#path, __CODE, #dynamic_parallelism, __KERNELS, __VARIABLES)
            }
        };
        #(#signatures)*
        #(#functions)*
        #(#symbols)*
    }
}

struct Expander<'a> {
    block: &'a Block,
    module: &'a Ident,
    runtime: &'a TokenStream,
    import: TokenStream,
}

/// The constant that describes a kernel.
fn signature_name(item: &Item) -> Ident {
    format_ident!(
        "__SIGNATURE_{}",
        name_of(&item.name),
        span = Span::call_site()
    )
}

/// An item's names in Rust and in C++, and where it is declared.
fn identity(item: &Item) -> [TokenStream; 3] {
    let name = name_of(&item.name);
    let cuda_name = item.cuda_name.as_ref().map_or(name.clone(), LitStr::value);
    let line = quote_spanned!(item.name.span()=> ::core::line!());
    [
        quote!(#name),
        quote!(#cuda_name),
        quote!((::core::file!(), #line)),
    ]
}

impl Expander<'_> {
    /// What the caller's buffer holds.
    fn element(&self, mode: Mode, element: &Type) -> TokenStream {
        let runtime = self.runtime;
        if mode == Mode::Atomic {
            quote!(<#element as #runtime::__private::Atomic>::Plain)
        } else {
            quote!(#element)
        }
    }

    /// The type that callers pass for a parameter that is no slice.
    fn by_value(
        &self,
        Parameter {
            declared, passing, ..
        }: &Parameter,
    ) -> TokenStream {
        let Passing::Table {
            element,
            is_written,
        } = passing
        else {
            return quote!(#declared);
        };
        let runtime = self.runtime;
        let mutability = is_written.then(|| quote!(mut));
        quote_spanned!(declared.span()=> &#mutability [&#mutability #runtime::Slice<#element>])
    }

    fn signature(&self, kernel: &Kernel) -> TokenStream {
        let runtime = self.runtime;
        let import = &self.import;
        let shared = &self.block.attributes;
        let configurations = kernel.item.configurations();
        let name = signature_name(&kernel.item);
        let identity = identity(&kernel.item);
        let parameters = kernel.parameters.iter().map(|parameter| {
            let name = name_of(&parameter.name);
            let declared = self.by_value(parameter);
            let Passing::Pointer { mode, element, .. } = &parameter.passing else {
                return quote!(__rt::value::<#declared>(#name));
            };
            let element = self.element(*mode, element);
            let is_const = matches!(mode, Mode::Read | Mode::RawRead);
            quote!(__rt::pointer::<#element>(#name, #is_const))
        });
        let variables = kernel.variables.iter().map(|(name, writes)| {
            let name = name_of(name);
            quote!((#name, #writes))
        });
        let variables = (!kernel.variables.is_empty()).then(|| quote!(.using(&[#(#variables),*])));
        let unchecked = kernel.parameters.iter().filter(|it| it.is_unchecked);
        let unchecked: Vec<_> = unchecked.map(|it| name_of(&it.name)).collect();
        let unchecked = (!unchecked.is_empty()).then(|| quote!(.trusting(&[#(#unchecked),*])));
        let edges = kernel.edges.as_ref().map(|edges| match edges {
            Edges::Plain => quote!(.with_edges(__rt::DeclaredEdges::Plain)),
            Edges::Own(early) => {
                let early = early.iter().map(name_of);
                quote!(.with_edges(__rt::DeclaredEdges::Own(&[#(#early),*])))
            }
        });
        quote! {
            #(#shared)* #(#configurations)*
            #[allow(non_upper_case_globals)]
            const #name: #runtime::__private::Signature = {
                #import
                const __LIST: &[__rt::Parameter] = &[#(#parameters),*];
                __rt::Signature::new(#(#identity,)* __LIST) #variables #unchecked #edges
            };
        }
    }

    fn description(&self, Variable { item, element, len }: &Variable) -> TokenStream {
        let configurations = item.configurations();
        let identity = identity(item);
        let len = len.as_ref().map_or(quote!(1), |len| quote!(#len));
        quote!(#(#configurations)* __rt::variable::<#element>(#(#identity,)* #len))
    }

    fn symbol(&self, Variable { item, element, .. }: &Variable) -> TokenStream {
        let runtime = self.runtime;
        let module = self.module;
        let shared = &self.block.attributes;
        let attributes = &item.attributes;
        let visibility = &item.visibility;
        let name = &item.name;
        let label = name_of(name);
        quote! {
            #(#shared)* #(#attributes)*
            #visibility static #name: #runtime::kernels::Symbol<#element> =
                unsafe { #runtime::kernels::Symbol::new(&#module, #label) };
        }
    }
}
