//! Turns streams into edges.
//!
//! Each stream is followed as the set of its last nodes. In straight-line code that set is known
//! here, and dependencies name the nodes. Where host control flow can change a stream, its last
//! node is also kept in a variable. The runtime joins all streams at the end, however the body is
//! left.

use super::clock::{Clock, Position};
use super::model::{
    AwaitedEvent, Body, Conditional, Header, Hole, HostKind, HostStatement, NodeRef, ParsedBody,
    ResolvedUses, Statement, Step, Stream, Wiring,
};
use crate::support::{local, name_of};
use proc_macro2::Ident;
use std::collections::{BTreeMap, BTreeSet};

pub fn connect(header: &Header, parsed: &mut ParsedBody) {
    let mut analysis = EdgeAnalysis {
        header,
        spellings: &parsed.spellings,
        name_counts: BTreeMap::new(),
        nodes: 0,
        resolved_uses: BTreeMap::new(),
        resolved_waits: BTreeSet::new(),
    };
    analysis.body(&mut parsed.body, &mut Streams::default());
    for site in analysis.resolved_waits {
        parsed.sites[site].is_used = false;
    }
    parsed.resolved_uses = analysis.resolved_uses;
}

/// A node that a stream ends in.
#[derive(Clone)]
struct Last {
    node: NodeRef,
    /// Counts the nodes that were named before it.
    order: usize,
    /// Absent for a stream array, whose nodes are not ordered among themselves.
    stream: Option<usize>,
    /// What it follows, apart from itself.
    follows: Clock,
}

impl Last {
    fn position(&self) -> Option<Position> {
        let order = self.order;
        self.stream.map(|stream| Position { stream, order })
    }
}

fn node_refs(lasts: &[Last]) -> Vec<NodeRef> {
    lasts.iter().map(|last| last.node.clone()).collect()
}

/// Drops repeats, and the nodes that others in the list follow.
fn reduce(lasts: &[Last]) -> Vec<Last> {
    let is_needed = |(index, last): &(usize, &Last)| {
        let is_followed = |at| lasts.iter().any(|other| other.follows.follows(at));
        let is_repeat = lasts[..*index].iter().any(|other| other.node == last.node);
        !is_repeat && !last.position().is_some_and(is_followed)
    };
    let needed = lasts.iter().enumerate().filter(is_needed);
    needed.map(|(_, last)| last.clone()).collect()
}

#[derive(Default)]
struct Streams {
    /// An absent stream is at the start of the function.
    last: BTreeMap<usize, Vec<Last>>,
    /// The variables that must be kept at their streams' last nodes.
    variables: BTreeMap<usize, Ident>,
    /// For a stream array, the index variable that was used last, and the node that it got.
    last_lane: BTreeMap<usize, (Ident, Last)>,
    events: BTreeMap<String, Vec<Last>>,
}

impl Streams {
    fn last(&self, stream: &Stream) -> Vec<Last> {
        let Some(index) = &stream.lane else {
            return self.last.get(&stream.index).cloned().unwrap_or_default();
        };
        match self.last_lane.get(&stream.index) {
            Some((used, last)) if used == index => vec![last.clone()],
            _ => vec![Last {
                node: NodeRef::Lane(stream.index, index.clone()),
                order: 0,
                stream: None,
                follows: Clock::default(),
            }],
        }
    }

    /// Whether only the text keeps track of the stream.
    fn is_known(&self, stream: &Stream) -> bool {
        stream.lane.is_none() && !self.variables.contains_key(&stream.index)
    }

    /// Makes the statement's node the last of `stream`.
    fn advance(&mut self, stream: &Stream, node: &Last, wiring: &mut Wiring) {
        if let Some(index) = &stream.lane {
            let lane = NodeRef::Lane(stream.index, index.clone());
            wiring.assigns.push(lane);
            let used = (index.clone(), node.clone());
            self.last_lane.insert(stream.index, used);
        } else {
            let variable = self.variables.get(&stream.index).cloned();
            wiring.assigns.extend(variable.map(NodeRef::Name));
            self.last.insert(stream.index, vec![node.clone()]);
        }
    }
}

