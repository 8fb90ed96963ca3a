//! Turns streams into edges.
//!
//! Each stream is followed as the set of its last nodes. In straight-line code that set is known
//! here, and dependencies name the nodes. Where host control flow can change a stream, its set is
//! put into a variable first. The runtime joins all streams at the end, however the body is left.

use super::model::{
    Awaited, Body, Handle, Header, Hole, Host, HostKind, Statement, Step, Stream, Wiring,
};
use crate::support::{local, name_of};
use proc_macro2::Ident;
use std::collections::{BTreeMap, BTreeSet};

pub fn connect(header: &Header, body: &mut Body) {
    let mut analysis = Analysis {
        header,
        follows: BTreeMap::new(),
        names: BTreeSet::new(),
    };
    analysis.body(body, &mut Streams::default());
}

#[derive(Clone, Default)]
struct Streams {
    /// An absent stream is at the start of the function.
    last: BTreeMap<usize, Vec<Ident>>,
    /// The streams whose one last node is a variable that operations must update.
    variable: BTreeSet<usize>,
    events: BTreeMap<String, Vec<Handle>>,
}

impl Streams {
    fn handles(&self, stream: &Stream) -> Vec<Handle> {
        match &stream.lane {
            Some(index) => vec![Handle::Lane(stream.index, index.clone())],
            None => self
                .last
                .get(&stream.index)
                .into_iter()
                .flatten()
                .cloned()
                .map(Handle::Name)
                .collect(),
        }
    }

    fn is_known(&self, stream: &Stream) -> bool {
        stream.lane.is_none() && !self.variable.contains(&stream.index)
    }

    /// Makes the statement's node the last of `stream`.
    fn advance(&mut self, stream: &Stream, wiring: &mut Wiring) {
        match self.is_known(stream) {
            true => drop(
                self.last
                    .insert(stream.index, wiring.binding.iter().cloned().collect()),
            ),
            false => wiring.assigns.extend(self.handles(stream)),
        }
    }
}

struct Analysis<'a> {
    header: &'a Header,
    /// For each name, the names that it is known to follow.
    follows: BTreeMap<Ident, BTreeSet<Ident>>,
    names: BTreeSet<String>,
}

