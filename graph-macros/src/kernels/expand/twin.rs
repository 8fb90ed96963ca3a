//! Writes the glue between a node's arguments and a kernel's twin.

use super::Expander;
use crate::kernels::model::{Kernel, Mode, Parameter, Passing, Twin};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

impl Expander<'_> {
    /// The `Option` of a function that unpacks a node's arguments and calls the twin.
    pub(super) fn twin(&self, kernel: &Kernel) -> TokenStream {
        let (runtime, private, span) = (self.runtime, &self.private, Span::mixed_site());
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
