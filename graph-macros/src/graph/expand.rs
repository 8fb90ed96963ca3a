//! Writes down what the analysis has settled.

use super::model::*;
use crate::support::{generated_at, local, name_of};
use proc_macro2::{Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

/// Quotes code whose locals the user cannot see and that lints know to be generated.
macro_rules! code {
    ($($tokens:tt)*) => {
        quote_spanned!(Span::mixed_site()=> $($tokens)*)
    };
}

/// Without `parsed`, the function does nothing; an error has been reported for it.
pub fn function(header: &Header, parsed: Option<&Parsed>, runtime: &TokenStream) -> TokenStream {
    let Header {
        attributes,
        visibility,
        signature,
        ..
    } = header;
    let mut signature = signature.clone();
    let bounds = signature.generics.where_clause.take();
    // With the macro's span, `impl` captures every lifetime in crates of edition 2021 too.
    let head = quote!(#(#attributes)* #visibility #signature -> impl #runtime::Operation #bounds);
    let name = name_of(&signature.ident);
    let Some(parsed) = parsed else {
        return match header.is_prototype {
            true => quote!(#head;),
            false => quote!(#head { #runtime::__private::graph_function(#name, 1, |_| ()) }),
        };
    };
    let stop = if header.result.is_some() {
        code!(return ::core::result::Result::Ok(()))
    } else {
        code!(return)
    };
    let expander = Expander {
        header,
        parsed,
        runtime,
        stop,
    };
    let (sites, body) = (expander.sites(), expander.frame(&parsed.body));
    let streams = Literal::usize_unsuffixed(
        header
            .streams
            .iter()
            .map(|stream| 1 + usize::from(stream.len.is_some()))
            .sum(),
    );
    let probes = (parsed.uses_probes || header.result.is_some()).then(|| {
        code! {
            #[allow(unused_imports)]
            use #runtime::__private::probes::{
                IsHostValue as _, IsOperation as _, KeepsError as _, KeepsText as _, Reborrow as _,
            };
        }
    });
    let operation = match &header.result {
        None => code!(#runtime::__private::graph_function(#name, #streams, move |graph| { #body })),
        Some(result) => code! {
            #runtime::__private::fallible_graph_function(
                #name,
                #streams,
                move |graph| -> #result { #body },
                |error| (&error).error_conversion()(error),
            )
        },
    };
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
    parsed: &'a Parsed,
    runtime: &'a TokenStream,
    /// Leaves the body once the launch has been refused.
    stop: TokenStream,
}

impl Expander<'_> {
    fn sites(&self) -> Option<TokenStream> {
        let (runtime, name, count) = (
            self.runtime,
            &self.parsed.sites_name,
            Literal::usize_unsuffixed(self.parsed.sites.len()),
        );
        let sites = self.parsed.sites.iter().map(|Site { name, stream, span }| {
            let line = quote_spanned!(*span=> ::core::line!());
            code!(#runtime::__private::Site::new(#name, #stream, ::core::file!(), #line))
        });
        (!self.parsed.sites.is_empty())
            .then(|| code!(static #name: [#runtime::__private::Site; #count] = [#(#sites),*];))
    }

    fn site(&self, index: usize) -> TokenStream {
        let (sites, index) = (&self.parsed.sites_name, Literal::usize_unsuffixed(index));
        code!(&#sites[#index])
    }

    fn array(&self, stream: usize) -> Ident {
        local(&format!(
            "{}_streams",
            name_of(&self.header.streams[stream].name)
        ))
    }

    fn handle(&self, handle: &Handle) -> TokenStream {
        match handle {
            Handle::Name(name) => name.to_token_stream(),
            Handle::Lane(array, index) => {
                let array = self.array(*array);
                code!(#array[#index])
            }
            Handle::AllLanes(array) => self.array(*array).into_token_stream(),
        }
    }

    fn handles(&self, handles: &[Handle]) -> TokenStream {
        let each = handles.iter().map(|handle| self.handle(handle));
        if matches!(handles, [Handle::AllLanes(_)]) {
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
        let variables = wiring
            .variables
            .iter()
            .map(|(variable, last)| match &last[..] {
                [] => code!(let mut #variable = graph.start();),
                [Handle::Name(only)] => code!(let mut #variable = #only;),
                _ => {
                    let last = self.handles(last);
                    code!(let mut #variable = graph.join(#last);)
                }
            });
        let (value, binding) = (self.step(step, wiring), &wiring.binding);
        let assigns = wiring
            .assigns
            .iter()
            .map(|target| match (self.handle(target), target) {
                (array, Handle::AllLanes(_)) => code!(#array.fill(#binding);),
                (target, _) => code!(#target = #binding;),
            });
        match binding {
            Some(binding) => code!(#(#variables)* let #binding = #value; #(#assigns)*),
            None => code!(#(#variables)* #value),
        }
    }

    /// The step's node if it has a binding, and otherwise its statement.
    fn step(&self, step: &Step, wiring: &Wiring) -> TokenStream {
        let after = self.handles(&wiring.after);
        match step {
            Step::Host(host) => self.host(host),
            Step::Pick(pick) => self.pick(pick),
            Step::Operation(operation) => {
                let hook = self.hook(operation.site, &operation.stream, &after);
                let span = generated_at(self.parsed.sites[operation.site].span);
                self.with_value(
                    &operation.code,
                    |operation| quote_spanned!(span=> #hook.update(#operation)),
                )
            }
            Step::Wait {
                event: Awaited::Variable(name),
                ..
            } if wiring.binding.is_none() => code!(let _ = #name;),
            Step::Wait { .. } if wiring.binding.is_none() => TokenStream::new(),
            Step::Wait { site, event, .. } => {
                let site = self.site(*site);
                let wait = |event| code!(graph.wait(#site, #after, #event));
                match event {
                    Awaited::Variable(name) => wait(name.to_token_stream()),
                    Awaited::Other(event) => self.with_value(event, wait),
                    Awaited::Stream(_) | Awaited::Reported => code!(graph.join(#after)),
                }
            }
            Step::Conditional(conditional) => self.conditional(conditional, &after),
        }
    }

    fn hook(&self, site: usize, stream: &Stream, after: &TokenStream) -> TokenStream {
        let span = generated_at(self.parsed.sites[site].span);
        let (site, lane) = (self.site(site), stream.lane.iter());
        quote_spanned!(span=> graph.node(#site, #after)#(.lane(#lane))*)
    }

    /// Passes `value` to a call on the recorder. One that needs the recorder itself goes first.
    fn with_value(&self, value: &Code, call: impl Fn(TokenStream) -> TokenStream) -> TokenStream {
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
        Pick {
            site,
            array,
            variable,
            index,
        }: &Pick,
    ) -> TokenStream {
        let (site, array) = (self.site(*site), self.array(*array));
        code!(let #variable = graph.pick(#site, &#array, #index);)
    }

    fn host(&self, Host { code, kind }: &Host) -> TokenStream {
        let (tokens, runtime) = (self.fill(code), self.runtime);
        match kind {
            HostKind::Call {
                span,
                has_semicolon,
            } => {
                // Otherwise the error would also point at the function's attribute.
                let runtime = runtime.clone().into_iter().map(|mut token| {
                    token.set_span(generated_at(*span));
                    token
                });
                let probes = quote_spanned!(generated_at(*span)=> #(#runtime)*::__private::probes);
                let semicolon = has_semicolon.then(|| code!(;));
                quote_spanned! {generated_at(*span)=>
                    #[allow(unreachable_code)]
                    match (#tokens) {
                        value => {
                            #probes::host_code((&value).classify_statement());
                            value
                        }
                    } #semicolon
                }
            }
            HostKind::Relaunch { site } => {
                let site = self.site(*site);
                code!({ let mut graph = graph.relaunch(#site); #tokens })
            }
            _ => tokens,
        }
    }

    fn conditional(&self, conditional: &Conditional, after: &TokenStream) -> TokenStream {
        let (hook, flag, runtime) = (
            self.hook(conditional.site, &conditional.stream, after),
            &conditional.flag,
            self.runtime,
        );
        let span = generated_at(self.parsed.sites[conditional.site].span);
        let test = match &conditional.test {
            Test::While { max: None } => quote_spanned!(span=> repeat(#flag)),
            Test::While { max: Some(max) } => quote_spanned!(span=> repeat_at_most(#flag, #max)),
            Test::If => quote_spanned!(span=> branch(#flag)),
            Test::Match(cases) => {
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
    fn fill(&self, code: &Code) -> TokenStream {
        if code.holes.is_empty() {
            code.tokens.clone()
        } else {
            self.fill_tokens(code.tokens.clone(), code)
        }
    }

    fn fill_tokens(&self, tokens: TokenStream, code: &Code) -> TokenStream {
        let fill = |token| match token {
            TokenTree::Group(group) => {
                let mut filled =
                    Group::new(group.delimiter(), self.fill_tokens(group.stream(), code));
                filled.set_span(group.span());
                filled.into_token_stream()
            }
            TokenTree::Ident(ident) => match code
                .holes
                .iter()
                .find(|(placeholder, _)| *placeholder == ident)
            {
                Some((_, hole)) => self.hole(hole),
                None => ident.into_token_stream(),
            },
            other => other.into_token_stream(),
        };
        tokens.into_iter().map(fill).collect()
    }

    fn hole(&self, hole: &Hole) -> TokenStream {
        match hole {
            Hole::Record { pick, after, .. } => {
                let after = self.handles(after);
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
