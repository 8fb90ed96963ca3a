//! Reads the options and the declarations.

use super::model::*;
use super::parameter::parameter;
use crate::support::{Errors, suggestion};
use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, LitStr, Token, Type, parse_quote};

syn::custom_keyword!(safe);

const ORIGINS: [(&str, Origin); 4] = [
    ("source", Origin::Source),
    ("code", Origin::Code),
    ("ptx", Origin::Ptx),
    ("cubin", Origin::Cubin),
];
const KERNEL_ATTRIBUTES: [&str; 7] = [
    "requires",
    "launch",
    "twin",
    "reads",
    "writes",
    "programmatic",
    "plain_edges",
];
const LAUNCH_KEYS: [&str; 5] = ["grid", "block", "shared", "cluster", "cooperative"];

pub fn unknown(key: &syn::Path, what: &str, known: &[&str]) -> Error {
    let (name, known) = (
        crate::support::source_text(key),
        known
            .iter()
            .map(|&name| name.to_owned())
            .collect::<Vec<_>>(),
    );
    Error::new_spanned(
        key,
        format_args!("unknown {what} `{name}`; {}", suggestion(&name, &known)),
    )
}

pub fn list<T: Parse>(input: ParseStream<'_>) -> syn::Result<Vec<T>> {
    Ok(Punctuated::<T, Token![,]>::parse_terminated(input)?
        .into_iter()
        .collect())
}

fn strings(input: ParseStream<'_>) -> syn::Result<Vec<LitStr>> {
    let content;
    syn::bracketed!(content in input);
    list(&content)
}

fn given(origin: Origin, input: ParseStream<'_>) -> syn::Result<Given> {
    let expression: Expr = input.parse()?;
    match (syn::parse2(quote::quote!(#expression)), origin) {
        (Ok(literal), _) => Ok(Given::Literal(literal)),
        (Err(_), Origin::Ptx | Origin::Cubin) => Ok(Given::Expression(expression)),
        (Err(_), _) => Err(Error::new_spanned(
            expression,
            "expected a string literal; source that is made at run time goes to \
             `RuntimeModule::from_source`",
        )),
    }
}

pub fn options(arguments: TokenStream, errors: &mut Errors) -> Options {
    let mut options = Options::default();
    let parser = syn::meta::parser(|meta| {
        let key = meta
            .path
            .get_ident()
            .map(Ident::to_string)
            .unwrap_or_default();
        match (&*key, ORIGINS.iter().find(|(name, _)| *name == key)) {
            (_, Some(_)) if options.origin.is_some() => {
                return Err(meta.error(
                    "a block has one of `source`, `code`, `ptx` and `cubin`; make another \
                     block for this",
                ));
            }
            (_, Some(&(_, origin))) => {
                options.origin = Some((origin, given(origin, meta.value()?)?))
            }
            ("headers", _) => options.headers.extend(strings(meta.value()?)?),
            ("include_dirs", _) => options.include_dirs.extend(strings(meta.value()?)?),
            ("options", _) => options.compiler_options.extend(strings(meta.value()?)?),
            ("module", _) => options.module = Some(meta.value()?.parse()?),
            // The compiler crate looks for this word among the options.
            ("nvcc", _) => {
                let word = LitStr::new("nvcc", meta.path.require_ident()?.span());
                options.compiler_options.push(word);
            }
            ("dynamic_parallelism", _) => options.dynamic_parallelism = true,
            _ => {
                return Err(unknown(
                    &meta.path,
                    "option",
                    &[
                        "source",
                        "code",
                        "ptx",
                        "cubin",
                        "headers",
                        "include_dirs",
                        "options",
                        "module",
                        "dynamic_parallelism",
                        "nvcc",
                    ],
                ));
            }
        }
        Ok(())
    });
    if errors.keep(parser.parse2(arguments)).is_some() && options.origin.is_none() {
        errors.at(
            TokenStream::new(),
            "say where the kernels are, with `source = \"file.cu\"`, `ptx`, `cubin` or \
             `code`",
        );
    }
    options
}

pub fn block(item: TokenStream, errors: &mut Errors) -> Block {
    let outline = |input: ParseStream<'_>| {
        let attributes = input.call(Attribute::parse_outer)?;
        let promise = input.parse::<Option<Token![unsafe]>>()?;
        let abi = input.parse::<syn::Abi>().map_err(|error| {
            Error::new(
                error.span(),
                "`#[cuda_kernels]` goes on an `unsafe extern \"C\"` block",
            )
        })?;
        let content;
        syn::braced!(content in input);
        Ok((attributes, promise, abi, content.parse::<TokenStream>()?))
    };
    let mut block = Block::default();
    let Some((attributes, promise, abi, content)) = errors.keep(outline.parse2(item)) else {
        return block;
    };
    if promise.is_none() {
        errors.at(
            abi,
            "write `unsafe extern \"C\"`: the declarations are your promise about the \
             kernels",
        );
    }
    block.attributes = attributes
        .into_iter()
        .filter(|attribute| !attribute.path().is_ident("doc"))
        .collect();
    // Each declaration is parsed alone, so that one mistake does not hide the others.
    let tokens: Vec<_> = content.into_iter().collect();
    for tokens in tokens
        .split_inclusive(|token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ';'))
    {
        let mut inner = Errors::default();
        let parse = |input: ParseStream<'_>| declaration(input, &mut block, &mut inner);
        errors.keep(parse.parse2(tokens.iter().cloned().collect()));
        errors.append(inner);
    }
    block
}

