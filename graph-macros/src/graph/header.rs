//! Parses the attribute's arguments and the function's signature.

use super::model::{DeclaredStream, Header};
use crate::support::Errors;
use proc_macro2::{Ident, TokenStream};
use syn::parse::{Parse, ParseStream, Parser};
use syn::token::Paren;
use syn::{
    AttrStyle, Attribute, Block, GenericArgument, PathArguments, ReturnType, Signature, Token, Type,
};

/// `None` if the item is no function. There is no block if it cannot be expanded.
pub fn parse(
    arguments: TokenStream,
    item: TokenStream,
    errors: &mut Errors,
) -> Option<(Header, Option<Block>)> {
    let outline = |input: ParseStream<'_>| {
        let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let signature = input.parse::<Signature>();
        let signature = signature
            .map_err(|error| syn::Error::new(error.span(), "`#[cuda_graph]` goes on a function"))?;
        Ok((
            attributes,
            visibility,
            signature,
            input.peek(Token![;]),
            input.parse::<TokenStream>()?,
        ))
    };
    let (mut attributes, visibility, mut signature, is_prototype, rest) =
        errors.keep(outline.parse2(item))?;
    let mut block = if is_prototype {
        None
    } else {
        errors.keep(body.parse2(rest))
    }
    .map(|(inner, block)| {
        attributes.extend(inner.into_iter().map(|attribute| Attribute {
            style: AttrStyle::Outer,
            ..attribute
        }));
        block
    });

    let mut fatal = Errors::default();
    let Settings {
        mut streams,
        is_boxed,
    } = fatal.keep(syn::parse2(arguments)).unwrap_or_default();
    let infers_edges = matches!(&streams[..], [DeclaredStream { name, len: None, priority: None }] if name == "auto");
    if infers_edges {
        streams.clear();
    }
    if let Some(asyncness) = signature.asyncness.take() {
        fatal.at(
            asyncness,
            "a graph function cannot be `async`; remove it, and await the `Launch` that \
             `launch` returns",
        );
    }
    if let Some(constness) = signature.constness.take() {
        fatal.at(constness, "a graph function cannot be `const`; remove it");
    }
    let result = match std::mem::replace(&mut signature.output, ReturnType::Default) {
        ReturnType::Type(_, returned) if is_unit_result(&returned) => Some(*returned),
        ReturnType::Type(_, returned) if !is_unit(&returned) => {
            fatal.at(
                returned,
                "a graph function returns `()` or `Result<(), E>`; hand other results \
                 back through a buffer or a `&mut` parameter",
            );
            None
        }
        _ => None,
    };
    // With a wrong header, the body would only add errors that follow from it.
    block = block.filter(|_| fatal.is_empty());
    errors.append(fatal);
    Some((
        Header {
            attributes,
            visibility,
            signature,
            result,
            streams,
            infers_edges,
            is_boxed,
            is_prototype,
        },
        block,
    ))
}

fn body(input: ParseStream<'_>) -> syn::Result<(Vec<Attribute>, Block)> {
    let content;
    let brace_token = syn::braced!(content in input);
    Ok((
        content.call(Attribute::parse_inner)?,
        Block {
            brace_token,
            stmts: content.call(Block::parse_within)?,
        },
    ))
}

/// The attribute's arguments.
#[derive(Default)]
struct Settings {
    streams: Vec<DeclaredStream>,
    is_boxed: bool,
}

impl Parse for Settings {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let usage = |span| {
            let message = "expected `streams(a, b, lane[4])` or `streams(auto)`, `boxed`, or no \
                arguments for one stream";
            syn::Error::new(span, message)
        };
        let mut settings = Self::default();
        while !input.is_empty() {
            let keyword = (input.parse::<Ident>()).map_err(|error| usage(error.span()))?;
            if keyword == "boxed" && !settings.is_boxed {
                settings.is_boxed = true;
            } else if keyword == "streams" && settings.streams.is_empty() && input.peek(Paren) {
                let content;
                syn::parenthesized!(content in input);
                let streams = content.parse_terminated(DeclaredStream::parse, Token![,])?;
                settings.streams.extend(streams);
                if settings.streams.is_empty() {
                    return Err(usage(keyword.span()));
                }
            } else {
                return Err(usage(keyword.span()));
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(settings)
    }
}

impl Parse for DeclaredStream {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (name, len) = super::forms::name_and_index(input)?;
        let priority = input.peek(Paren).then(|| priority(input)).transpose()?;
        Ok(Self {
            name,
            len,
            priority,
        })
    }
}

fn priority(input: ParseStream<'_>) -> syn::Result<syn::Expr> {
    let content;
    syn::parenthesized!(content in input);
    let span = content.span();
    if !content.parse::<Ident>().is_ok_and(|key| key == "priority") || !content.peek(Token![=]) {
        let usage = "expected `priority = -1`, where a lower number is more urgent";
        return Err(syn::Error::new(span, usage));
    }
    content.parse::<Token![=]>()?;
    content.parse()
}

fn is_unit(of: &Type) -> bool {
    match of {
        Type::Tuple(tuple) => tuple.elems.is_empty(),
        Type::Group(group) => is_unit(&group.elem),
        _ => false,
    }
}

/// Aliases such as `io::Result<()>` and `fmt::Result` count; rustc checks the rest.
fn is_unit_result(of: &Type) -> bool {
    let last = match of {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => return is_unit_result(&group.elem),
        _ => None,
    };
    last.filter(|last| last.ident.to_string().ends_with("Result"))
        .is_some_and(|last| match &last.arguments {
            PathArguments::AngleBracketed(generics) => {
                matches!(generics.args.first(), Some(GenericArgument::Type(ok)) if is_unit(ok))
            }
            _ => true,
        })
}
