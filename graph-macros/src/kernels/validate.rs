//! Checks the names that declarations refer to, and drops the wrong ones.

use super::model::{Block, Edges, Item, Kernel, Mode, Parameter, Passing};
use crate::support::{Errors, name_of, suggestion};
use proc_macro2::Ident;

pub fn check(block: &mut Block, errors: &mut Errors) {
    let variables: Vec<_> = block
        .variables
        .iter()
        .map(|variable| name_of(&variable.item.name))
        .collect();
    block
        .variables
        .iter_mut()
        .for_each(|variable| check_name(&mut variable.item, errors));
    for kernel in &mut block.kernels {
        check_name(&mut kernel.item, errors);
        kernel
            .variables
            .retain(|(name, _)| is_known(name, "`static` in this block", &variables, errors));
        check_parameters(kernel, errors);
    }
}

fn is_known(name: &Ident, what: &str, known: &[String], errors: &mut Errors) -> bool {
    let found = known.contains(&name_of(name));
    if !found {
        let advice = if known.is_empty() {
            "declare one".to_owned()
        } else {
            suggestion(&name_of(name), known)
        };
        errors.at(name, format_args!("no {what} is named `{name}`; {advice}"));
    }
    found
}

/// The name goes into generated C++, where it must stay one name.
fn check_name(item: &mut Item, errors: &mut Errors) {
    let is_name = |name: &str| {
        let is_allowed = |c: char| c.is_alphanumeric() || "_$:<>, *-()&[]".contains(c);
        name.starts_with(|c: char| c.is_alphabetic() || "_$:".contains(c))
            && name.chars().all(is_allowed)
    };
    if let Some(wrong) = item.cuda_name.take_if(|name| !is_name(&name.value())) {
        errors.at(
            wrong,
            "expected a C++ name, such as `ops::attend<__half, 64>`",
        );
    }
}

fn check_parameters(kernel: &mut Kernel, errors: &mut Errors) {
    let names = |is_wanted: fn(&Parameter) -> bool| -> Vec<_> {
        let wanted = kernel.parameters.iter().filter(|it| is_wanted(it));
        wanted.map(|parameter| name_of(&parameter.name)).collect()
    };
    let slices = names(Parameter::has_length);
    let outputs = names(|it| {
        matches!(
            it.passing,
            Passing::Pointer {
                mode: Mode::Write,
                same_as: None,
                ..
            }
        )
    });
    let with_memory = names(|it| !it.is_number());
    if let Some(Edges::Own(early)) = &mut kernel.edges {
        early.retain(|name| is_known(name, "slice parameter", &with_memory, errors));
    }
    for parameter in &mut kernel.parameters {
        match &mut parameter.passing {
            Passing::Length(of) if of.is_empty() => errors.at(
                &parameter.name,
                "name the slices that this is the length of, as in `#[len(x, y)]`",
            ),
            Passing::Length(of) => {
                of.retain(|name| is_known(name, "slice parameter", &slices, errors))
            }
            Passing::Pointer {
                mode: Mode::RawRead | Mode::RawWrite,
                ..
            } if kernel.is_safe => {
                errors.at(
                    &parameter.declared,
                    "raw pointers are not checked for races, so this kernel cannot be \
                     `safe`; remove `safe`, or use a slice",
                );
            }
            Passing::Pointer { same_as, .. } => {
                same_as.take_if(|name| !is_known(name, "`&mut` slice parameter", &outputs, errors));
            }
            _ => {}
        }
    }
}
