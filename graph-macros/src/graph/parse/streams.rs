//! Resolves the names of streams, and parses `wait!`.

use super::{Parser, Placement};
use crate::graph::forms::{self, StreamName, WaitArguments};
use crate::graph::model::{AwaitedEvent, Body, LaneChoice, Statement, Step, Stream, Wiring};
use crate::support::{name_of, suggestion};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Stmt};

impl Parser<'_> {
    pub(super) fn is_outside_closure(
        &mut self,
        placement: &Placement,
        form: impl ToTokens,
    ) -> bool {
        if placement.in_closure {
            // The streams that it names should not also be reported as unused.
            self.named_streams.extend(0..self.header.streams.len());
            self.errors.at(
                form,
                "streams cannot be used inside a closure, since the macro cannot tell \
                 when it runs; use a `for` loop or another `#[cuda_graph]` function",
            );
        }
        !placement.in_closure
    }

    /// Resolves a stream, and adds the statement that evaluates its index.
    pub(super) fn stream(&mut self, name: syn::Result<StreamName>, body: &mut Body) -> Stream {
        let (stream, pick) = self.resolve(name);
        body.0.extend(pick.map(|pick| Statement {
            step: Step::LaneChoice(pick),
            wiring: Wiring::default(),
        }));
        stream
    }

    /// After an error, the stream is one past the declared ones.
    pub(super) fn resolve(
        &mut self,
        name: syn::Result<StreamName>,
    ) -> (Stream, Option<LaneChoice>) {
        let declared = &self.header.streams;
        let unknown = (
            Stream {
                index: declared.len(),
                lane: None,
            },
            None,
        );
        let found = self.errors.keep(name).and_then(|StreamName(name, index)| {
            let position = declared.iter().position(|stream| stream.name == name);
            if position.is_none() {
                let known: Vec<_> = declared
                    .iter()
                    .map(|stream| name_of(&stream.name))
                    .collect();
                let advice = match known.is_empty() {
                    true if self.header.infers_edges => {
                        "`streams(auto)` orders operations by what they read and write, so remove \
                         this"
                            .to_owned()
                    }
                    true => format!("declare it with `#[cuda_graph(streams({name}))]`"),
                    false => suggestion(&name_of(&name), &known),
                };
                self.errors
                    .at(&name, format_args!("no stream named `{name}`; {advice}"));
            }
            Some((position?, name, index))
        });
        let Some((array, name, index)) = found else {
            // It may have been meant for any of them, so none is reported as unused.
            self.named_streams.extend(0..declared.len());
            return unknown;
        };
        self.named_streams.push(array);
        match (index, declared[array].len.is_some()) {
            (None, false) => {
                return (
                    Stream {
                        index: array,
                        lane: None,
                    },
                    None,
                );
            }
            (Some(mut index), true) => {
                self.check_in_place(&mut index);
                let (site, variable) = (
                    self.site("#[stream]", Some(array), name.span()),
                    self.fresh("index"),
                );
                return (
                    Stream {
                        index: array,
                        lane: Some(variable.clone()),
                    },
                    Some(LaneChoice {
                        site,
                        array,
                        variable,
                        index,
                    }),
                );
            }
            (None, true) => self.errors.at(
                &name,
                format_args!("`{name}` is a stream array; choose one stream with `{name}[k]`"),
            ),
            (Some(_), false) => self.errors.at(
                &name,
                format_args!(
                    "`{name}` is one stream; drop the index, or declare an array with \
                     `streams({name}[4])`"
                ),
            ),
        }
        unknown
    }

    pub(super) fn wait(
        &mut self,
        call: &Macro,
        placement: &Placement,
        body: &mut Body,
    ) -> Option<Step> {
        self.is_outside_closure(placement, call).then_some(())?;
        let (stream, event) = match call.parse_body() {
            Ok(WaitArguments(stream, event)) => (self.stream(Ok(stream), body), event),
            Err(error) => {
                return Some(Step::Wait {
                    site: self.site("wait!", None, call.span()),
                    stream: self.resolve(Err(error)).0,
                    event: AwaitedEvent::Reported,
                });
            }
        };
        let event = match (forms::as_macro(&event, "record"), forms::ungrouped(&event)) {
            (Some(record), _) => AwaitedEvent::Stream(self.stream(record.parse_body(), body)),
            (_, Expr::Path(path)) if path.path.get_ident().is_some() => {
                AwaitedEvent::Variable(path.path.get_ident()?.clone())
            }
            _ => AwaitedEvent::Other(self.host_code(Stmt::Expr(event, None), placement)),
        };
        Some(Step::Wait {
            site: self.site("wait!", Some(stream.index), call.span()),
            stream,
            event,
        })
    }
}
