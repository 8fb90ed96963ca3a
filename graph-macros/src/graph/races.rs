//! Reports the races that the text proves. Whatever it cannot see, it assumes to be ordered, and
//! leaves to the runtime.

use super::model::{Access, Awaited, Body, Header, Hole, Host, HostKind, Operation, Step, Stream};
use crate::support::{Errors, name_of};
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};
use syn::{Block, PatIdent, Safety};

pub fn report(header: &Header, block: &Block, body: &Body, errors: &mut Errors) {
    // The races around a wrong `wait!` are likely to go when it is mended.
    let mut has_wrong_wait = false;
    body.walk(&mut |step| {
        if let Step::Wait { event, .. } = step {
            has_wrong_wait |= matches!(event, Awaited::Reported);
        }
    });
    // An unsafe kernel may take raw pointers, which are not compared.
    if has_wrong_wait || matches!(header.signature.safety, Safety::Unsafe(_)) {
        return;
    }
    let mut bindings = Bindings::default();
    bindings.visit_signature(&header.signature);
    bindings.visit_block(block);
    Races {
        header,
        bindings,
        errors,
    }
    .body(body, &mut State::default(), false);
}

/// How often each name is bound. In code from `macro_rules!`, two variables of one spelling can be
/// in scope at once, and a macro cannot tell which of them a use means.
#[derive(Default)]
struct Bindings(BTreeMap<String, usize>);

impl Bindings {
    fn is_ambiguous(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|&count| count > 1)
    }
}

impl Visit<'_> for Bindings {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        *self.0.entry(name_of(&pattern.ident)).or_default() += 1;
        visit::visit_pat_ident(self, pattern);
    }
}

/// Operations are identified by their site.
type Operations = BTreeSet<usize>;

#[derive(Clone, Default)]
struct State<'a> {
    /// The accesses whose places still mean what they meant then.
    live: Vec<(&'a Operation, &'a Access)>,
    /// For each stream, the operations that it follows.
    follows: BTreeMap<usize, Operations>,
    events: BTreeMap<String, Operations>,
}

impl State<'_> {
    fn everything(&self) -> Operations {
        self.live
            .iter()
            .map(|(operation, _)| operation.site)
            .collect()
    }

    /// What an event recorded on `stream` follows, at most.
    fn recorded_on(&self, stream: &Stream) -> Operations {
        match stream.lane {
            Some(_) => self.everything(),
            None => self.follows.get(&stream.index).cloned().unwrap_or_default(),
        }
    }

    fn order(&mut self, stream: usize, after: Operations) {
        self.follows.entry(stream).or_default().extend(after);
    }

    fn forget(&mut self, names: &BTreeSet<String>) {
        self.live
            .retain(|(_, access)| !names.contains(&access.place[0]));
        self.events.retain(|name, _| !names.contains(name));
    }

    /// Assumes the most ordering and renaming that any number of runs of `step` could bring.
    fn assume_effects_of(&mut self, step: &Step) {
        step.walk(&mut |step| match step {
            Step::Operation(Operation {
                accesses: Some(accesses),
                ..
            }) => self.forget(&accesses.others),
            Step::Host(Host {
                kind: HostKind::Relaunch { .. },
                ..
            }) => self.live.clear(),
            // Any other operation may wait for an event that it is given.
            _ => {
                self.forget(&step.own_mentions());
                step.advanced_streams()
                    .into_iter()
                    .for_each(|stream| self.order(stream, self.everything()));
            }
        });
    }
}

struct Races<'a> {
    header: &'a Header,
    bindings: Bindings,
    errors: &'a mut Errors,
}

