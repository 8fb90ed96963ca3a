//! Recognizes the stream language's attributes and macros in ordinary Rust syntax.

use crate::support::{generated_at, is_listed, name_of};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, BinOp, Expr, Macro, Pat, Path, Stmt, Token, Type};

/// `a`, or `lane[k]`.
pub struct StreamName(pub Ident, pub Option<Expr>);

pub fn name_and_index(input: ParseStream<'_>) -> syn::Result<(Ident, Option<Expr>)> {
    let name = input.parse().map_err(|error| {
        syn::Error::new(error.span(), "expected a stream, such as `a` or `lane[k]`")
    })?;
    if !input.peek(syn::token::Bracket) {
        return Ok((name, None));
    }
    let content;
    syn::bracketed!(content in input);
    Ok((name, Some(content.parse()?)))
}

impl Parse for StreamName {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        name_and_index(input).map(|(name, index)| Self(name, index))
    }
}

/// The arguments of `wait!`.
pub struct WaitArguments(pub StreamName, pub Expr);

impl Parse for WaitArguments {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let stream = input.parse()?;
        input
            .parse::<Token![,]>()
            .map_err(|error| syn::Error::new(error.span(), "expected `wait!(stream, event)`"))?;
        let event = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        Ok(Self(stream, event))
    }
}

/// The arguments of `on_device!`.
pub struct OnDeviceArguments {
    pub flag: Expr,
    pub max: Option<Expr>,
}

impl Parse for OnDeviceArguments {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let flag = input.parse()?;
        if input.parse::<Option<Token![,]>>()?.is_none() || input.is_empty() {
            return Ok(Self { flag, max: None });
        }
        let key: Ident = input.parse()?;
        if key != "max" {
            return Err(syn::Error::new(key.span(), "expected `max = passes`"));
        }
        input.parse::<Token![=]>()?;
        let max = Some(input.parse()?);
        input.parse::<Option<Token![,]>>()?;
        Ok(Self { flag, max })
    }
}

/// The call that a `scratch!(T, len)` stands for. With other arguments the macro stays, and so
/// reports them, unless it is the user's own.
pub fn scratch_call(
    arguments: TokenStream,
    span: Span,
    check_len: impl FnOnce(&mut Expr),
) -> Option<TokenStream> {
    let parse = |input: ParseStream<'_>| {
        let element = input.parse::<Type>()?;
        input.parse::<Token![,]>()?;
        let len = input.parse::<Expr>()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((element, len))
    };
    let (element, mut len) = parse.parse2(arguments).ok()?;
    check_len(&mut len);
    let line = quote_spanned!(span=> ::core::line!());
    Some(quote_spanned! {generated_at(span)=>
        graph.scratch::<#element>(&this_launch, &(::core::file!(), #line), #len)
    })
}

/// Whether this is the macro `name`, plain or with the runtime's path.
pub fn is_macro(call: &Macro, name: &str) -> bool {
    let mut segments = call.path.segments.iter().rev();
    segments.next().is_some_and(|last| last.ident == name)
        && segments
            .next()
            .is_none_or(|parent| parent.ident == "graph_runtime" || parent.ident == "prelude")
}

pub fn macro_name(call: &Macro) -> String {
    let last = call.path.segments.last();
    last.map(|last| name_of(&last.ident)).unwrap_or_default()
}

/// Whether this is a well-known macro that declares nothing and changes none of the program's state.
pub fn is_inert(call: &Macro) -> bool {
    const INERT: &str = "bail dbg debug ensure eprint eprintln error info panic print println \
        record todo trace unimplemented unreachable warn";
    let name = macro_name(call);
    name.trim_start_matches("debug_").starts_with("assert") || is_listed(&name, INERT)
}

/// Whether this is `+=` or the like.
pub fn is_assignment(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !matches!(&*text, "==" | "!=" | "<=" | ">=")
}

pub fn as_macro<'a>(expr: &'a Expr, name: &str) -> Option<&'a Macro> {
    match ungrouped(expr) {
        Expr::Macro(expr) if is_macro(&expr.mac, name) => Some(&expr.mac),
        _ => None,
    }
}

/// Looks through parentheses, and through the invisible ones of `macro_rules!`.
pub fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        Expr::Paren(paren) => ungrouped(&paren.expr),
        _ => expr,
    }
}

/// The `on_device!` that a `while`, `if` or `match` tests.
pub fn device_condition(expr: &Expr) -> Option<&Macro> {
    match expr {
        Expr::While(expr) => as_macro(&expr.cond, "on_device"),
        Expr::If(expr) => as_macro(&expr.cond, "on_device"),
        Expr::Match(expr) => as_macro(&expr.expr, "on_device"),
        _ => None,
    }
}

pub fn is_annotation(attribute: &Attribute) -> bool {
    is_annotation_path(attribute.path())
}

pub fn is_annotation_path(path: &Path) -> bool {
    ["stream", "host", "relaunch"]
        .iter()
        .any(|name| path.is_ident(name))
}

/// Whether the attribute may remove what it is on.
pub fn is_configuration(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") || attribute.path().is_ident("cfg_attr")
}

pub fn statement_attributes(statement: &mut Stmt) -> Option<&mut Vec<Attribute>> {
    match statement {
        Stmt::Local(local) => Some(&mut local.attrs),
        Stmt::Macro(call) => Some(&mut call.attrs),
        Stmt::Expr(expr, _) => expression_attributes(expr),
        Stmt::Item(_) => None,
    }
}

/// The attributes written before an expression, which syn gives to its leftmost operand.
pub fn expression_attributes(expr: &mut Expr) -> Option<&mut Vec<Attribute>> {
    macro_rules! attributes {
        ($($variant:ident)+) => {
            match expr {
                Expr::Assign(expr) => expression_attributes(&mut expr.left),
                Expr::Binary(expr) => expression_attributes(&mut expr.left),
                Expr::Cast(expr) => expression_attributes(&mut expr.expr),
                $(Expr::$variant(expr) => Some(&mut expr.attrs),)+
                _ => None,
            }
        };
    }
    attributes!(
        Array Async Await Block Break Call Closure Const Continue Field ForLoop Group If Index Lit
        Loop Macro Match MethodCall Paren Path Reference Repeat Return Struct Try Tuple Unary
        Unsafe While
    )
}

/// The ranges of flag values that a pattern of `match on_device!` covers.
pub fn pattern_ranges(pattern: &Pat) -> syn::Result<Vec<TokenStream>> {
    let is_constant = |name: &Ident| name.to_string().starts_with(char::is_uppercase);
    Ok(match pattern {
        Pat::Wild(_) => vec![quote!(..)],
        Pat::Range(range) => vec![quote!(#range)],
        Pat::Lit(_) | Pat::Path(_) => vec![quote!(#pattern..=#pattern)],
        Pat::Ident(name) if name.subpat.is_none() && is_constant(&name.ident) => {
            vec![quote!(#pattern..=#pattern)]
        }
        Pat::Paren(inner) => pattern_ranges(&inner.pat)?,
        Pat::Or(or) => or
            .cases
            .iter()
            .map(pattern_ranges)
            .collect::<syn::Result<Vec<_>>>()?
            .concat(),
        _ => {
            let message = "the host never sees the flag, so it cannot be bound or guarded; use \
                integers, constants, ranges, `|` and `_`";
            return Err(syn::Error::new_spanned(pattern, message));
        }
    })
}