impl Analysis<'_> {
    /// A new name for something that follows `after`.
    fn name(&mut self, stem: &str, number: usize, after: &[Handle]) -> Ident {
        let candidates = (number..).map(|number| format!("{stem}_{number}"));
        let name = candidates
            .into_iter()
            .find(|name| !self.names.contains(name))
            .unwrap_or_default();
        let (ident, mut follows) = (local(&name), BTreeSet::new());
        for handle in after {
            if let Handle::Name(earlier) = handle {
                follows.extend(
                    self.follows
                        .get(earlier)
                        .into_iter()
                        .flatten()
                        .chain([earlier])
                        .cloned(),
                );
            }
        }
        self.names.insert(name);
        self.follows.insert(ident.clone(), follows);
        ident
    }

    fn stem(&self, stream: usize) -> String {
        self.header
            .streams
            .get(stream)
            .map_or("stream".to_owned(), |stream| name_of(&stream.name))
    }

    fn is_array(&self, stream: usize) -> bool {
        self.header
            .streams
            .get(stream)
            .is_some_and(|stream| stream.len.is_some())
    }

    /// Drops repeats, and the nodes that others in the list follow.
    fn reduce(&self, handles: Vec<Handle>) -> Vec<Handle> {
        let is_implied = |handle: &Handle| match handle {
            Handle::Name(name) => handles.iter().any(
                |other| matches!(other, Handle::Name(other) if self.follows[other].contains(name)),
            ),
            _ => false,
        };
        let is_first = |(index, handle): &(usize, &Handle)| !handles[..*index].contains(handle);
        handles
            .iter()
            .enumerate()
            .filter(is_first)
            .map(|(_, handle)| handle.clone())
            .filter(|handle| !is_implied(handle))
            .collect()
    }

    fn body(&mut self, body: &mut Body, streams: &mut Streams) {
        for Statement { step, wiring } in &mut body.0 {
            self.inner_code(step, wiring, streams);
            self.step(step, wiring, streams);
        }
    }

    /// Handles the blocks and `record!`s inside a step.
    fn inner_code(&mut self, step: &mut Step, wiring: &mut Wiring, streams: &mut Streams) {
        let mut changed = BTreeSet::new();
        step.blocks()
            .for_each(|block| block.walk(&mut |step| changed.extend(step.advanced_streams())));
        changed.retain(|&stream| !self.is_array(stream) && !streams.variable.contains(&stream));
        for &index in &changed {
            let last = streams.handles(&Stream { index, lane: None });
            let variable = self.name(&format!("{}_last", self.stem(index)), 0, &last);
            wiring.variables.push((variable.clone(), last));
            streams.last.insert(index, vec![variable]);
            streams.variable.insert(index);
        }
        // Host code may bind an event's name again.
        let mentioned = step.own_mentions();
        streams.events.retain(|name, _| !mentioned.contains(name));
        for (_, hole) in step.code_mut().into_iter().flat_map(|code| &mut code.holes) {
            match hole {
                Hole::Block { body, .. } => self.body(
                    body,
                    &mut Streams {
                        events: BTreeMap::new(),
                        ..streams.clone()
                    },
                ),
                Hole::Record { stream, after, .. } => *after = streams.handles(stream),
            }
        }
        // From here on nothing assigns these variables, so they name nodes like any binding.
        streams.variable.retain(|stream| !changed.contains(stream));
    }

    fn step(&mut self, step: &mut Step, wiring: &mut Wiring, streams: &mut Streams) {
        match step {
            Step::Host(Host {
                kind: HostKind::Event(name),
                code,
            }) => {
                if let [(_, Hole::Record { stream, after, .. })] = &code.holes[..]
                    && streams.is_known(stream)
                {
                    streams.events.insert(name_of(name), after.clone());
                }
            }
            Step::Host(_)
            | Step::Pick(_)
            | Step::Wait {
                event: Awaited::Reported,
                ..
            } => {}
            Step::Operation(operation) => {
                wiring.after = streams.handles(&operation.stream);
                wiring.binding = Some(self.name(&operation.name, operation.site, &wiring.after));
                streams.advance(&operation.stream, wiring);
            }
            Step::Wait {
                site,
                stream,
                event,
            } => {
                let (source, is_source_known) = match event {
                    Awaited::Stream(source) => {
                        (Some(streams.handles(source)), streams.is_known(source))
                    }
                    Awaited::Variable(name) => (
                        streams
                            .events
                            .get(&name_of(name))
                            .cloned()
                            .filter(|_| streams.is_known(stream)),
                        true,
                    ),
                    _ => (None, false),
                };
                let is_resolved = source.is_some() && is_source_known && streams.is_known(stream);
                let after =
                    self.reduce([streams.handles(stream), source.unwrap_or_default()].concat());
                if is_resolved {
                    let names = after.into_iter().filter_map(|handle| {
                        if let Handle::Name(name) = handle {
                            Some(name)
                        } else {
                            None
                        }
                    });
                    streams.last.insert(stream.index, names.collect());
                } else {
                    wiring.binding = Some(self.name("wait", *site, &after));
                    wiring.after = after;
                    streams.advance(stream, wiring);
                }
            }
            Step::Conditional(conditional) => {
                conditional
                    .arms
                    .iter_mut()
                    .for_each(|arm| self.body(arm, &mut Streams::default()));
                let (arrays, plain): (Vec<_>, Vec<_>) = conditional
                    .inner_streams
                    .iter()
                    .partition(|&&stream| self.is_array(stream));
                let mut joined = vec![conditional.stream.clone()];
                joined.extend(
                    plain
                        .into_iter()
                        .filter(|&index| index != conditional.stream.index)
                        .map(|index| Stream { index, lane: None }),
                );
                let mut after: Vec<_> = joined
                    .iter()
                    .flat_map(|stream| streams.handles(stream))
                    .collect();
                for array in arrays {
                    let all = self.name(&format!("{}_all", self.stem(array)), 0, &[]);
                    wiring
                        .variables
                        .push((all.clone(), vec![Handle::AllLanes(array)]));
                    wiring.assigns.push(Handle::AllLanes(array));
                    after.push(Handle::Name(all));
                }
                wiring.after = self.reduce(after);
                wiring.binding = Some(self.name("on_device", conditional.site, &wiring.after));
                joined
                    .iter()
                    .for_each(|stream| streams.advance(stream, wiring));
            }
        }
    }
}
