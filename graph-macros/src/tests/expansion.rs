//! What `cargo expand` shows, which a reader should follow at a glance.

use quote::{ToTokens, quote};
use std::path::Path;
use syn::{File, Item, Meta};

/// Expands and formats a graph function, from a file given by its path in the workspace.
fn expanded(path: &str, name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    let file: File = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
    let function = file.items.into_iter().find_map(|item| match item {
        Item::Fn(function) if function.sig.ident == name => Some(function),
        _ => None,
    });
    let mut function = function.expect("the file has this function");
    function.attrs.retain(|it| it.path().is_ident("cuda_graph"));
    let arguments = match function.attrs.remove(0).meta {
        Meta::List(list) => list.tokens,
        _ => quote!(),
    };
    let tokens = crate::graph::expand(
        arguments,
        function.into_token_stream(),
        &quote!(::graph_runtime),
    );
    prettyplease::unparse(&syn::parse2(tokens).unwrap())
}

#[test]
fn fork_and_join() {
    insta::assert_snapshot!(expanded("examples/fork_join.rs", "step"));
}

#[test]
fn relaunch() {
    insta::assert_snapshot!(expanded("examples/fork_join.rs", "simulate"));
}

#[test]
fn stream_array() {
    insta::assert_snapshot!(expanded("tests/editions/forms.rs", "lanes"));
}

#[test]
fn conditionals() {
    insta::assert_snapshot!(expanded("tests/editions/forms.rs", "conditionals"));
}

#[test]
fn blocks() {
    insta::assert_snapshot!(expanded("tests/editions/forms.rs", "blocks"));
}
