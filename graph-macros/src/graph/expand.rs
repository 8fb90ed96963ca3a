//! Writes down what the analysis has settled.

use super::model::*;
use super::{boxed, parameters};
use crate::support::{generated_at, local, name_of};
use proc_macro2::{Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use std::collections::BTreeMap;

/// Quotes code whose locals the user cannot see and that lints know to be generated.
macro_rules! code {
    ($($tokens:tt)*) => {
        quote_spanned!(Span::mixed_site()=> $($tokens)*)
    };
}

mod host;

/// Without `parsed`, the function does nothing; an error has been reported for it.
pub fn function(
    header: &Header,
    parsed: Option<&ParsedBody>,
    runtime: &TokenStream,
) -> TokenStream {
    let Header {
        attributes,
        visibility,
        signature,
        ..
    } = header;
    let mut signature = signature.clone();
    let moves = parsed.map(|_| parameters::move_into_body(&mut signature));
    // With the macro's span, `impl` captures every lifetime in crates of edition 2021 too.
    let returned = match header.is_boxed.then(|| boxed::add_lifetime(&mut signature)) {
        Some(lifetime) => quote!(#runtime::BoxedOperation<#lifetime>),
        None => quote!(impl #runtime::Operation),
    };
    let finish = |operation| match header.is_boxed {
        true => quote!(#runtime::Operation::boxed(#operation)),
        false => operation,
    };
    let bounds = signature.generics.where_clause.take();
    let quiet = header
        .is_boxed
        .then(|| quote!(#[allow(clippy::multiple_bound_locations)]));
    // An operation that is dropped is reported at the call that made it.
    let is_tracked = attributes
        .iter()
        .any(|it| it.path().is_ident("track_caller"));
    let track = (!is_tracked && signature.abi.is_none()).then(|| quote!(#[track_caller]));
    let copies_calls = parsed.is_some_and(|it| it.copies_calls);
    let unreachable = copies_calls.then(|| quote!(#[allow(unreachable_code)]));
    let head = quote!(#quiet #track #(#attributes)* #unreachable #visibility #signature -> #returned #bounds);
    let name = name_of(&signature.ident);
    let Some(parsed) = parsed else {
        let nothing = finish(quote!(#runtime::__private::graph_function(#name, 1, |_| ())));
        return match header.is_prototype {
            true => quote!(#head;),
            false => quote!(#head { #nothing }),
        };
    };
    let stop = if header.result.is_some() {
        code!(return ::core::result::Result::Ok(()))
    } else {
        code!(return)
    };
    let site_indices: Vec<_> = (parsed.sites.iter())
        .scan(0, |next, site| {
            Some(std::mem::replace(next, *next + usize::from(site.is_used)))
        })
        .collect();
    let expander = Expander {
        header,
        parsed,
        runtime,
        site_indices: &site_indices,
        stop,
        declared: Vec::new(),
    };
    let (sites, body) = (expander.sites(), expander.frame(&parsed.body));
    // Temporaries borrow this, so that they cannot leave the body.
    let anchor = parsed.has_temporaries.then(|| code!(let this_launch = ();));
    let declared = header.streams.iter();
    let declared: usize = declared.map(|it| 1 + usize::from(it.len.is_some())).sum();
    let streams = Literal::usize_unsuffixed(if header.infers_edges { 2 } else { declared });
    let probes = (parsed.uses_probes || header.result.is_some()).then(|| {
        code! {
            #[allow(unused_imports)]
            use #runtime::__private::probes::{
                KeepsError as _, KeepsText as _, Reborrow as _,
            };
        }
    });
    let operation = match &header.result {
        None => {
            code!(#runtime::__private::graph_function(#name, #streams, move |graph| { #anchor #moves #body }))
        }
        Some(result) => code! {
            #runtime::__private::fallible_graph_function(
                #name,
                #streams,
                move |graph| -> #result { #anchor #moves #body },
                |error| (&error).error_conversion()(error),
            )
        },
    };
    let operation = finish(operation);
    // The sites go last, so that a reader of the expansion meets the nodes first.
    let body = match sites {
        Some(sites) => code!(let operation = #operation; #sites operation),
        None => operation,
    };
    // `&x` is how the language marks a read, also where `x` is a reference already.
    quote!(#[allow(clippy::needless_borrow)] #head { #probes #body })
}

#[derive(Clone)]
struct Expander<'a> {
    header: &'a Header,
    parsed: &'a ParsedBody,
    runtime: &'a TokenStream,
    /// Leaves the body once the launch has been refused.
    stop: TokenStream,
    /// For each site, its place among those that are used.
    site_indices: &'a [usize],
    /// The names that the blocks around this point have declared, and that are only assigned here.
    declared: Vec<Ident>,
}

impl Expander<'_> {
    fn sites(&self) -> Option<TokenStream> {
        let (runtime, name) = (self.runtime, &self.parsed.sites_name);
        let used = self.parsed.sites.iter().filter(|site| site.is_used);
        let site = |site: &Site| {
            let (name, stream, priority) = (&site.name, &site.stream, site.priority.iter());
            let line = quote_spanned!(site.span=> ::core::line!());
            code! {
                #runtime::__private::Site::new(#name, #stream, ::core::file!(), #line)
                    #(.with_priority(#priority))*
            }
        };
        let sites: Vec<_> = used.map(site).collect();
        let count = Literal::usize_unsuffixed(sites.len());
        (!sites.is_empty())
            .then(|| code!(static #name: [#runtime::__private::Site; #count] = [#(#sites),*];))
    }

    fn site(&self, site: usize) -> TokenStream {
        let sites = &self.parsed.sites_name;
        let index = Literal::usize_unsuffixed(self.site_indices[site]);
        code!(&#sites[#index])
    }

    fn array(&self, stream: usize) -> Ident {
        local(&format!(
            "{}_streams",
            name_of(&self.header.streams[stream].name)
        ))
    }

    fn node_ref(&self, node: &NodeRef) -> TokenStream {
        match node {
            NodeRef::Name(name) => name.to_token_stream(),
            NodeRef::Lane(array, index) => {
                let array = self.array(*array);
                code!(#array[#index])
            }
            NodeRef::AllLanes(array) => self.array(*array).into_token_stream(),
        }
    }

    fn node_refs(&self, nodes: &[NodeRef]) -> TokenStream {
        let each = nodes.iter().map(|node| self.node_ref(node));
        if matches!(nodes, [NodeRef::AllLanes(_)]) {
            code!(&#(#each)*)
        } else {
            code!(&[#(#each),*])
        }
    }

    /// The body of a function or of an arm, where stream arrays start afresh.
    fn frame(&self, body: &Body) -> TokenStream {
        let arrays = self
            .header
            .streams
            .iter()
            .enumerate()
            .filter_map(|(index, stream)| {
                let (array, len) = (self.array(index), stream.len.as_ref()?);
                Some(code!(let mut #array = graph.lanes::<{ #len }>();))
            });
        let body = self.body(body);
        code!(#(#arrays)* #body)
    }

    fn body(&self, body: &Body) -> TokenStream {
        body.0
            .iter()
            .map(|statement| self.statement(statement))
            .collect()
    }

    fn statement(&self, Statement { step, wiring }: &Statement) -> TokenStream {
        let variables = wiring.variables.iter().map(|(variable, last)| {
            let value = match &last[..] {
                [] => code!(graph.start()),
                [NodeRef::Name(only)] => code!(#only),
                _ => {
                    let last = self.node_refs(last);
                    code!(graph.join(#last))
                }
            };
            let keywords = (!self.declared.contains(variable)).then(|| code!(let mut));
            code!(#keywords #variable = #value;)
        });
        let Some(binding) = &wiring.binding else {
            let statement = self.unbound_statement(step, wiring);
            return code!(#(#variables)* #statement);
        };
        let assigns = (wiring.assigns.iter()).map(|target| match (self.node_ref(target), target) {
            (array, NodeRef::AllLanes(_)) => code!(#array.fill(#binding);),
            (target, _) => code!(#target = #binding;),
        });
        let keyword = (!self.declared.contains(binding)).then(|| code!(let));
        let node = self.step(step, wiring);
        code!(#(#variables)* #keyword #binding = #node; #(#assigns)*)
    }

    /// A statement without a node, after the declarations of the names that outlive it.
    fn unbound_statement(&self, step: &Step, wiring: &Wiring) -> TokenStream {
        let names: Vec<_> = (wiring.outliving.iter())
            .filter(|name| !self.declared.contains(name))
            .collect();
        if names.is_empty() {
            return self.step(step, wiring);
        }
        let mut variables = Vec::new();
        step.blocks()
            .for_each(|block| block.collect_variables(&mut variables));
        let declarations = names.iter().map(|name| match variables.contains(name) {
            true => code!(let mut #name;),
            false => code!(let #name;),
        });
        let mut inner = self.clone();
        inner.declared.extend(names.iter().copied().cloned());
        let block = inner.step(step, wiring);
        code!(#(#declarations)* #block)
    }

    /// The step's node if it has a binding, and otherwise its statement.
    fn step(&self, step: &Step, wiring: &Wiring) -> TokenStream {
        let after = self.node_refs(&wiring.after);
        match step {
            Step::Host(host) => self.host(host),
            Step::LaneChoice(pick) => self.pick(pick),
            Step::Operation(operation) => {
                let hook = self.hook(operation.site, &operation.stream, &after);
                let span = generated_at(self.parsed.sites[operation.site].span);
                self.with_value(
                    &operation.code,
                    |operation| quote_spanned!(span=> #hook.update(#operation)),
                )
            }
            Step::Wait { .. } if wiring.binding.is_none() => TokenStream::new(),
            Step::Wait { site, event, .. } => {
                let wait = |event| {
                    let site = self.site(*site);
                    code!(graph.wait(#site, #after, #event))
                };
                match event {
                    AwaitedEvent::Variable(name) => wait(name.to_token_stream()),
                    AwaitedEvent::Other(event) => self.with_value(event, wait),
                    AwaitedEvent::Stream(_) | AwaitedEvent::Reported => code!(graph.join(#after)),
                }
            }
            Step::Conditional(conditional) => self.conditional(conditional, &after),
        }
    }

    fn hook(&self, site: usize, stream: &Stream, after: &TokenStream) -> TokenStream {
        let span = generated_at(self.parsed.sites[site].span);
        let (site, lane) = (self.site(site), stream.lane.iter());
        match self.header.infers_edges {
            true => quote_spanned!(span=> graph.statement(#site, #after)),
            false => quote_spanned!(span=> graph.node(#site, #after)#(.lane(#lane))*),
        }
    }

    /// Passes `value` to a call on the recorder. One that needs the recorder itself goes first.
    fn with_value(
        &self,
        value: &UserCode,
        call: impl Fn(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let tokens = self.fill(value);
        let needs_recorder = crate::support::mentions(&tokens).contains("graph");
        if !needs_recorder {
            return call(tokens);
        }
        let call = call(code!(value));
        code!(match (#tokens) { value => #call })
    }

    fn pick(
        &self,
        LaneChoice {
            site,
            array,
            variable,
            index,
        }: &LaneChoice,
    ) -> TokenStream {
        let (site, array) = (self.site(*site), self.array(*array));
        code!(let #variable = graph.pick(#site, &#array, #index);)
    }

    fn conditional(&self, conditional: &Conditional, after: &TokenStream) -> TokenStream {
        let (hook, flag, runtime) = (
            self.hook(conditional.site, &conditional.stream, after),
            &conditional.flag,
            self.runtime,
        );
        let span = generated_at(self.parsed.sites[conditional.site].span);
        let test = match &conditional.test {
            FlagTest::While { max: None } => quote_spanned!(span=> repeat(#flag)),
            FlagTest::While { max: Some(max) } => {
                quote_spanned!(span=> repeat_at_most(#flag, #max))
            }
            FlagTest::If => quote_spanned!(span=> branch(#flag)),
            FlagTest::Match(cases) => {
                let cases = cases
                    .iter()
                    .map(|(range, arm)| code!(#runtime::__private::case(#range, #arm)));
                quote_spanned!(span=> select(#flag, &[#(#cases),*]))
            }
        };
        let inner = Self {
            stop: code!(return),
            ..self.clone()
        };
        let arms = conditional.arms.iter().map(|arm| inner.frame(arm));
        code!(#hook.#test #(.arm(|graph| { #arms }))* .end())
    }

    /// The user's tokens, with each placeholder replaced.
    fn fill(&self, code: &UserCode) -> TokenStream {
        if code.holes.is_empty() {
            return code.tokens.clone();
        }
        let holes = (code.holes.iter()).map(|(placeholder, hole)| (placeholder.to_string(), hole));
        self.fill_tokens(code.tokens.clone(), &holes.collect())
    }

    fn fill_tokens(&self, tokens: TokenStream, holes: &BTreeMap<String, &Hole>) -> TokenStream {
        let fill = |token| match token {
            TokenTree::Group(group) => {
                let mut filled =
                    Group::new(group.delimiter(), self.fill_tokens(group.stream(), holes));
                filled.set_span(group.span());
                filled.into_token_stream()
            }
            TokenTree::Ident(ident) => match holes.get(&ident.to_string()) {
                Some(hole) => self.hole(hole),
                None => ident.into_token_stream(),
            },
            other => other.into_token_stream(),
        };
        tokens.into_iter().map(fill).collect()
    }

    fn hole(&self, hole: &Hole) -> TokenStream {
        match hole {
            Hole::Record { pick, after, .. } => {
                let after = self.node_refs(after);
                match pick.as_ref().map(|pick| self.pick(pick)) {
                    Some(pick) => code!(({ #pick graph.record(#after) })),
                    None => code!(graph.record(#after)),
                }
            }
            Hole::Block { body, role } => {
                let (mut adds_nodes, stop) = (false, &self.stop);
                body.walk(&mut |step| adds_nodes |= !step.advanced_streams().is_empty());
                let check = match role {
                    BlockRole::RelaunchBody => Some(code!(if !graph.next_pass() { #stop; })),
                    BlockRole::LoopBody if adds_nodes => Some(code!(if graph.failed() { #stop; })),
                    _ => None,
                };
                let body = self.body(body);
                code!(#check #body)
            }
        }
    }
}
