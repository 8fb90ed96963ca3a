//! Reads one parameter of a declaration.

use super::model::{Mode, Parameter, Passing};
use super::parse::{list, unknown};
use syn::parse::ParseStream;
use syn::{Attribute, Error, GenericArgument, PathArguments, PointerMutability, Token, Type};

const ATTRIBUTES: [&str; 4] = ["len", "pinned", "same_as", "unchecked"];

pub fn parameter(input: ParseStream<'_>) -> syn::Result<Parameter> {
    let attributes = input.call(Attribute::parse_outer)?;
    let name = input.parse()?;
    input.parse::<Token![:]>()?;
    let declared: Type = input.parse()?;
    let mut parameter = Parameter {
        name,
        passing: passing(&declared, false)?,
        declared,
        is_unchecked: false,
    };
    for attribute in &attributes {
        apply(attribute, &mut parameter)?;
    }
    Ok(parameter)
}

fn apply(attribute: &Attribute, parameter: &mut Parameter) -> syn::Result<()> {
    let path = attribute.path();
    let key = ATTRIBUTES.into_iter().find(|key| path.is_ident(key));
    let key = key.ok_or_else(|| unknown(path, "attribute", &ATTRIBUTES))?;
    if matches!(key, "pinned" | "unchecked") {
        attribute.meta.require_path_only()?;
    }
    match (key, &mut parameter.passing) {
        ("unchecked", _) => parameter.is_unchecked = true,
        ("len", passing @ Passing::Value) => {
            *passing = Passing::Length(attribute.parse_args_with(list)?)
        }
        ("pinned", Passing::Pointer { mode, .. }) if *mode == Mode::Atomic => {
            return Err(Error::new_spanned(
                attribute,
                "an atomic parameter writes through `&`, so the host could be reading that pinned \
                 memory; declare it as `&mut` of plain numbers",
            ));
        }
        ("pinned", Passing::Pointer { is_pinned, .. }) => *is_pinned = true,
        ("same_as", Passing::Pointer { same_as, .. }) => *same_as = Some(attribute.parse_args()?),
        ("len", _) => {
            return Err(Error::new_spanned(
                attribute,
                "one `#[len(slice, ..)]` goes on an integer",
            ));
        }
        _ => {
            return Err(Error::new_spanned(
                attribute,
                format_args!("`#[{key}]` goes on a slice"),
            ));
        }
    }
    Ok(())
}

/// How a table is passed: `of` is a slice whose elements are the references `rows`.
fn table(of: &syn::TypeReference, rows: &syn::TypeReference) -> syn::Result<Passing> {
    let is_written = of.mutability.is_some();
    match &*rows.elem {
        Type::Slice(row) if rows.mutability.is_some() == is_written => Ok(Passing::Table {
            element: (*row.elem).clone(),
            is_written,
        }),
        _ => Err(Error::new_spanned(
            of,
            "a table of pointers is declared as `&[&[T]]`, or as `&mut [&mut [T]]`",
        )),
    }
}

fn last_segment(of: &Type) -> Option<&syn::PathSegment> {
    match of {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

fn passing(of: &Type, is_optional: bool) -> syn::Result<Passing> {
    let pointer = |mode, element: &Type, is_single| {
        Ok(Passing::Pointer {
            mode,
            element: element.clone(),
            is_optional,
            is_single,
            is_pinned: false,
            same_as: None,
        })
    };
    match (of, last_segment(of)) {
        (Type::Group(group), _) => passing(&group.elem, is_optional),
        (Type::Reference(reference), _) => {
            let (element, is_single) = match &*reference.elem {
                Type::Slice(slice) => (&*slice.elem, false),
                element => (element, true),
            };
            if let (Type::Reference(rows), false, false) = (element, is_single, is_optional) {
                return table(reference, rows);
            }
            if last_segment(element).is_some_and(|last| last.ident == "bool") {
                return Err(Error::new_spanned(
                    element,
                    "device memory can hold any byte, which a Rust `bool` must not; write `u8`, \
                     which matches the `bool` of C++",
                ));
            }
            if last_segment(element).is_some_and(|last| {
                ["Slice", "Buffer", "Vec"]
                    .iter()
                    .any(|name| last.ident == name)
            }) {
                return Err(Error::new_spanned(
                    of,
                    "a device pointer is declared as a slice; write `&[T]` or `&mut [T]`",
                ));
            }
            let is_atomic = last_segment(element).is_some_and(|last| {
                ["U32", "I32", "U64", "I64", "F32", "F64"]
                    .iter()
                    .any(|number| last.ident == format!("Atomic{number}"))
            });
            match (reference.mutability.is_some(), is_atomic) {
                (true, true) => Err(Error::new_spanned(
                    of,
                    "atomics are shared; write `&[..]`, or `&mut` with a plain integer",
                )),
                (true, false) => pointer(Mode::Write, element, is_single),
                (false, _) => pointer(
                    if is_atomic { Mode::Atomic } else { Mode::Read },
                    element,
                    is_single,
                ),
            }
        }
        (_, Some(last)) if last.ident == "Option" && !is_optional => match &last.arguments {
            PathArguments::AngleBracketed(arguments) => match arguments.args.first() {
                Some(GenericArgument::Type(inner)) => passing(inner, true),
                _ => Ok(Passing::Value),
            },
            _ => Ok(Passing::Value),
        },
        _ if is_optional => Err(Error::new_spanned(
            of,
            "only a slice can be optional, with `None` for a null pointer",
        )),
        (Type::Ptr(raw), _) => pointer(
            if matches!(raw.mutability, PointerMutability::Mut(_)) {
                Mode::RawWrite
            } else {
                Mode::RawRead
            },
            &raw.elem,
            false,
        ),
        _ => Ok(Passing::Value),
    }
}
