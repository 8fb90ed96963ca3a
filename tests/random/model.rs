//! The model of ordering: which nodes a program has, and what CUDA's streams put before each.
//!
//! A stream, or an event, is the set of all the nodes that it follows.

use crate::effects::Touch;
use crate::program::*;
use crate::set::Set;
use std::mem::discriminant;
use std::ops::Range;

pub struct Node {
    /// The id of its statement.
    pub id: u32,
    pub action: Action,
    pub follows: Set,
    /// The conditionals around it, each with the arm that it is in.
    pub arms: Vec<(usize, usize)>,
}

#[derive(Clone, PartialEq)]
pub enum Action {
    Work(Work),
    Conditional {
        test: Test,
        flag: usize,
        arms: Vec<Range<usize>>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Read,
    Write,
    Atomic,
}

/// A place where a `#[relaunch]` loop may hand over what precedes it.
pub struct Cut {
    pub nodes: usize,
    pub passes: u64,
}

#[derive(Default)]
pub struct Model {
    pub nodes: Vec<Node>,
    pub cuts: Vec<Cut>,
    /// The passes of outermost loops that are cut.
    pub passes: u64,
    /// Everything but parameters: programs that agree in this have one shape.
    pub outline: Vec<Mark>,
    pub empty_work: usize,
    pub unrolled_passes: usize,
    pub temporaries: usize,
    pub inferred_calls: usize,
    /// The buffers that temporaries stand in for, the innermost last, each with its own number.
    stand_ins: Vec<(usize, usize)>,
    arms: Vec<(usize, usize)>,
}

#[derive(PartialEq)]
pub enum Mark {
    Statement(usize, std::mem::Discriminant<Form>),
    Work(Kind, bool),
    Handle(usize),
    Test(std::mem::Discriminant<Test>),
    Event(usize),
    Temporary { spare: usize },
    Enter { forks: bool },
    Leave,
}

#[derive(Clone, Copy)]
struct Context {
    pass: usize,
    in_loop: bool,
    /// Whether no function around this one forks, and no conditional is around it.
    is_alone: bool,
}

struct Streams {
    lanes: [Set; LANES],
    events: [Set; EVENTS],
}

impl Streams {
    fn after(start: &Set) -> Self {
        Self {
            lanes: std::array::from_fn(|_| start.clone()),
            events: Default::default(),
        }
    }

    fn join(&mut self) -> Set {
        let mut all = Set::default();
        self.lanes.iter().for_each(|lane| all.extend(lane));
        self.lanes.fill(all.clone());
        all
    }
}

impl Context {
    fn beside_others(self) -> Self {
        Self {
            is_alone: false,
            ..self
        }
    }
}

impl Model {
    pub fn of(program: &Statement) -> Self {
        let context = Context {
            pass: 0,
            in_loop: false,
            is_alone: true,
        };
        let mut model = Self::default();
        model.single(program, context, &mut Set::default());
        model
    }

    fn push(&mut self, id: u32, action: Action, stream: &mut Set) {
        self.nodes.push(Node {
            id,
            action,
            follows: stream.clone(),
            arms: self.arms.clone(),
        });
        stream.insert(self.nodes.len() - 1);
    }

    fn work(&mut self, id: u32, mut work: Work, stream: &mut Set) {
        for place in [&mut work.to, &mut work.from] {
            let stand_in = self.stand_ins.iter().rfind(|it| it.0 == place.buffer);
            place.buffer = stand_in.map_or(place.buffer, |it| it.1);
        }
        self.outline.push(Mark::Work(work.kind, work.len == 0));
        if work.kind.is_library() {
            self.outline.push(Mark::Handle(work.handle));
        }
        match work.len {
            0 => self.empty_work += 1,
            _ => self.push(id, Action::Work(work), stream),
        }
    }

    fn serial(&mut self, body: &[Statement], context: Context, stream: &mut Set) {
        self.outline.push(Mark::Enter { forks: false });
        for statement in body {
            self.single(statement, context, stream);
        }
        self.outline.push(Mark::Leave);
    }

    fn single(&mut self, statement: &Statement, context: Context, stream: &mut Set) {
        let Statement { id, bodies, .. } = statement;
        self.mark(statement);
        match statement.form {
            Form::Record { .. } | Form::Wait { .. } => {}
            Form::Work(work) => self.work(*id, work.in_pass(context.pass), stream),
            Form::Call { forks: false } => self.serial(&bodies[0], context, stream),
            Form::Call { forks: true } => *stream = self.forked(&bodies[0], context, stream),
            Form::Auto => self.inferred(&bodies[0], context.beside_others(), stream),
            Form::Temporary { buffer, spare } => {
                self.outline.push(Mark::Temporary { spare });
                self.temporaries += 1;
                self.stand_ins.push((buffer, COUNTS + self.temporaries));
                self.work(*id, Work::filling(buffer, *id), stream);
                self.serial(&bodies[0], context, stream);
                self.stand_ins.pop();
            }
            Form::Relaunch { passes } => self.relaunch(passes, context, |model, context| {
                model.serial(&bodies[0], context, stream);
            }),
            Form::Conditional { test, flag } => {
                if let Test::Countdown { from } = test {
                    self.work(*id, Work::on_flag(Kind::Fill, flag, from), stream);
                }
                self.conditional(statement, test, flag, stream, |model, body, stream| {
                    model.serial(body, context.beside_others(), stream);
                    if matches!(test, Test::Countdown { .. }) {
                        model.work(*id, Work::on_flag(Kind::CountDown, flag, 0), stream);
                    }
                });
            }
        }
    }

