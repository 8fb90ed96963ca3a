//! Reports the races that the text proves. Whatever it cannot see, it assumes to be ordered, and
//! leaves to the runtime.

use super::clock::{Clock, Position};
use super::model::{
    Access, AwaitedEvent, Body, Header, Hole, HostKind, HostStatement, Operation, Step, Stream,
};
use crate::support::{Errors, mentions, name_of};
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};
use syn::{Block, ItemMacro, PatIdent, Safety};

pub fn report(header: &Header, block: &Block, body: &Body, errors: &mut Errors) {
    // The races around a wrong `wait!` are likely to go when it is mended.
    let mut has_wrong_wait = false;
    body.walk(&mut |step| {
        if let Step::Wait { event, .. } = step {
            has_wrong_wait |= matches!(event, AwaitedEvent::Reported);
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
    .body(body, &mut RaceState::default(), false);
}

/// Finds the names that may mean different things at two uses with nothing in between.
#[derive(Default)]
struct Bindings {
    bound: BTreeSet<String>,
    ambiguous: BTreeSet<String>,
}

impl Visit<'_> for Bindings {
    /// In code from `macro_rules!`, two variables of one spelling can be in scope at once.
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        let name = name_of(&pattern.ident);
        self.ambiguous.extend(self.bound.replace(name));
        visit::visit_pat_ident(self, pattern);
    }

    /// A macro that the body defines can change a variable that its call does not mention.
    fn visit_item_macro(&mut self, definition: &ItemMacro) {
        self.ambiguous.extend(mentions(&definition.mac.tokens));
    }
}

fn position(operation: &Operation) -> Position {
    Position {
        stream: operation.stream.index,
        order: operation.site,
    }
}

#[derive(Default)]
struct RaceState<'a> {
    /// For each variable, the accesses whose places still mean what they meant then. Of like
    /// accesses on one stream only the latest is kept.
    live: BTreeMap<&'a str, Vec<(&'a Operation, &'a Access)>>,
    /// For each stream, the operations that it follows.
    follows: BTreeMap<usize, Clock>,
    /// Every operation so far.
    everything: Clock,
    events: BTreeMap<String, Clock>,
}

impl<'a> RaceState<'a> {
    /// What an event recorded on `stream` follows, at most.
    fn recorded_on(&self, stream: &Stream) -> Clock {
        match stream.lane {
            Some(_) => self.everything.clone(),
            None => self.follows.get(&stream.index).cloned().unwrap_or_default(),
        }
    }

    fn order(&mut self, stream: usize, after: Clock) {
        self.follows.entry(stream).or_default().merge(&after);
    }

    fn add(&mut self, operation: &'a Operation, accesses: &'a [Access]) {
        let position = position(operation);
        self.follows
            .entry(position.stream)
            .or_default()
            .add(position);
        self.everything.add(position);
        for access in accesses {
            let live = self.live.entry(&access.place[0]).or_default();
            live.retain(|(earlier, theirs)| {
                earlier.stream.index != position.stream
                    || theirs.place != access.place
                    || theirs.writes != access.writes
            });
            live.push((operation, access));
        }
    }

    fn forget(&mut self, names: &BTreeSet<String>) {
        for name in names {
            self.live.remove(name.as_str());
            self.events.remove(name);
        }
    }

    /// The state for a block that may not run. Of the events it has those that it awaits.
    fn for_branch(&self, block: &Body) -> Self {
        let mut events = BTreeMap::new();
        block.walk(&mut |step| {
            if let Step::Wait {
                event: AwaitedEvent::Variable(name),
                ..
            } = step
                && let Some(event) = self.events.get(&name_of(name))
            {
                events.insert(name_of(name), event.clone());
            }
        });
        Self {
            live: self.live.clone(),
            follows: self.follows.clone(),
            everything: self.everything.clone(),
            events,
        }
    }

    /// Assumes the most ordering and renaming that any number of runs of `step` could bring.
    fn assume_effects_of(&mut self, step: &Step) {
        step.walk(&mut |step| match step {
            Step::Operation(Operation {
                accesses: Some(accesses),
                ..
            }) => self.forget(&accesses.others),
            Step::Host(HostStatement {
                kind: HostKind::Relaunch { .. },
                ..
            }) => self.live.clear(),
            // Any other operation may wait for an event that it is given.
            _ => {
                self.forget(&step.own_mentions());
                step.advanced_streams()
                    .into_iter()
                    .for_each(|stream| self.order(stream, self.everything.clone()));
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
    fn body<'b>(&mut self, body: &'b Body, state: &mut RaceState<'b>, is_unsafe: bool) {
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
                    event: AwaitedEvent::Stream(source),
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
                    event: AwaitedEvent::Variable(name),
                    ..
                } if state.events.contains_key(&name_of(name)) => {
                    state.order(stream.index, state.events[&name_of(name)].clone());
                }
                Step::Host(HostStatement {
                    kind: HostKind::Event(name),
                    code,
                    ..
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
                Step::Host(HostStatement {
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
                        .for_each(|arm| self.body(arm, &mut RaceState::default(), is_unsafe));
                    state.assume_effects_of(step);
                }
                _ => {
                    state.assume_effects_of(step);
                    let names = step.own_mentions();
                    // What is configured out is no part of the program.
                    if names.contains("cfg") || names.contains("cfg_attr") {
                        continue;
                    }
                    let is_unsafe = is_unsafe || names.contains("unsafe");
                    for block in step.blocks() {
                        self.body(block, &mut state.for_branch(block), is_unsafe);
                    }
                }
            }
        }
    }

    fn operation<'b>(
        &mut self,
        operation: &'b Operation,
        accesses: &'b [Access],
        state: &mut RaceState<'b>,
    ) {
        let follows = state.recorded_on(&operation.stream);
        for access in accesses {
            let conflicts = |(earlier, theirs): &&(&Operation, &Access)| {
                theirs.place == access.place
                    && !self.bindings.ambiguous.contains(&access.place[0])
                    && (theirs.writes || access.writes)
                    && !follows.follows(position(earlier))
            };
            let live = state.live.get(&*access.place[0]).into_iter().flatten();
            let Some(&(earlier, theirs)) = live.rev().find(conflicts) else {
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
        state.add(operation, accesses);
    }
}
