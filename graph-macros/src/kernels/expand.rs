//! Writes the module's description, a function for each kernel and a `Symbol` for each variable.

use super::model::*;
use crate::support::{generated_at, mentions, name_of, source_text};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Type};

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
            unsafe { #runtime::Module::new(#path, __CODE, #dynamic_parallelism, __KERNELS, __VARIABLES) }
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
        let (
            Self {
                runtime, private, ..
            },
            (configurations, identity),
        ) = (self, self.identity(&kernel.item));
        let parameters = kernel.parameters.iter().map(|Parameter { name, declared, passing }| {
            let name = name_of(name);
            let Passing::Pointer { mode, element, .. } = passing else {
                return quote!((#name, #private::Passing::Value, <#declared as #private::Value>::TYPE));
            };
            let passing = if matches!(mode, Mode::Read | Mode::RawRead) { quote!(ConstPointer) } else { quote!(MutPointer) };
            let element = self.element(*mode, element);
            quote!((#name, #private::Passing::#passing, <#element as #runtime::Plain>::TYPE))
        });
        let variables = kernel
            .variables
            .iter()
            .map(|(name, writes)| (name_of(name), writes))
            .map(|(name, writes)| quote!((#name, #writes)));
        quote!(#configurations #private::Signature { #identity, parameters: &[#(#parameters),*], variables: &[#(#variables),*] })
    }

    fn description(&self, Variable { item, element, len }: &Variable) -> TokenStream {
        let (
            Self {
                runtime, private, ..
            },
            (configurations, identity),
        ) = (self, self.identity(item));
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

    fn symbol(
        &self,
        Variable {
            item:
                Item {
                    attributes,
                    visibility,
                    name,
                    ..
                },
            element,
            ..
        }: &Variable,
    ) -> TokenStream {
        let (
            Self {
                runtime, module, ..
            },
            label,
            shared,
        ) = (self, name_of(name), &self.block.attributes);
        quote! {
            #(#shared)* #(#attributes)*
            #visibility static #name: #runtime::Symbol<#element> = unsafe { #runtime::Symbol::new(&#module, #label) };
        }
    }

    fn function(&self, kernel: &Kernel) -> TokenStream {
        let (
            Self {
                runtime,
                private,
                module,
                ..
            },
            Item {
                attributes,
                visibility,
                name,
                ..
            },
        ) = (self, &kernel.item);
        let inputs = kernel
            .parameters
            .iter()
            .filter_map(|parameter| self.input(parameter));
        let state = |key| {
            if kernel.launches_with(key) {
                quote!(#runtime::Set)
            } else {
                quote!(#runtime::Unset)
            }
        };
        let (grid, block, label, shared) = (
            state("grid"),
            state("block"),
            name_of(name),
            &self.block.attributes,
        );
        let (safety, twin, bind) = (
            (!kernel.is_safe).then(|| quote!(unsafe)),
            self.twin(kernel),
            self.bind(kernel),
        );
        let is_slice =
            |parameter: &&Parameter| matches!(parameter.passing, Passing::Pointer { .. });
        let slices = kernel.parameters.iter().filter(is_slice).count();
        let sizes = kernel
            .parameters
            .iter()
            .map(|parameter @ Parameter { declared, .. }| {
                if is_slice(&parameter) {
                    quote!(8)
                } else {
                    quote!(::core::mem::size_of::<#declared>())
                }
            });
        // With the macro's span, `impl` captures every lifetime in crates of edition 2021 too.
        let output = quote!(#runtime::Kernel<impl #runtime::Bind, #grid, #block>);
        quote_spanned! {Span::mixed_site()=>
            #(#shared)* #(#attributes)*
            #[allow(clippy::too_many_arguments, non_snake_case)]
            #[inline]
            #visibility #safety fn #name(#(#inputs),*) -> #output {
                static __DECLARATION: #private::Declaration = #private::Declaration::new(&#module, #label, #twin);
                let bind = move |call: &mut #private::Call<{ #private::words_for(&[#(#sizes),*]) }, #slices>| -> ::core::result::Result<(), #runtime::Error> {
                    #bind
                    ::core::result::Result::Ok(())
                };
                unsafe { #private::new_kernel(&__DECLARATION, bind) }
            }
        }
    }

    /// The parameter as callers see it.
    fn input(
        &self,
        Parameter {
            name,
            declared,
            passing,
        }: &Parameter,
    ) -> Option<TokenStream> {
        let runtime = self.runtime;
        match passing {
            Passing::Length(_) => None,
            Passing::Value => Some(quote!(#name: #declared)),
            Passing::Pointer {
                mode,
                element,
                is_optional,
            } => {
                let (element, mutability) = (
                    self.element(*mode, element),
                    (*mode == Mode::Write).then(|| quote!(mut)),
                );
                let slice =
                    quote_spanned!(declared.span()=> &#mutability #runtime::Slice<#element>);
                Some(if *is_optional {
                    quote!(#name: ::core::option::Option<#slice>)
                } else {
                    quote!(#name: #slice)
                })
            }
        }
    }

    /// The statements that check the arguments and hand them to `call`.
    fn bind(&self, kernel: &Kernel) -> TokenStream {
        let span = Span::mixed_site();
        let optional = |Parameter { name, passing, .. }: &Parameter| match passing {
            Passing::Pointer {
                is_optional: true, ..
            } => quote_spanned!(span=> #name.as_deref()),
            _ => quote_spanned!(span=> ::core::option::Option::Some(&*#name)),
        };
        let lengths = kernel.parameters.iter().filter_map(|Parameter { name, declared, passing }| {
            let Passing::Length(slices) = passing else { return None };
            let slices = slices.iter().filter_map(|slice| kernel.parameter(slice)).map(|slice| {
                let (label, slice) = (name_of(&slice.name), optional(slice));
                quote_spanned!(span=> (#label, #slice.map(|slice| slice.len())))
            });
            let label = name_of(name);
            Some(quote_spanned!(span=> let #name: #declared = call.len(#label, &[#(#slices),*])?;))
        });
        let requirements = kernel
            .requirements
            .iter()
            .map(|requirement| self.requirement(kernel, requirement));
        let launch = kernel
            .launch
            .iter()
            .map(|(key, value)| quote_spanned!(span=> call.#key(#value);));
        let arguments =
            kernel
                .parameters
                .iter()
                .map(|parameter @ Parameter { name, passing, .. }| {
                    let Passing::Pointer { mode, .. } = passing else {
                        return quote_spanned!(span=> call.value(#name););
                    };
                    let (slice, method) = (
                        optional(parameter),
                        ["read", "write", "atomic", "raw_read", "raw_write"][*mode as usize],
                    );
                    let method = Ident::new(method, span);
                    quote_spanned!(span=> call.#method(#slice);)
                });
        quote!(#(#lengths)* #(#requirements)* #(#launch)* #(#arguments)*)
    }

    /// The error shows each number and slice length that the requirement mentions.
    fn requirement(&self, kernel: &Kernel, requirement: &Expr) -> TokenStream {
        const NUMBERS: &str = "u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64 bool";
        let private = &self.private;
        let (text, mentioned) = (source_text(requirement), mentions(requirement));
        let mentioned = kernel
            .parameters
            .iter()
            .filter(|parameter| mentioned.contains(&name_of(&parameter.name)));
        let shown = mentioned.filter_map(
            |Parameter {
                 name,
                 declared,
                 passing,
             }| match passing {
                Passing::Pointer {
                    is_optional: false, ..
                } => Some((
                    format!("{}.len() = {{}}", name_of(name)),
                    quote!(#name.len()),
                )),
                Passing::Pointer { .. } => {
                    Some((format!("{} = {{:?}}", name_of(name)), quote!(#name)))
                }
                _ => NUMBERS
                    .split(' ')
                    .any(|number| number == source_text(declared))
                    .then(|| (format!("{} = {{}}", name_of(name)), quote!(#name))),
            },
        );
        let (formats, values): (Vec<_>, Vec<_>) = shown.unzip();
        let format = if formats.is_empty() {
            String::new()
        } else {
            format!(" with {}", formats.join(", "))
        };
        quote_spanned! {generated_at(requirement.span())=>
            let holds: bool = #requirement;
            if !holds {
                return ::core::result::Result::Err(#private::unmet(#text, ::core::format_args!(#format, #(#values),*)));
            }
        }
    }

    /// The `Option` of a function that unpacks a node's arguments and calls the twin.
    fn twin(&self, kernel: &Kernel) -> TokenStream {
        let (
            Self {
                runtime, private, ..
            },
            span,
        ) = (self, Span::mixed_site());
        let Some(Twin {
            function,
            takes_geometry,
        }) = &kernel.twin
        else {
            return quote!(::core::option::Option::None);
        };
        let geometry = takes_geometry.then(|| {
            (
                quote!(#runtime::Geometry),
                quote_spanned!(span=> arguments.geometry()),
            )
        });
        let parameters = kernel.parameters.iter().map(
            |Parameter {
                 declared, passing, ..
             }| {
                let value = match passing {
                    Passing::Value | Passing::Length(_) => quote_spanned!(span=> arguments.value()),
                    Passing::Pointer {
                        mode: Mode::RawRead | Mode::RawWrite,
                        element,
                        ..
                    } => quote_spanned!(span=> arguments.slice::<#element>().cast::<#element>()),
                    Passing::Pointer {
                        mode: Mode::Write,
                        is_optional: true,
                        ..
                    } => quote_spanned!(span=> arguments.slice().as_mut()),
                    Passing::Pointer {
                        mode: Mode::Write, ..
                    } => quote_spanned!(span=> &mut *arguments.slice()),
                    Passing::Pointer {
                        is_optional: true, ..
                    } => quote_spanned!(span=> arguments.slice().as_ref()),
                    Passing::Pointer { .. } => quote_spanned!(span=> &*arguments.slice()),
                };
                (quote!(#declared), value)
            },
        );
        let variables = kernel.variables.iter().filter_map(|(name, writes)| {
            let element = &self
                .block
                .variables
                .iter()
                .find(|variable| variable.item.name == *name)?
                .element;
            let mutability = writes.then(|| quote!(mut));
            Some((
                quote!(&#mutability [#element]),
                quote_spanned!(span=> &#mutability *arguments.slice()),
            ))
        });
        let (types, values): (Vec<_>, Vec<_>) = geometry
            .into_iter()
            .chain(parameters)
            .chain(variables)
            .unzip();
        let safety = (!kernel.is_safe).then(|| quote!(unsafe));
        quote_spanned! {span=>
            ::core::option::Option::Some(|arguments: &mut #private::TwinArguments<'_>| {
                let twin: #safety fn(#(#types),*) = #function;
                unsafe { twin(#(#values),*) }
            })
        }
    }
}