    /// Each statement has a stream of its own, which waits for the statements that it conflicts with.
    fn inferred(&mut self, body: &[Statement], context: Context, stream: &mut Set) {
        let (start, mut earlier) = (stream.clone(), Vec::<(Vec<Touch>, Set)>::new());
        self.inferred_calls += 1;
        for statement in body {
            let (first, mut end) = (self.nodes.len(), start.clone());
            self.single(statement, context, &mut end);
            let nodes = &mut self.nodes[first..];
            let ours: Vec<_> = nodes.iter().flat_map(|it| it.action.touches()).collect();
            let only_read = |a: &Touch, b: &Touch| a.how == Use::Read && b.how == Use::Read;
            let clashes = |a: &Touch| ours.iter().any(|b| a.meets(b) && !only_read(a, b));
            for (_, awaited) in earlier.iter().filter(|it| it.0.iter().any(clashes)) {
                nodes.iter_mut().for_each(|it| it.follows.extend(awaited));
                end.extend(awaited);
            }
            stream.extend(&end);
            earlier.push((ours, end));
        }
        self.outline.push(Mark::Leave);
    }

    fn mark(&mut self, statement: &Statement) {
        let form = discriminant(&statement.form);
        self.outline.push(Mark::Statement(statement.lane, form));
        if let Form::Record { event } | Form::Wait { event } = statement.form {
            self.outline.push(Mark::Event(event));
        }
    }

    fn forked(&mut self, body: &[Statement], context: Context, start: &Set) -> Set {
        let mut streams = Streams::after(start);
        self.outline.push(Mark::Enter { forks: true });
        for statement in body {
            self.mark(statement);
            match statement.form {
                Form::Relaunch { passes } => {
                    streams.join();
                    self.relaunch(passes, context, |model, context| {
                        for inner in &statement.bodies[0] {
                            model.on_lane(inner, context, &mut streams);
                        }
                        model.outline.push(Mark::Leave);
                        streams.join();
                    });
                }
                Form::Conditional {
                    test: test @ Test::WhileOnLanes { .. },
                    flag,
                } => {
                    let mut all = streams.join();
                    self.conditional(statement, test, flag, &mut all, |model, body, stream| {
                        let mut inside = Streams::after(stream);
                        for inner in body {
                            let lane = &mut inside.lanes[inner.lane];
                            model.single(inner, context.beside_others(), lane);
                        }
                        *stream = inside.join();
                    });
                    streams.lanes.fill(all);
                }
                _ => self.on_lane(statement, context, &mut streams),
            }
        }
        self.outline.push(Mark::Leave);
        streams.join()
    }

    fn on_lane(&mut self, statement: &Statement, context: Context, streams: &mut Streams) {
        let lane = &mut streams.lanes[statement.lane];
        match statement.form {
            Form::Record { event } => streams.events[event] = lane.clone(),
            Form::Wait { event } => lane.extend(&streams.events[event]),
            _ => {}
        }
        self.single(statement, context.beside_others(), lane);
    }

    fn relaunch(
        &mut self,
        passes: usize,
        outer: Context,
        mut body: impl FnMut(&mut Self, Context),
    ) {
        for index in 0..=passes {
            if outer.is_alone {
                self.passes += u64::from(index > 0 && !outer.in_loop);
                self.cuts.push(Cut {
                    nodes: self.nodes.len(),
                    passes: self.passes,
                });
            }
            if index < passes {
                self.unrolled_passes += usize::from(!outer.is_alone);
                let context = Context {
                    pass: outer.pass + index,
                    in_loop: true,
                    ..outer
                };
                body(self, context);
            }
        }
    }

    fn conditional(
        &mut self,
        statement: &Statement,
        test: Test,
        flag: usize,
        stream: &mut Set,
        mut arm: impl FnMut(&mut Self, &[Statement], &mut Set),
    ) {
        let (node, mut ranges) = (self.nodes.len(), Vec::new());
        let action = |arms| Action::Conditional { test, flag, arms };
        self.outline.push(Mark::Test(discriminant(&test)));
        self.push(statement.id, action(Vec::new()), stream);
        let start = stream.clone();
        for (index, body) in statement.bodies.iter().enumerate() {
            let (first, mut inside) = (self.nodes.len(), start.clone());
            self.arms.push((node, index));
            arm(self, body, &mut inside);
            self.arms.pop();
            self.outline.push(Mark::Leave);
            ranges.push(first..self.nodes.len());
            stream.extend(&inside);
        }
        self.nodes[node].action = action(ranges);
    }

    /// Every pair of an earlier and a later node that can run at the same time.
    pub fn concurrent_pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nodes
            .iter()
            .enumerate()
            .flat_map(move |(later, node)| {
                let can_both_run = move |&earlier: &usize| {
                    let mut arms = node.arms.iter().zip(&self.nodes[earlier].arms);
                    !arms.any(|(ours, theirs)| ours.0 == theirs.0 && ours.1 != theirs.1)
                };
                let unordered = node.follows.missing_below(later);
                unordered
                    .filter(can_both_run)
                    .map(move |earlier| (earlier, later))
            })
    }
}
