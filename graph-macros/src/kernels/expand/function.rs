//! Writes the function that a kernel is called through.

use super::{Expander, signature_name};
use crate::kernels::model::{Kernel, Mode, Parameter, Passing};
use crate::support::{generated_at, mentions, name_of, source_text};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, parse_quote};

impl Expander<'_> {
    pub(super) fn function(&self, kernel: &Kernel) -> TokenStream {
        let (runtime, import, module) = (self.runtime, &self.import, self.module);
        let item = &kernel.item;
        let (attributes, visibility, name) = (&item.attributes, &item.visibility, &item.name);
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
        let signature = signature_name(item);
        // With the macro's span, `impl` captures every lifetime in crates of edition 2021 too.
        let output = quote!(#runtime::Kernel<impl #runtime::Bind, #grid, #block>);
        quote_spanned! {Span::mixed_site()=>
            #(#shared)* #(#attributes)*
            #[allow(clippy::too_many_arguments, non_snake_case)]
            #[inline]
            #visibility #safety fn #name(#(#inputs),*) -> #output {
                #import
                static __DECLARATION: __rt::Declaration =
                    __rt::Declaration::new(&#module, #label) #twin;
                type __Call = __rt::Call<{ #signature.words() }, { #signature.slices() }>;
                let bind = __rt::binder(#[inline(always)] move |call: &mut __Call| {
                    #bind
                    __rt::Ok(())
                });
                unsafe { __rt::new_kernel(&__DECLARATION, bind) }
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
                ..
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
            _ => quote_spanned!(span=> &*#name),
        };
        let lengths = kernel.parameters.iter().filter_map(|Parameter { name, declared, passing }| {
            let Passing::Length(slices) = passing else { return None };
            let slices = slices.iter().filter_map(|slice| kernel.parameter(slice)).map(|slice| {
                let (label, slice) = (name_of(&slice.name), optional(slice));
                quote_spanned!(span=> (#label, __rt::len_of(#slice)))
            });
            let label = name_of(name);
            Some(quote_spanned!(span=> let #name: #declared = call.len(#label, &[#(#slices),*])?;))
        });
        let singles = kernel
            .parameters
            .iter()
            .filter_map(|Parameter { name, passing, .. }| match passing {
                Passing::Pointer {
                    is_single: true,
                    is_optional,
                    ..
                } => Some(match is_optional {
                    true => parse_quote!(#name.as_deref().is_none_or(|one| one.len() == 1)),
                    false => parse_quote!(#name.len() == 1),
                }),
                _ => None,
            });
        let singles: Vec<Expr> = singles.collect();
        let requirements = singles
            .iter()
            .chain(&kernel.requirements)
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
                return __rt::Err(__rt::unmet(#text, ::core::format_args!(#format, #(#values),*)));
            }
        }
    }
}
