//! No input makes a macro panic: neither token soup nor valid input with a few mutations.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use quote::quote;
use std::cell::Cell;

const CASES: u32 = 1500;

type Expand = fn(TokenStream, TokenStream) -> TokenStream;

const GRAPH: Expand = |arguments, item| crate::graph::expand(arguments, item, &quote!(::runtime));
const KERNELS: Expand =
    |arguments, item| crate::kernels::expand(arguments, item, &quote!(::runtime));
const PLAIN: Expand = |_, item| {
    crate::plain::expand(item, &quote!(::runtime)).unwrap_or_else(syn::Error::into_compile_error)
};

/// Single tokens, odd names, and short phrases, with a space only between two of them.
const WORDS: &str = r#"a b lane x e auto graph value SITES __hole_1 r#fn r#a _ self Self crate é
    fn pub unsafe safe extern static mut const async struct enum union let if else match for in
    while loop break continue return move as ref dyn impl where streams stream host relaunch max
    record wait on_device callback copy fill grid len launch twin reads name source ptx cubin code
    module options headers cooperative Option Result AtomicU32 u32 repr C 'l 'l: 0 4 -1 1.5 'c'
    340282366920938463463374607431768211456 "" "C" "Cargo.toml" "src" "a\0b" "k<é>" b"x" c"x" true
    ; , . .. ..= : :: = => -> ! ? # & && * | || < > + += @ $ () [] {} (a) [0] x.0 &mut(x) ||x
    #[stream(a)] #[stream(lane[x])] #[stream(lane)] #[stream()] #[stream] #[host] #[relaunch]
    #[cfg_attr(x,host)] #[cfg_attr(false,stream(b))] #[cfg_attr(,relaunch)] m!(x); m!{x}
    #[cfg(x)] #![stream(a)] #[len(x)] #[len()] #[name=""] #[twin()] #[launch()] #[writes(W)]
    record!(a) record!(lane[record!(b)]) record!() wait!(a,e); wait!(lane[0],record!(c)); wait!()
    on_device!(&x) on_device!(x,max=record!(a)) on_device!() vec![record!(b)] {f(&x);} f(&x);"#;

fn words() -> impl Strategy<Value = &'static str> {
    select(WORDS.split_whitespace().collect::<Vec<_>>())
}

