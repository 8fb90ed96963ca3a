//! Random functions that are valid Rust.

use crate::syntax::*;
use fastrand::Rng;

/// The first functions are short, and the others call them.
const CALLEES: usize = 12;
/// The first of those swap no buffers, so that they may be called under `on_device!`.
const ARM_CALLEES: usize = 5;

/// Returns the functions, and for each operation in them whether it is configured out.
pub fn functions(rng: &mut Rng, count: usize) -> (Vec<Body>, Vec<bool>) {
    let mut generator = Generator {
        rng,
        operations: Vec::new(),
        callees: 0,
        streams: 0,
    };
    let functions = (0..count).map(|index| generator.function(index)).collect();
    (functions, generator.operations)
}

struct Generator<'a> {
    rng: &'a mut Rng,
    operations: Vec<bool>,
    callees: usize,
    /// How many of the named streams and the two ways to pick a lane this function uses.
    streams: usize,
}

/// What a statement may use.
#[derive(Clone)]
struct Scope {
    depth: u32,
    has_stream: bool,
    on_device: bool,
    is_configured_out: bool,
    /// Whether a buffer's name is no longer the parameter, which is what a local macro sees.
    is_rebound: bool,
    events: Vec<usize>,
    /// The labels of the loops that can be left.
    loops: std::ops::Range<usize>,
}

fn with_no_body((on, form): (Option<Stream>, Form)) -> Statement {
    Statement {
        on,
        form,
        bodies: Vec::new(),
    }
}

