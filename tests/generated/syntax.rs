//! The part of the language that is generated, as plain data.

pub const NAMED_STREAMS: usize = 3;
pub const LANES: usize = 3;
pub const BUFFERS: [&str; 4] = ["w", "x", "y", "z"];
/// The first is every function's parameter, and the last is the only mutable one.
/// Each function is made by a macro, whose `$e1` is another variable that is spelled `e1`.
pub const EVENTS: [&str; 4] = ["given", "e1", "$e1", "latest"];
pub const LATEST: usize = 3;

pub type Body = Vec<Statement>;

pub struct Statement {
    /// Its `#[stream]`.
    pub on: Option<Stream>,
    pub form: Form,
    pub bodies: Vec<Body>,
}

/// In these, `i` is the variable of the innermost loop, or 0.
#[derive(Clone, Copy)]
pub enum Stream {
    Named(usize),
    Lane(usize),
    LaneFromI(usize),
}

/// Bit `k + i` of the function's input.
#[derive(Clone, Copy)]
pub struct Bit(pub usize);

#[derive(Clone, Copy)]
pub enum Event {
    Record(Stream),
    Name(usize),
    Either(Bit, usize, usize),
}

#[derive(Clone, Copy)]
pub enum Form {
    /// The index of its [`Operation`], which is chosen once the order is known.
    Operation(usize),
    Call(usize, Event),
    Let(usize, Event),
    Assign(Event),
    Wait(Stream, Event),
    /// Exchanges what two names refer to, for the rest of the block.
    Rebind(usize, usize),
    /// Binds two names again, as `mut`.
    MakeMutable(usize, usize),
    /// Exchanges two buffers for good.
    Swap(usize, usize, Swapper),
    /// As `Rebind`, but by a host call in the arguments of an operation that touches neither.
    NestedRebind(usize, usize),
    Block(Wrapper),
    If(Bit),
    /// Binds an event's name by a pattern.
    IfLet(usize, Event),
    Match(Bit),
    /// Its label is its depth among the function's loops.
    For {
        label: usize,
        passes: Bit,
        relaunch: bool,
    },
    Break(usize),
    Continue(usize),
    Return,
    /// `while`, `if` with `else`, or `match`, by the number of arms.
    OnDevice,
}

/// How the text exchanges two buffers.
#[derive(Clone, Copy)]
pub enum Swapper {
    HostCall,
    /// A macro that the function defines, whose call names neither buffer.
    LocalMacro,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wrapper {
    Plain,
    ConfiguredIn,
    ConfiguredOut,
    /// The value of a `let`, so that no stream carries over into it.
    Value,
}

/// The numbers are indices into [`BUFFERS`].
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// Reads only what nothing writes.
    Harmless,
    Read(usize),
    Write(usize),
    Fill(usize),
    Copy(usize, usize),
}

impl Operation {
    /// Each name, and whether it is written.
    pub fn accesses(self) -> Vec<(usize, bool)> {
        match self {
            Self::Harmless => vec![],
            Self::Read(name) => vec![(name, false)],
            Self::Write(name) | Self::Fill(name) => vec![(name, true)],
            Self::Copy(to, from) => vec![(to, true), (from, false)],
        }
    }
}

/// Every stream that the text of `body` names.
pub fn named_streams(body: &[Statement]) -> Vec<Stream> {
    let mut named = Vec::new();
    for statement in body {
        named.extend(statement.on);
        if let Form::Wait(stream, _) = statement.form {
            named.push(stream);
        }
        if let Form::Call(_, event)
        | Form::Let(_, event)
        | Form::Assign(event)
        | Form::Wait(_, event)
        | Form::IfLet(_, event) = statement.form
            && let Event::Record(stream) = event
        {
            named.push(stream);
        }
        named.extend(statement.bodies.iter().flat_map(|body| named_streams(body)));
    }
    named
}