fn graph_seeds() -> Vec<(TokenStream, TokenStream)> {
    let streams = quote! {
        pub fn step<T: Plain>(&mut self, x: &mut Slice<T>, y: &Slice<T>) -> Result<(), E> {
            #[stream(a)] first(1, &mut x, &self.y).grid(x.len().div_ceil(4)).block(4);
            let e = record!(a);
            wait!(b, e);
            #[stream(b)] { copy(&mut x, &y); #[host] swap(x, y); unsafe { raw(&mut x)? } }
            #[relaunch] 'l: for k in 0..4 {
                #[stream(lane[k % 4])] fill(&mut x[k..], 0);
                if k > 2 { break 'l; } else if k > 1 { continue } else { return Ok(()); }
                wait!(lane[k], record!(b));
            }
            let all = vec![record!(a), record!(lane[0])];
            match all[0] { #[stream(a)] Some(e) if ready(e) => f(|x| x + 1), _ => wait!(a, all[1]) }
            Ok(())
        }
    };
    let conditionals = quote! {
        fn decide(flag: &Slice<i32>, x: &mut Slice<u32>) {
            #[stream(a)]
            while on_device!(&flag, max = 8) {
                let e = record!(a);
                wait!(b, e);
                #[stream(lane[1])] if on_device!(&flag) { f(&mut x); } else if on_device!(flag) {}
                match on_device!(&flag[..1]) {
                    0 | -1 => f(&x), 2..=4 | N => {} 5.. => g(), _ => {}
                }
            }
        }
    };
    let one_stream = quote! {
        /// Documented.
        fn plain((x, n): (&mut Buffer<u32>, u32)) {
            #![allow(unused)]
            #[cfg(x)] fill(&mut x, n);
            let Some(v) = (loop { break g(); }) else { return };
            while let [e] = v { callback((&mut x,), move |x| drop(x)); operation }
        }
    };
    let declared = quote!(streams(a, b, lane[4]));
    vec![
        (declared.clone(), streams),
        (declared, conditionals),
        (quote!(), one_stream),
    ]
}

fn kernel_seeds() -> Vec<(TokenStream, TokenStream)> {
    let block = quote! {
        unsafe extern "C" {
            pub static W: [f32; 9];
            #[name = "space::count"] static mut COUNT: u32;
            /// Documented.
            #[name = "attend<__half, 64>"]
            #[requires(x.len() > 0, y.is_some())]
            #[launch(grid = n.div_ceil(4), block = (4, 1), shared = 0, cluster = 2, cooperative)]
            #[twin(twins::attend, geometry)] #[reads(W)] #[writes(COUNT)]
            pub safe fn attend(x: &mut [f16], y: Option<&[u32]>, #[len(x)] n: u32, p: Point);
            #[cfg(x)] fn raw(to: *mut u8, from: *const u8, sum: &[AtomicU32], m: [f32; 4]);
        }
    };
    let source = quote!(
        code = "#include \"Cargo.toml\"",
        options = ["-G"],
        module = MODULE
    );
    let file = quote!(
        source = "Cargo.toml",
        headers = ["Cargo.toml"],
        dynamic_parallelism
    );
    vec![(source, block.clone()), (file, block)]
}

fn plain_seeds() -> Vec<(TokenStream, TokenStream)> {
    let item = quote! {
        #[repr(C, align(8))]
        pub struct Point<T: Copy, const N: usize> where T: Send { pub x: [T; N], r#fn: u8 }
    };
    vec![(quote!(), item)]
}

#[derive(Clone, Debug)]
enum Change {
    Remove(usize),
    Repeat(usize),
    Insert(&'static str),
    Replace(&'static str),
    /// With a token or group from elsewhere in the input.
    Graft(Index),
    Enclose(usize, Delimiter),
    Unwrap,
}

fn delimiters() -> impl Strategy<Value = Delimiter> {
    use Delimiter::*;
    select(vec![Brace, Bracket, Parenthesis, None, None])
}

fn changes() -> impl Strategy<Value = Change> {
    prop_oneof![
        2 => (1..6usize).prop_map(Change::Remove),
        1 => (1..6usize).prop_map(Change::Repeat),
        3 => words().prop_map(Change::Insert),
        4 => words().prop_map(Change::Replace),
        2 => any::<Index>().prop_map(Change::Graft),
        2 => (1..4usize, delimiters()).prop_map(|(len, with)| Change::Enclose(len, with)),
        1 => Just(Change::Unwrap),
    ]
}

/// Every token and group, each group before its contents.
fn flatten(tokens: TokenStream) -> Vec<TokenTree> {
    let with_contents = |token: TokenTree| match &token {
        TokenTree::Group(group) => [vec![token.clone()], flatten(group.stream())].concat(),
        _ => vec![token],
    };
    tokens.into_iter().flat_map(with_contents).collect()
}

fn mutate(tokens: TokenStream, (at, change): &(Index, Change)) -> TokenStream {
    let all = flatten(tokens.clone());
    let edit = |rest: &mut Vec<TokenTree>| {
        let mut take = |len: usize| rest.drain(..len.min(rest.len())).collect::<TokenStream>();
        let new: TokenStream = match change {
            Change::Remove(len) => (take(*len), quote!()).1,
            Change::Repeat(len) => TokenStream::from_iter(vec![take(*len); 2]),
            Change::Insert(word) => word.parse().unwrap(),
            Change::Replace(word) => (take(1), word.parse().unwrap()).1,
            Change::Graft(from) => (take(1), from.get(&all).clone().into()).1,
            Change::Enclose(len, with) => TokenTree::from(Group::new(*with, take(*len))).into(),
            Change::Unwrap => match take(1).into_iter().next() {
                Some(TokenTree::Group(group)) => group.stream(),
                _ => quote!(),
            },
        };
        rest.splice(..0, new);
    };
    edit_from(tokens, &mut Some(at.index(all.len().max(1))), &edit)
}

/// Counts `skip` down as [`flatten`] goes, and then edits the rest of that group.
fn edit_from(
    tokens: TokenStream,
    skip: &mut Option<usize>,
    edit: &impl Fn(&mut Vec<TokenTree>),
) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    for index in 0..tokens.len() {
        let Some(left) = *skip else { break };
        *skip = left.checked_sub(1);
        if left == 0 {
            let mut rest = tokens.split_off(index);
            edit(&mut rest);
            tokens.extend(rest);
        } else if let TokenTree::Group(group) = &mut tokens[index] {
            *group = Group::new(group.delimiter(), edit_from(group.stream(), skip, edit));
        }
    }
    tokens.into_iter().collect()
}

fn soup() -> impl Strategy<Value = String> {
    let word = words().prop_map(str::to_owned);
    let tree = word.prop_recursive(3, 16, 5, |inner| {
        let brackets = select(vec![["(", ")"], ["[", "]"], ["{", "}"]]);
        (brackets, prop::collection::vec(inner, 0..5))
            .prop_map(|([open, close], inner)| format!("{open}{}{close}", inner.join(" ")))
    });
    prop::collection::vec(tree, 0..6).prop_map(|trees| trees.join(" "))
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for a longer or another run.
fn runner() -> TestRunner {
    TestRunner::new(proptest::test_runner::contextualize_config(Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }))
}

fn is_refusal(expanded: &TokenStream) -> bool {
    crate::support::mentions(expanded).contains("compile_error")
}

/// Also asserts that the mutations are mild enough to get past the parser now and then.
fn survives_mutations(expand: Expand, seeds: fn() -> Vec<(TokenStream, TokenStream)>) {
    for (arguments, item) in seeds() {
        let expanded = expand(arguments, item);
        assert!(!is_refusal(&expanded), "a seed is invalid: {expanded}");
    }
    let mutations = |count| prop::collection::vec((any::<Index>(), changes()), count);
    let in_arguments = prop_oneof![4 => Just(Vec::new()), 1 => mutations(1..3)];
    let (accepted, refused) = (Cell::new(0), Cell::new(0));
    let inputs = (any::<Index>(), in_arguments, mutations(1..3));
    let outcome = runner().run(&inputs, |(seed, in_arguments, in_item)| {
        let (arguments, item) = seed.get(&seeds()).clone();
        let arguments = in_arguments.iter().fold(arguments, mutate);
        let item = in_item.iter().fold(item, mutate);
        let input = format!("({arguments}) {item}");
        let expanded = std::panic::catch_unwind(|| expand(arguments, item));
        prop_assert!(expanded.is_ok(), "it panicked on {input}");
        let counter = if is_refusal(&expanded.unwrap()) {
            &refused
        } else {
            &accepted
        };
        counter.set(counter.get() + 1);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
    let (accepted, refused) = (accepted.get(), refused.get());
    println!("{accepted} accepted, {refused} refused");
    assert!(30 * accepted > refused && refused > accepted);
}

#[test]
fn cuda_graph_survives_mutations() {
    survives_mutations(GRAPH, graph_seeds);
}

#[test]
fn cuda_kernels_survives_mutations() {
    survives_mutations(KERNELS, kernel_seeds);
}

#[test]
fn derive_plain_survives_mutations() {
    survives_mutations(PLAIN, plain_seeds);
}

#[test]
fn every_macro_answers_token_soup() {
    let outcome = runner().run(&(soup(), soup()), |(first, second)| {
        let [first, second] = [first, second].map(|soup| soup.parse::<TokenStream>().unwrap());
        let (streams, code) = (quote!(streams(a, b, lane[4])), quote!(code = ""));
        for expanded in [
            GRAPH(first.clone(), second.clone()),
            GRAPH(quote!(streams(#first)), quote!(fn f(#second) {})),
            GRAPH(streams, quote!(fn f() { #second })),
            GRAPH(quote!(), quote!(fn f() { g(#first); #second })),
            KERNELS(first.clone(), second.clone()),
            KERNELS(code, quote!(unsafe extern "C" { fn f(#first); #second })),
            PLAIN(quote!(), second.clone()),
            PLAIN(quote!(), quote!(#[repr(C)] struct S { x: #second })),
        ] {
            prop_assert!(!expanded.is_empty());
        }
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
}
