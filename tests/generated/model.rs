//! Runs a function as CUDA's streams would order it. A stream, or an event, is the set of all the
//! nodes that it follows.

use crate::set::Set;
use crate::syntax::*;
use std::ops::ControlFlow::{self, Break, Continue};

pub struct Node {
    /// `None` for a node that touches no named buffer, such as a conditional.
    pub operation: Option<usize>,
    /// The buffer behind each name.
    pub buffers: [usize; 4],
    pub unordered: Vec<usize>,
    /// The conditionals around it, each with the arm that it is in.
    pub arms: Vec<(usize, usize)>,
}

pub fn run(functions: &[Body], index: usize, bits: usize) -> Vec<Node> {
    let mut model = Model {
        functions,
        nodes: Vec::new(),
        arms: Vec::new(),
        buffers: [0, 1, 2, 3],
    };
    model.call(index, bits, [0, 1, 2, 3], Set::default(), &Set::default());
    model.nodes
}

struct Model<'a> {
    functions: &'a [Body],
    nodes: Vec<Node>,
    arms: Vec<(usize, usize)>,
    /// The buffer in each variable of the caller.
    buffers: [usize; 4],
}

/// A running function or arm. Its streams are the named ones, and then the lanes.
struct Frame {
    streams: Vec<Set>,
    latest: Set,
}

/// What a block's declarations change until it ends.
#[derive(Clone)]
struct Scope {
    bits: usize,
    i: usize,
    stream: usize,
    events: [Set; LATEST],
    /// The caller's variable behind each name.
    variables: [usize; 4],
}

impl Frame {
    fn after(start: &Set, latest: Set) -> Self {
        let streams = vec![start.clone(); NAMED_STREAMS + LANES];
        Self { streams, latest }
    }

    fn join(&mut self) -> Set {
        let mut all = Set::default();
        self.streams.iter().for_each(|stream| all.extend(stream));
        self.streams.fill(all.clone());
        all
    }
}

impl Scope {
    fn index(&self, stream: Stream) -> usize {
        match stream {
            Stream::Named(index) => index,
            Stream::Lane(index) => NAMED_STREAMS + index,
            Stream::LaneFromI(offset) => NAMED_STREAMS + (self.i + offset) % LANES,
        }
    }

    fn value(&self, Bit(offset): Bit) -> usize {
        self.bits >> (self.i + offset)
    }

    fn event(&self, event: Event, frame: &Frame) -> Set {
        let named = |name: usize| self.events.get(name).unwrap_or(&frame.latest).clone();
        match event {
            Event::Record(stream) => frame.streams[self.index(stream)].clone(),
            Event::Name(name) => named(name),
            Event::Either(bit, a, b) => named(if self.value(bit) % 2 == 1 { a } else { b }),
        }
    }
}

impl Model<'_> {
    fn call(
        &mut self,
        index: usize,
        bits: usize,
        variables: [usize; 4],
        given: Set,
        start: &Set,
    ) -> Set {
        let mut frame = Frame::after(start, given.clone());
        let scope = Scope {
            bits,
            i: 0,
            stream: 0,
            events: std::array::from_fn(|_| given.clone()),
            variables,
        };
        let _returned = self.body(&self.functions[index], scope, &mut frame);
        frame.join()
    }

    fn push(&mut self, operation: Option<usize>, scope: &Scope, stream: &mut Set) {
        let index = self.nodes.len();
        self.nodes.push(Node {
            operation,
            buffers: scope.variables.map(|variable| self.buffers[variable]),
            unordered: stream.missing_below(index).collect(),
            arms: self.arms.clone(),
        });
        stream.insert(index);
    }

    /// Breaks with the jump that leaves the body.
    fn body(&mut self, body: &Body, mut scope: Scope, frame: &mut Frame) -> ControlFlow<Form> {
        body.iter()
            .try_for_each(|statement| self.statement(statement, &mut scope, frame))
    }

    fn statement(
        &mut self,
        statement: &Statement,
        scope: &mut Scope,
        frame: &mut Frame,
    ) -> ControlFlow<Form> {
        let stream = statement.on.map_or(scope.stream, |on| scope.index(on));
        let (bodies, mut inner) = (
            &statement.bodies,
            Scope {
                stream,
                ..scope.clone()
            },
        );
        match statement.form {
            Form::Operation(index) => self.push(Some(index), scope, &mut frame.streams[stream]),
            Form::Call(callee, event) => {
                let (bits, given) = (scope.value(Bit(0)), scope.event(event, frame));
                let start = &frame.streams[stream];
                frame.streams[stream] = self.call(callee, bits, scope.variables, given, start);
            }
            Form::Let(name, event) => scope.events[name] = scope.event(event, frame),
            Form::Assign(event) => frame.latest = scope.event(event, frame),
            Form::Wait(waiting, event) => {
                let event = scope.event(event, frame);
                frame.streams[scope.index(waiting)].extend(&event);
            }
            Form::Rebind(a, b) => scope.variables.swap(a, b),
            Form::NestedRebind(a, b) => {
                scope.variables.swap(a, b);
                self.push(None, scope, &mut frame.streams[stream]);
            }
            Form::Swap(a, b, _) => self.buffers.swap(scope.variables[a], scope.variables[b]),
            Form::MakeMutable(..) | Form::Block(Wrapper::ConfiguredOut) => {}
            Form::Block(_) => self.body(&bodies[0], inner, frame)?,
            Form::If(bit) => {
                if let Some(taken) = bodies.get(1 - scope.value(bit) % 2) {
                    self.body(taken, inner, frame)?;
                }
            }
            Form::IfLet(name, event) => {
                inner.events[name] = scope.event(event, frame);
                self.body(&bodies[0], inner, frame)?;
            }
            Form::Match(bit) => self.body(&bodies[(scope.value(bit) % 4).min(2)], inner, frame)?,
            Form::For {
                label,
                passes,
                relaunch,
            } => {
                let barrier = |frame: &mut Frame| relaunch.then(|| frame.join());
                barrier(frame);
                for i in 0..scope.value(passes) % 4 {
                    let flow = self.body(&bodies[0], Scope { i, ..inner.clone() }, frame);
                    barrier(frame);
                    match flow {
                        Break(Form::Break(target)) if target == label => break,
                        Break(Form::Continue(target)) if target == label => {}
                        other => other?,
                    }
                }
            }
            Form::Break(_) | Form::Continue(_) | Form::Return => return Break(statement.form),
            Form::OnDevice => self.conditional(bodies, inner, frame),
        }
        Continue(())
    }

    fn conditional(&mut self, arms: &[Body], scope: Scope, frame: &mut Frame) {
        let mut joined = vec![scope.stream];
        for stream in arms.iter().flat_map(|arm| named_streams(arm)) {
            joined.extend(match stream {
                Stream::Named(index) => index..index + 1,
                _ => NAMED_STREAMS..NAMED_STREAMS + LANES,
            });
        }
        let (node, mut start) = (self.nodes.len(), Set::default());
        joined
            .iter()
            .for_each(|&at| start.extend(&frame.streams[at]));
        self.push(None, &scope, &mut start);
        let mut end = Set::default();
        for (index, arm) in arms.iter().enumerate() {
            let mut inside = Frame::after(&start, Set::default());
            self.arms.push((node, index));
            assert!(self.body(arm, scope.clone(), &mut inside).is_continue());
            self.arms.pop();
            end.extend(&inside.join());
        }
        joined
            .iter()
            .for_each(|&at| frame.streams[at] = end.clone());
    }
}