impl Generator<'_> {
    fn function(&mut self, index: usize) -> Body {
        self.callees = index.min(CALLEES);
        self.streams = self.rng.choice([0, 2, 2, 3, 3, 3, 5, 5]).unwrap();
        let (len, depth) = match index < CALLEES {
            true => (5, 1),
            false => (
                self.rng.usize(8..16),
                self.rng.choice([0, 1, 1, 2, 2, 3]).unwrap(),
            ),
        };
        let scope = Scope {
            depth,
            has_stream: self.streams == 0,
            on_device: false,
            is_configured_out: false,
            is_rebound: false,
            events: vec![0, LATEST],
            loops: 0..0,
        };
        self.body(if depth == 0 { 2 * len } else { len }, scope)
    }

    fn body(&mut self, len: usize, mut scope: Scope) -> Body {
        let mut body = Vec::new();
        while body.len() < len {
            match self.rng.u32(..48) {
                0..=2 if self.streams > 0 => body.extend(self.shadowed_event(&mut scope)),
                3 if !scope.on_device => body.extend(self.nested_rebind(&mut scope)),
                _ => body.push(self.statement(&mut scope)),
            }
        }
        body
    }

    /// A wait for a spelling that is bound twice, which chance alone makes too seldom.
    fn shadowed_event(&mut self, scope: &mut Scope) -> Body {
        let (name, waiting) = (self.rng.usize(1..LATEST), self.stream());
        let (first, second) = (Event::Record(self.stream()), self.event(scope, 6));
        // The other name has the same spelling, so the macro cannot tell it from this one.
        let later_name = self.rng.usize(1..LATEST);
        scope.events.extend([name, later_name]);
        let operation = self.operation(scope);
        let statements = [
            (None, Form::Let(name, first)),
            (None, Form::Let(later_name, second.unwrap_or(first))),
            (None, Form::Wait(waiting, Event::Name(name))),
            (Some(waiting), operation),
        ];
        statements.map(with_no_body).into()
    }

    fn nested_rebind(&mut self, scope: &mut Scope) -> Body {
        let (first, second) = self.two_buffers();
        scope.is_rebound = true;
        let statements = [
            (None, Form::MakeMutable(first, second)),
            (self.placed(scope), Form::NestedRebind(first, second)),
        ];
        statements.map(with_no_body).into()
    }

    fn operation(&mut self, scope: &Scope) -> Form {
        self.operations.push(scope.is_configured_out);
        Form::Operation(self.operations.len() - 1)
    }

    fn two_buffers(&mut self) -> (usize, usize) {
        let first = self.rng.usize(..BUFFERS.len());
        (
            first,
            (first + self.rng.usize(1..BUFFERS.len())) % BUFFERS.len(),
        )
    }

    fn stream(&mut self) -> Stream {
        match self.rng.usize(..self.streams) {
            index @ ..NAMED_STREAMS => Stream::Named(index),
            NAMED_STREAMS => Stream::Lane(self.rng.usize(..LANES)),
            _ => Stream::LaneFromI(self.rng.usize(..LANES)),
        }
    }

    fn bit(&mut self) -> Bit {
        Bit(self.rng.usize(..16))
    }

    fn event(&mut self, scope: &Scope, record_in_ten: u32) -> Option<Event> {
        // Favours the name bound last, so that shadowing matters.
        let mut name = || match self.rng.bool() {
            true => scope.events.last().copied(),
            false => self.rng.choice(&scope.events).copied(),
        };
        let names = name().zip(name());
        if self.streams > 0 && (names.is_none() || self.rng.u32(..10) < record_in_ten) {
            return Some(Event::Record(self.stream()));
        }
        names.map(|(name, other)| match self.rng.u32(..6) {
            0 => Event::Either(self.bit(), name, other),
            _ => Event::Name(name),
        })
    }

    /// The annotation of a statement that needs a stream.
    fn placed(&mut self, scope: &Scope) -> Option<Stream> {
        (self.streams > 0 && (!scope.has_stream || self.rng.bool())).then(|| self.stream())
    }

    fn statement(&mut self, scope: &mut Scope) -> Statement {
        loop {
            let statement = match scope.depth > 0 && self.rng.u32(..4) == 0 {
                true => self.compound(scope),
                false => self.simple(scope),
            };
            if let Some(statement) = statement {
                return statement;
            }
        }
    }

    fn simple(&mut self, scope: &mut Scope) -> Option<Statement> {
        let (first, second) = self.two_buffers();
        let may_swap = !scope.on_device && self.callees >= ARM_CALLEES;
        let callees = match scope.on_device {
            true => self.callees.min(ARM_CALLEES),
            false => self.callees,
        };
        let form = match self.rng.u32(..32) {
            0..=5 | 15 | 16 if self.streams > 0 => Form::Wait(self.stream(), self.event(scope, 3)?),
            6..=9 | 17 | 18 => {
                let (name, event) = (self.rng.usize(1..LATEST), self.event(scope, 6)?);
                scope.events.push(name);
                Form::Let(name, event)
            }
            10 if !scope.on_device => Form::Assign(self.event(scope, 8)?),
            11 => {
                scope.is_rebound = true;
                Form::Rebind(first, second)
            }
            12 if may_swap => Form::Swap(first, second, Swapper::HostCall),
            19 if may_swap && !scope.is_rebound => Form::Swap(first, second, Swapper::LocalMacro),
            13 | 14 if callees > 0 => Form::Call(self.rng.usize(..callees), self.event(scope, 3)?),
            _ => self.operation(scope),
        };
        let is_operation = matches!(form, Form::Operation(_) | Form::Call(..));
        Some(Statement {
            on: if is_operation {
                self.placed(scope)
            } else {
                None
            },
            form,
            bodies: Vec::new(),
        })
    }

    fn compound(&mut self, scope: &Scope) -> Option<Statement> {
        let mut on = (self.streams > 0 && self.rng.u32(..3) == 0).then(|| self.stream());
        let mut inner = Scope {
            depth: scope.depth - 1,
            has_stream: scope.has_stream || on.is_some(),
            ..scope.clone()
        };
        let (form, bodies) = match self.rng.u32(..16) {
            0 | 1 => (Form::Block(Wrapper::Plain), 1),
            2 if self.rng.bool() => (Form::Block(Wrapper::ConfiguredIn), 1),
            2 => {
                inner.is_configured_out = true;
                (Form::Block(Wrapper::ConfiguredOut), 1)
            }
            3 if self.streams > 0 => {
                (on, inner.has_stream) = (None, false);
                (Form::Block(Wrapper::Value), 1)
            }
            3..=6 => (Form::If(self.bit()), self.rng.usize(1..=2)),
            7 => {
                let (name, event) = (self.rng.usize(1..LATEST), self.event(scope, 5)?);
                inner.events.push(name);
                (Form::IfLet(name, event), 1)
            }
            8 => (Form::Match(self.bit()), 3),
            9..=13 => {
                inner.loops.end += 1;
                let form = Form::For {
                    label: scope.loops.end,
                    passes: self.bit(),
                    relaunch: !scope.on_device && self.rng.u32(..4) == 0,
                };
                (form, 1)
            }
            _ => {
                on = self.placed(scope);
                (inner.has_stream, inner.on_device) = (true, true);
                (inner.events, inner.loops.start) = (Vec::new(), inner.loops.end);
                (Form::OnDevice, self.rng.usize(1..=3))
            }
        };
        let bodies = (0..bodies).map(|_| {
            let len = self.rng.usize(..if bodies > 1 { 4 } else { 6 });
            let mut body = self.body(len, inner.clone());
            if matches!(form, Form::For { .. }) || self.rng.u32(..4) == 0 {
                let at = self.rng.usize(..=len);
                body.splice(at..at, self.jump(&inner));
            }
            body
        });
        Some(Statement {
            on,
            form,
            bodies: bodies.collect(),
        })
    }

    /// Mostly under an `if` of its own.
    fn jump(&mut self, scope: &Scope) -> Option<Statement> {
        let form = match (self.rng.u32(..8), self.rng.choice(scope.loops.clone())) {
            (0, _) | (1..=3, None) if !scope.on_device => Form::Return,
            (1 | 2, Some(label)) => Form::Break(label),
            (3..=5, Some(label)) => Form::Continue(label),
            _ => return None,
        };
        let statement = |form, bodies| Statement {
            on: None,
            form,
            bodies,
        };
        let jump = statement(form, Vec::new());
        Some(match self.rng.u32(..8) {
            0 => jump,
            _ => statement(Form::If(self.bit()), vec![vec![jump]]),
        })
    }
}