struct EdgeAnalysis<'a> {
    header: &'a Header,
    spellings: &'a BTreeMap<String, usize>,
    name_counts: BTreeMap<String, usize>,
    nodes: usize,
    /// See [`ParsedBody::resolved_uses`].
    resolved_uses: BTreeMap<String, ResolvedUses>,
    /// The sites of the waits that need no node.
    resolved_waits: BTreeSet<usize>,
}

impl EdgeAnalysis<'_> {
    /// `fill_node`, then `fill_node_2`. Hygiene would allow the user's names, but not a reader.
    fn name(&mut self, stem: &str, suffix: &str) -> Ident {
        let first = format!("{}_{suffix}", stem.to_lowercase());
        let count = self.name_counts.entry(first.clone()).or_default();
        loop {
            *count += 1;
            let name = match *count {
                1 => first.clone(),
                _ => format!("{first}_{count}"),
            };
            if !self.spellings.contains_key(&name) {
                return local(&name);
            }
        }
    }

    fn new_last(&mut self, name: &Ident, stream: Option<usize>, after: &[Last]) -> Last {
        let mut follows = Clock::default();
        for earlier in after {
            follows.merge(&earlier.follows);
            earlier
                .position()
                .into_iter()
                .for_each(|at| follows.add(at));
        }
        self.nodes += 1;
        Last {
            node: NodeRef::Name(name.clone()),
            order: self.nodes,
            stream,
            follows,
        }
    }

    /// Gives the statement a node on `stream`.
    fn add_node(
        &mut self,
        stem: &str,
        stream: &Stream,
        after: &[Last],
        wiring: &mut Wiring,
    ) -> Last {
        let name = self.name(stem, "node");
        let node = self.new_last(&name, stream.lane.is_none().then_some(stream.index), after);
        wiring.after = node_refs(after);
        wiring.binding = Some(name);
        node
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

    fn body(&mut self, body: &mut Body, streams: &mut Streams) {
        for Statement { step, wiring } in &mut body.0 {
            // Host code may bind an event's name again.
            if !streams.events.is_empty() {
                for name in step.own_mentions() {
                    streams.events.remove(&name);
                }
            }
            match step {
                Step::Host(HostStatement {
                    kind: HostKind::Block { .. },
                    code,
                    ..
                }) => {
                    for (_, hole) in &mut code.holes {
                        if let Hole::Block { body, .. } = hole {
                            self.plain_block(body, wiring, streams);
                        }
                    }
                }
                _ => {
                    self.control_flow(step, wiring, streams);
                    self.step(step, wiring, streams);
                }
            }
        }
    }

    /// A block that runs once is straight-line code, but its names end with it.
    fn plain_block(&mut self, body: &mut Body, wiring: &mut Wiring, streams: &mut Streams) {
        let nodes_before = self.nodes;
        self.body(body, streams);
        for statement in &body.0 {
            if let Some(name) = statement.step.event_name() {
                streams.events.remove(&name_of(name));
            }
        }
        streams.last_lane.clear();
        for last in streams.last.values().flatten() {
            if let NodeRef::Name(name) = &last.node
                && last.order > nodes_before
                && !streams.variables.values().any(|variable| variable == name)
                && !wiring.outliving.contains(name)
            {
                wiring.outliving.push(name.clone());
            }
        }
    }

    /// Handles the blocks inside a step, which may run any number of times, and its `record!`s.
    fn control_flow(&mut self, step: &mut Step, wiring: &mut Wiring, streams: &mut Streams) {
        let mut changed = BTreeSet::new();
        step.blocks()
            .for_each(|block| block.walk(&mut |step| changed.extend(step.advanced_streams())));
        let mut declared = Vec::new();
        for index in changed {
            if self.is_array(index) {
                streams.last_lane.remove(&index);
                continue;
            }
            let last = streams.last(&Stream { index, lane: None });
            let variable = streams.variables.entry(index).or_insert_with(|| {
                let variable = self.name(&self.stem(index), "last");
                wiring.variables.push((variable.clone(), node_refs(&last)));
                declared.push(index);
                variable
            });
            // It is a new node even if the variable is old: nothing has followed its new value.
            let current = self.new_last(variable, Some(index), &last);
            streams.last.insert(index, vec![current]);
        }
        for (_, hole) in step.code_mut().into_iter().flat_map(|code| &mut code.holes) {
            match hole {
                Hole::Block { body, .. } => {
                    let mut inside = Streams {
                        last: streams.last.clone(),
                        variables: streams.variables.clone(),
                        last_lane: streams.last_lane.clone(),
                        events: BTreeMap::new(),
                    };
                    self.body(body, &mut inside);
                }
                Hole::Record { stream, after, .. } => *after = node_refs(&streams.last(stream)),
            }
        }
        // From here on nothing assigns these variables, so they name nodes like any binding.
        for index in declared {
            streams.variables.remove(&index);
        }
    }

    fn step(&mut self, step: &mut Step, wiring: &mut Wiring, streams: &mut Streams) {
        match step {
            Step::Host(HostStatement {
                kind: HostKind::Event(name),
                code,
                ..
            }) => {
                if let [(_, Hole::Record { stream, .. })] = &code.holes[..]
                    && streams.is_known(stream)
                {
                    streams.events.insert(name_of(name), streams.last(stream));
                    self.resolved_uses.entry(name_of(name)).or_default().lets += 1;
                }
            }
            Step::Host(_) | Step::LaneChoice(_) => {}
            Step::Operation(operation) => {
                let after = streams.last(&operation.stream);
                let node = self.add_node(&operation.name, &operation.stream, &after, wiring);
                streams.advance(&operation.stream, &node, wiring);
            }
            Step::Wait {
                site,
                stream,
                event,
            } => self.wait(*site, stream, event, wiring, streams),
            Step::Conditional(conditional) => self.conditional(conditional, wiring, streams),
        }
    }

    fn wait(
        &mut self,
        site: usize,
        stream: &Stream,
        event: &AwaitedEvent,
        wiring: &mut Wiring,
        streams: &mut Streams,
    ) {
        let is_known = streams.is_known(stream);
        let (source, is_resolved) = match event {
            AwaitedEvent::Reported => return,
            AwaitedEvent::Stream(source) => {
                (streams.last(source), is_known && streams.is_known(source))
            }
            AwaitedEvent::Variable(name) => match streams.events.get(&name_of(name)) {
                Some(source) if is_known => {
                    self.resolved_uses.entry(name_of(name)).or_default().waits += 1;
                    (source.clone(), true)
                }
                _ => (Vec::new(), false),
            },
            AwaitedEvent::Other(_) => (Vec::new(), false),
        };
        let after = reduce(&[streams.last(stream), source].concat());
        // A join has no site either.
        if is_resolved || matches!(event, AwaitedEvent::Stream(_)) {
            self.resolved_waits.insert(site);
        }
        if is_resolved {
            streams.last.insert(stream.index, after);
        } else {
            let node = self.add_node("wait", stream, &after, wiring);
            streams.advance(stream, &node, wiring);
        }
    }

    fn conditional(
        &mut self,
        conditional: &mut Conditional,
        wiring: &mut Wiring,
        streams: &mut Streams,
    ) {
        let own = &conditional.stream;
        let (arrays, plain): (Vec<_>, Vec<_>) =
            (conditional.inner_streams.iter()).partition(|&&stream| self.is_array(stream));
        let others = plain.into_iter().filter(|&index| index != own.index);
        let mut joined = vec![own.clone()];
        joined.extend(others.map(|index| Stream { index, lane: None }));
        let mut after: Vec<_> = joined.iter().flat_map(|it| streams.last(it)).collect();
        for array in arrays {
            let all = self.name(&self.stem(array), "all");
            after.push(self.new_last(&all, None, &[]));
            wiring.variables.push((all, vec![NodeRef::AllLanes(array)]));
            wiring.assigns.push(NodeRef::AllLanes(array));
            streams.last_lane.remove(&array);
        }
        let node = self.add_node(conditional.test.keyword(), own, &reduce(&after), wiring);
        for stream in &joined {
            streams.advance(stream, &node, wiring);
        }
        for arm in &mut conditional.arms {
            self.body(arm, &mut Streams::default());
        }
    }
}