fn declaration(input: ParseStream<'_>, block: &mut Block, errors: &mut Errors) -> syn::Result<()> {
    let attributes = input.call(Attribute::parse_outer)?;
    let visibility = input.parse()?;
    let is_safe = input.parse::<Option<safe>>()?.is_some();
    input.parse::<Option<Token![unsafe]>>()?;
    let is_variable = input.parse::<Option<Token![static]>>()?.is_some();
    if is_variable {
        input.parse::<Option<Token![mut]>>()?;
    } else {
        input.parse::<Token![fn]>()?;
    }
    let mut item = Item {
        attributes,
        visibility,
        name: input.parse()?,
        cuda_name: None,
    };
    for attribute in item
        .attributes
        .extract_if(.., |attribute| attribute.path().is_ident("name"))
    {
        let value = attribute.meta.require_name_value().map(|meta| &meta.value);
        item.cuda_name = errors.keep(value.and_then(|value| syn::parse2(quote::quote!(#value))));
    }
    if is_variable {
        input.parse::<Token![:]>()?;
        block.variables.push(match input.parse()? {
            Type::Array(array) => Variable {
                item,
                element: *array.elem,
                len: Some(array.len),
            },
            element => Variable {
                item,
                element,
                len: None,
            },
        });
        return input.parse::<Token![;]>().map(drop);
    }
    if input.peek(Token![<]) {
        return Err(Error::new_spanned(
            input.parse::<syn::Generics>()?,
            "a declaration is not generic; declare each instance of a template, with \
             `#[name = \"kernel<float>\"]`",
        ));
    }
    let content;
    syn::parenthesized!(content in input);
    let parameters = content
        .parse_terminated(parameter, Token![,])?
        .into_iter()
        .collect();
    let (ours, others): (Vec<_>, _) = item.attributes.into_iter().partition(|attribute| {
        KERNEL_ATTRIBUTES
            .iter()
            .any(|name| attribute.path().is_ident(name))
    });
    let item = Item {
        attributes: others,
        ..item
    };
    let mut kernel = Kernel {
        item,
        is_safe,
        parameters,
        requirements: Vec::new(),
        launch: Vec::new(),
        twin: None,
        variables: Vec::new(),
        edges: None,
    };
    for attribute in &ours {
        errors.keep(kernel_attribute(attribute, &mut kernel));
    }
    block.kernels.push(kernel);
    if input.peek(Token![->]) {
        return Err(Error::new_spanned(
            input.parse::<syn::ReturnType>()?,
            "a kernel returns nothing; write its result to a `&mut [T]`",
        ));
    }
    input.parse::<Token![;]>().map(drop)
}

fn kernel_attribute(attribute: &Attribute, kernel: &mut Kernel) -> syn::Result<()> {
    let is = |name| attribute.path().is_ident(name);
    if is("requires") {
        kernel
            .requirements
            .extend(attribute.parse_args_with(list::<Expr>)?);
    } else if is("twin") {
        let (function, takes_geometry) = match &attribute.parse_args_with(list::<Expr>)?[..] {
            [function] => (function.clone(), false),
            [function, Expr::Path(option)] if option.path.is_ident("geometry") => {
                (function.clone(), true)
            }
            _ => {
                return Err(Error::new_spanned(
                    attribute,
                    "expected `#[twin(path)]` or `#[twin(path, geometry)]`",
                ));
            }
        };
        kernel.twin = Some(Twin {
            function,
            takes_geometry,
        });
    } else if is("programmatic") || is("plain_edges") {
        if kernel.edges.replace(edges(attribute)?).is_some() {
            return Err(Error::new_spanned(
                attribute,
                "a kernel has one of `#[programmatic]` and `#[plain_edges]`; remove this one",
            ));
        }
    } else if is("launch") {
        attribute.parse_nested_meta(|meta| {
            let key = meta
                .path
                .get_ident()
                .filter(|key| LAUNCH_KEYS.iter().any(|known| key == known));
            let key = key
                .ok_or_else(|| unknown(&meta.path, "launch setting", &LAUNCH_KEYS))?
                .clone();
            let value = if key == "cooperative" && !meta.input.peek(Token![=]) {
                parse_quote!(true)
            } else {
                meta.value()?.parse()?
            };
            kernel.launch.push((key, value));
            Ok(())
        })?;
    } else {
        kernel.variables.extend(
            attribute
                .parse_args_with(list::<Ident>)?
                .into_iter()
                .map(|name| (name, is("writes"))),
        );
    }
    Ok(())
}

fn edges(attribute: &Attribute) -> syn::Result<Edges> {
    if attribute.path().is_ident("plain_edges") {
        return attribute.meta.require_path_only().map(|_| Edges::Plain);
    }
    let mut early = Vec::new();
    if attribute.meta.require_path_only().is_err() {
        attribute.parse_nested_meta(|meta| {
            if !meta.path.is_ident("early") {
                return Err(unknown(&meta.path, "option", &["early"]));
            }
            let content;
            syn::parenthesized!(content in meta.input);
            list(&content).map(|names: Vec<Ident>| early.extend(names))
        })?;
    }
    Ok(Edges::Own(early))
}