impl Races<'_> {
    fn body<'b>(&mut self, body: &'b Body, state: &mut State<'b>, is_unsafe: bool) {
        for step in body.0.iter().map(|statement| &statement.step) {
            match step {
                Step::Operation(
                    operation @ Operation {
                        accesses: Some(accesses),
                        ..
                    },
                ) if step.blocks().next().is_none() => {
                    state.forget(&accesses.others);
                    let is_known = operation.stream.lane.is_none()
                        && operation.stream.index < self.header.streams.len();
                    if is_known && !is_unsafe {
                        self.operation(operation, &accesses.direct, state);
                    }
                }
                Step::Wait {
                    stream,
                    event: Awaited::Stream(source),
                    ..
                } if source.index < self.header.streams.len()
                    && stream.index < self.header.streams.len() =>
                {
                    state.order(stream.index, state.recorded_on(source));
                }
                Step::Wait { stream, .. } if stream.index >= self.header.streams.len() => {
                    state.live.clear()
                }
                Step::Wait {
                    stream,
                    event: Awaited::Variable(name),
                    ..
                } if state.events.contains_key(&name_of(name)) => {
                    state.order(stream.index, state.events[&name_of(name)].clone());
                }
                Step::Host(Host {
                    kind: HostKind::Event(name),
                    code,
                }) => {
                    state.forget(&step.own_mentions());
                    if let [(_, Hole::Record { stream, .. })] = &code.holes[..]
                        && stream.index < self.header.streams.len()
                    {
                        state
                            .events
                            .insert(name_of(name), state.recorded_on(stream));
                    }
                }
                Step::Host(Host {
                    kind:
                        HostKind::Block {
                            is_unsafe: is_unsafe_block,
                        },
                    ..
                }) => {
                    for block in step.blocks() {
                        self.body(block, state, is_unsafe || *is_unsafe_block);
                        // What the block declared goes out of scope.
                        let hosts = block
                            .0
                            .iter()
                            .filter(|statement| matches!(statement.step, Step::Host(_)));
                        hosts.for_each(|host| state.forget(&host.step.own_mentions()));
                    }
                }
                Step::Conditional(conditional) => {
                    conditional
                        .arms
                        .iter()
                        .for_each(|arm| self.body(arm, &mut State::default(), is_unsafe));
                    state.assume_effects_of(step);
                }
                _ => {
                    state.assume_effects_of(step);
                    let is_unsafe = is_unsafe || step.own_mentions().contains("unsafe");
                    step.blocks()
                        .for_each(|block| self.body(block, &mut state.clone(), is_unsafe));
                }
            }
        }
    }

    fn operation<'b>(
        &mut self,
        operation: &'b Operation,
        accesses: &'b [Access],
        state: &mut State<'b>,
    ) {
        let follows = state.recorded_on(&operation.stream);
        for access in accesses {
            let conflicts = |(earlier, theirs): &&(&Operation, &Access)| {
                theirs.place == access.place
                    && !self.bindings.is_ambiguous(&access.place[0])
                    && (theirs.writes || access.writes)
                    && !follows.contains(&earlier.site)
            };
            let Some(&(earlier, theirs)) = state.live.iter().rev().find(conflicts) else {
                continue;
            };
            let stream = |operation: &Operation| &self.header.streams[operation.stream.index].name;
            let verb = |access: &Access| if access.writes { "writes" } else { "reads" };
            let (place, ours, other) = (access.place.join("."), stream(operation), stream(earlier));
            self.errors.at(
                &access.tokens,
                format_args!(
                    "race: `{}` {} `{place}` on stream `{ours}` while `{}` {} it on stream \
                     `{other}`; put `wait!({ours}, record!({other}));` between them",
                    operation.name,
                    verb(access),
                    earlier.name,
                    verb(theirs)
                ),
            );
            self.errors.at(
                &theirs.tokens,
                format_args!(
                    "the other end of the race: `{}` {} `{place}` here",
                    earlier.name,
                    verb(theirs)
                ),
            );
            // The suggested wait mends whatever else it orders.
            let mended = state.recorded_on(&earlier.stream);
            state.order(operation.stream.index, mended);
            break;
        }
        state.order(operation.stream.index, [operation.site].into());
        state
            .live
            .extend(accesses.iter().map(|access| (operation, access)));
    }
}
