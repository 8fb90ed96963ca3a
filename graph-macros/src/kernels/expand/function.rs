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
        let runtime = self.runtime;
        let import = &self.import;
        let module = self.module;
        let item = &kernel.item;
        let attributes = &item.attributes;
        let visibility = &item.visibility;
        let name = &item.name;
        let inputs = kernel
            .parameters
            .iter()
            .filter_map(|parameter| self.input(parameter));
        let state = |key| {
            if kernel.launches_with(key) {
                quote!(#runtime::kernels::Set)
            } else {
                quote!(#runtime::kernels::Unset)
            }
        };
        let grid = state("grid");
        let block = state("block");
        let label = name_of(name);
        let shared = &self.block.attributes;
        let safety = (!kernel.is_safe).then(|| quote!(unsafe));
        let twin = self.twin(kernel);
        let bind = self.bind(kernel);
        let signature = signature_name(item);
        let may_hold_table =
            |it: &Parameter| !matches!(it.passing, Passing::Pointer { .. }) && !it.is_number();
        let tables = kernel
            .parameters
            .iter()
            .any(may_hold_table)
            .then(|| quote!(, { #signature.tables() }));
        // With the macro's span, `impl` captures every lifetime in crates of edition 2021 too.
        let output = quote!(#runtime::kernels::Kernel<impl #runtime::kernels::Bind, #grid, #block>);
        quote_spanned! {Span::mixed_site()=>
            #(#shared)* #(#attributes)*
            #[allow(clippy::too_many_arguments, non_snake_case)]
            #[inline]
            #[track_caller]
            #visibility #safety fn #name(#(#inputs),*) -> #output {
                #import
                static __DECLARATION: __rt::Declaration =
                    __rt::Declaration::new(&#module, #label) #twin;
                type __Call =
                    __rt::Call<{ __rt::node_words(&#signature) }, { #signature.slices() } #tables>;
                let bind = __rt::binder(#[inline(always)] move |call: &mut __Call| {
                    #bind
                    __rt::Ok(())
                });
                unsafe { __rt::new_kernel(&__DECLARATION, bind) }
            }
        }
    }

    /// The parameter as callers see it.
    fn input(&self, parameter: &Parameter) -> Option<TokenStream> {
        let runtime = self.runtime;
        let name = &parameter.name;
        let of = match &parameter.passing {
            Passing::Length(_)
            | Passing::Pointer {
                same_as: Some(_), ..
            } => return None,
            Passing::Value | Passing::Table { .. } => self.by_value(parameter),
            Passing::Pointer {
                mode,
                element,
                is_optional,
                is_pinned,
                ..
            } => {
                let element = self.element(*mode, element);
                let mutability = (*mode == Mode::Write).then(|| quote!(mut));
                let memory = is_pinned.then(|| quote!(, #runtime::OnHost));
                let span = parameter.declared.span();
                let slice = quote_spanned!(span=> &#mutability #runtime::Slice<#element #memory>);
                match is_optional {
                    true => quote!(::core::option::Option<#slice>),
                    false => slice,
                }
            }
        };
        Some(quote!(#name: #of))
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
        let length = |slice: &Parameter| {
            let label = name_of(&slice.name);
            let name = &slice.name;
            let whole = optional(slice);
            match slice.passing {
                Passing::Table { .. } => quote_spanned!(span=> (#label, #name.len().into())),
                _ => quote_spanned!(span=> (#label, __rt::len_of(#whole))),
            }
        };
        let lengths = kernel.parameters.iter().filter_map(|parameter| {
            let Passing::Length(slices) = &parameter.passing else {
                return None;
            };
            let slices = slices
                .iter()
                .filter_map(|it| kernel.parameter(it))
                .map(length);
            let name = &parameter.name;
            let declared = &parameter.declared;
            let label = name_of(name);
            Some(quote_spanned!(span=> let #name: #declared = call.len(#label, &[#(#slices),*])?;))
        });
        let singles = kernel
            .parameters
            .iter()
            .filter_map(|Parameter { name, passing, .. }| match passing {
                Passing::Pointer {
                    is_single: true,
                    same_as: None,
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
        let arguments = kernel.parameters.iter().map(|parameter| {
            let name = &parameter.name;
            let Passing::Pointer {
                mode,
                element,
                same_as,
                ..
            } = &parameter.passing
            else {
                return quote_spanned!(span=> call.value(#name););
            };
            if let Some(other) = same_as.as_ref().and_then(|it| kernel.parameter(it)) {
                let slice = optional(other);
                return quote_spanned!(span=> call.again::<#element, _>(#slice););
            }
            let method = ["read", "write", "atomic", "raw_read", "raw_write"][*mode as usize];
            let method = Ident::new(method, span);
            let slice = optional(parameter);
            quote_spanned!(span=> call.#method(#slice);)
        });
        quote!(#(#lengths)* #(#requirements)* #(#launch)* #(#arguments)*)
    }

    /// The error shows each number and slice length that the requirement mentions.
    fn requirement(&self, kernel: &Kernel, requirement: &Expr) -> TokenStream {
        let text = source_text(requirement);
        let mentioned = mentions(requirement);
        let mentioned = kernel
            .parameters
            .iter()
            .filter(|parameter| mentioned.contains(&name_of(&parameter.name)));
        let shown = mentioned.filter_map(|parameter| {
            let name = &parameter.name;
            let label = name_of(&parameter.name);
            match parameter.passing {
                Passing::Pointer {
                    is_optional: true,
                    same_as: None,
                    ..
                } => Some((format!("{label} = {{:?}}"), quote!(#name))),
                _ if parameter.has_length() => {
                    Some((format!("{label}.len() = {{}}"), quote!(#name.len())))
                }
                _ => parameter
                    .is_number()
                    .then(|| (format!("{label} = {{}}"), quote!(#name))),
            }
        });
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
