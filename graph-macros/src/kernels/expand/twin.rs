//! Writes the glue between a node's arguments and a kernel's twin.

use super::Expander;
use crate::kernels::model::{Kernel, Mode, Parameter, Passing, Twin};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{Lifetime, Type, parse_quote_spanned};

/// A twin's borrows end with its call, whatever lifetimes the declaration has.
struct Elide;

impl VisitMut for Elide {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = parse_quote_spanned!(lifetime.span()=> '_);
    }
}

impl Expander<'_> {
    /// The call that gives a declaration its twin: a function that unpacks a node's arguments.
    pub(super) fn twin(&self, kernel: &Kernel) -> TokenStream {
        let runtime = self.runtime;
        let span = Span::mixed_site();
        let Some(Twin {
            function,
            takes_geometry,
        }) = &kernel.twin
        else {
            return TokenStream::new();
        };
        let geometry = takes_geometry.then(|| {
            (
                quote!(#runtime::Geometry),
                quote_spanned!(span=> arguments.geometry()),
            )
        });
        let parameters = kernel.parameters.iter().map(|it| self.for_twin(it));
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
        let mut types = Vec::new();
        let mut values = Vec::new();
        let mut skips = Vec::new();
        let arguments = geometry.map(Some).into_iter().chain(parameters);
        for argument in arguments.chain(variables.map(Some)) {
            let Some((of, value)) = argument else {
                skips.push(quote_spanned!(span=> arguments.slice::<u8>();));
                continue;
            };
            types.push(of);
            values.push(match &std::mem::take(&mut skips)[..] {
                [] => value,
                skips => quote!({ #(#skips)* #value }),
            });
        }
        let safety = (!kernel.is_safe).then(|| quote!(unsafe));
        quote_spanned! {span=>
            .with_twin(|arguments| {
                let twin: #safety fn(#(#types),*) = #function;
                unsafe { twin(#(#values),*) }
            })
        }
    }

    /// The type in which the twin takes a parameter, and its value. It does not take a slice twice.
    fn for_twin(&self, parameter: &Parameter) -> Option<(TokenStream, TokenStream)> {
        let span = Span::mixed_site();
        let of = self.by_value(parameter);
        let mut declared = parameter.declared.clone();
        Elide.visit_type_mut(&mut declared);
        let value = quote_spanned!(span=> arguments.value::<#of>());
        Some(match &parameter.passing {
            Passing::Pointer {
                same_as: Some(_), ..
            } => return None,
            Passing::Pointer {
                mode,
                element,
                is_optional,
                is_single,
                ..
            } => (
                quote!(#declared),
                unpacked(*mode, element, *is_optional, *is_single),
            ),
            Passing::Table { is_written, .. } => {
                let mutability = is_written.then(|| quote!(mut));
                (quote!(#declared), quote!(&#mutability #value))
            }
            _ if parameter.is_number() => (of, value),
            _ => (quote!(__rt::Twin<#of>), value),
        })
    }
}

/// The next slice, as the twin takes it.
fn unpacked(mode: Mode, element: &Type, is_optional: bool, is_single: bool) -> TokenStream {
    let span = Span::mixed_site();
    let is_raw = matches!(mode, Mode::RawRead | Mode::RawWrite);
    let cast = (is_raw || is_single).then(|| quote!(.cast::<#element>()));
    let pointer = quote_spanned!(span=> arguments.slice::<#element>() #cast);
    match (mode, is_optional) {
        _ if is_raw => pointer,
        (Mode::Write, true) => quote_spanned!(span=> #pointer.as_mut()),
        (Mode::Write, false) => quote_spanned!(span=> &mut *#pointer),
        (_, true) => quote_spanned!(span=> #pointer.as_ref()),
        (_, false) => quote_spanned!(span=> &*#pointer),
    }
}
