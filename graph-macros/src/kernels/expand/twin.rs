//! Writes the glue between a node's arguments and a kernel's twin.

use super::Expander;
use crate::kernels::model::{Kernel, Mode, Passing, Twin};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

impl Expander<'_> {
    /// The call that gives a declaration its twin: a function that unpacks a node's arguments.
    pub(super) fn twin(&self, kernel: &Kernel) -> TokenStream {
        let (runtime, span) = (self.runtime, Span::mixed_site());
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
        let parameters = kernel.parameters.iter().map(|parameter| {
            let declared = &parameter.declared;
            (quote!(#declared), unpacked(&parameter.passing))
        });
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
            .with_twin(|arguments| {
                let twin: #safety fn(#(#types),*) = #function;
                unsafe { twin(#(#values),*) }
            })
        }
    }
}

/// The next argument, as the twin takes it.
fn unpacked(passing: &Passing) -> TokenStream {
    let span = Span::mixed_site();
    let Passing::Pointer {
        mode,
        element,
        is_optional,
        is_single,
    } = passing
    else {
        return quote_spanned!(span=> arguments.value());
    };
    let is_raw = matches!(mode, Mode::RawRead | Mode::RawWrite);
    let cast = (is_raw || *is_single).then(|| quote!(.cast::<#element>()));
    let pointer = quote_spanned!(span=> arguments.slice::<#element>() #cast);
    match (mode, is_optional) {
        _ if is_raw => pointer,
        (Mode::Write, true) => quote_spanned!(span=> #pointer.as_mut()),
        (Mode::Write, false) => quote_spanned!(span=> &mut *#pointer),
        (_, true) => quote_spanned!(span=> #pointer.as_ref()),
        (_, false) => quote_spanned!(span=> &*#pointer),
    }
}
