//! A graph function, as the stages hand it to each other.

use proc_macro2::{Ident, Span, TokenStream};
use std::collections::BTreeMap;
use syn::{Attribute, Expr, Signature, Type, Visibility};

/// Everything outside the body.
pub struct Header {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    /// Without its return type.
    pub signature: Signature,
    /// The `Result` that the body returns.
    pub result: Option<Type>,
    /// Empty when the whole body is on one unnamed stream, whose index is 0.
    pub streams: Vec<Declared>,
    /// A trait's method without a default.
    pub is_prototype: bool,
}

pub struct Declared {
    pub name: Ident,
    /// Present for a stream array.
    pub len: Option<Expr>,
}

pub struct Parsed {
    pub body: Body,
    pub sites: Vec<Site>,
    /// The streams that the body names, with repeats.
    pub named_streams: Vec<usize>,
    /// Whether the expansion calls a method of one of the runtime's probe traits.
    pub uses_probes: bool,
    /// The name of the static that holds the sites.
    pub sites_name: Ident,
}

/// The names that are references for certain.
pub type References = BTreeMap<String, Reference>;

pub enum Reference {
    Mutable,
    /// In a binding that is not `mut`, so that `&mut` on it is a mistake.
    Shared,
}

/// What the runtime is told about a statement.
pub struct Site {
    pub name: String,
    pub stream: String,
    pub span: Span,
}

#[derive(Clone)]
pub struct Stream {
    /// Into `Header::streams`.
    pub index: usize,
    /// For a stream array, the variable that holds the chosen index.
    pub lane: Option<Ident>,
}

/// Evaluates the index of `lane[k]`.
pub struct Pick {
    pub site: usize,
    pub array: usize,
    pub variable: Ident,
    pub index: Expr,
}

#[derive(Default)]
pub struct Body(pub Vec<Statement>);

pub struct Statement {
    pub step: Step,
    pub wiring: Wiring,
}

pub enum Step {
    Host(Host),
    Pick(Pick),
    Operation(Operation),
    Wait {
        site: usize,
        stream: Stream,
        event: Awaited,
    },
    Conditional(Conditional),
}

pub struct Host {
    pub code: Code,
    pub kind: HostKind,
}

pub enum HostKind {
    Other,
    /// A call that must turn out not to be an operation.
    Call {
        span: Span,
        has_semicolon: bool,
    },
    /// `let name = record!(..);`
    Event(Ident),
    /// A block that runs exactly once, unless it is left for good.
    Block {
        is_unsafe: bool,
    },
    Relaunch {
        site: usize,
    },
}

/// The user's tokens, with a placeholder for each part that the macro rewrites.
pub struct Code {
    pub tokens: TokenStream,
    pub holes: Vec<(Ident, Hole)>,
}

pub enum Hole {
    Block {
        body: Body,
        role: BlockRole,
    },
    Record {
        pick: Option<Pick>,
        stream: Stream,
        after: Vec<Handle>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum BlockRole {
    Plain,
    LoopBody,
    RelaunchBody,
}

pub struct Operation {
    pub site: usize,
    pub name: String,
    pub stream: Stream,
    pub code: Code,
    /// Present when the text proves what the operation touches.
    pub accesses: Option<Accesses>,
}

#[derive(Default)]
pub struct Accesses {
    pub direct: Vec<Access>,
    /// Names that the arguments use in other ways, and so may change.
    pub others: std::collections::BTreeSet<String>,
}

/// `&x` or `&mut x`, where `x` is a variable or a path of fields.
#[derive(Clone)]
pub struct Access {
    pub place: Vec<String>,
    pub writes: bool,
    pub tokens: TokenStream,
}

pub enum Awaited {
    /// `record!(stream)`, written in the `wait!` itself.
    Stream(Stream),
    Variable(Ident),
    Other(Code),
    /// An event that an error has been reported for.
    Reported,
}

pub struct Conditional {
    pub site: usize,
    pub stream: Stream,
    /// The streams that the arms name, which the conditional joins.
    pub inner_streams: Vec<usize>,
    pub flag: Expr,
    pub test: Test,
    pub arms: Vec<Body>,
}

pub enum Test {
    While {
        max: Option<Expr>,
    },
    If,
    /// A range expression and an arm for each pattern.
    Match(Vec<(TokenStream, u32)>),
}

/// What the edge analysis decides for one statement.
#[derive(Default)]
pub struct Wiring {
    /// Variables to declare first, each starting as the join of its handles.
    pub variables: Vec<(Ident, Vec<Handle>)>,
    pub after: Vec<Handle>,
    /// The name of the statement's node. A wait that is resolved from the text has none.
    pub binding: Option<Ident>,
    /// What is to be set to that node.
    pub assigns: Vec<Handle>,
}

/// An expression that stands for a node.
#[derive(Clone, PartialEq)]
pub enum Handle {
    Name(Ident),
    /// A stream array, and the variable with the index.
    Lane(usize, Ident),
    AllLanes(usize),
}

impl Step {
    pub fn code(&self) -> Option<&Code> {
        match self {
            Self::Host(Host { code, .. }) | Self::Operation(Operation { code, .. }) => Some(code),
            Self::Wait {
                event: Awaited::Other(code),
                ..
            } => Some(code),
            _ => None,
        }
    }

    pub fn code_mut(&mut self) -> Option<&mut Code> {
        match self {
            Self::Host(Host { code, .. }) | Self::Operation(Operation { code, .. }) => Some(code),
            Self::Wait {
                event: Awaited::Other(code),
                ..
            } => Some(code),
            _ => None,
        }
    }

    /// The host blocks directly inside this step.
    pub fn blocks(&self) -> impl Iterator<Item = &Body> {
        self.code()
            .into_iter()
            .flat_map(|code| &code.holes)
            .filter_map(|(_, hole)| match hole {
                Hole::Block { body, .. } => Some(body),
                Hole::Record { .. } => None,
            })
    }

    /// Calls `visit` with this step and every step inside it, those of arms too.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Step)) {
        visit(self);
        let arms = if let Self::Conditional(conditional) = self {
            &conditional.arms[..]
        } else {
            &[]
        };
        self.blocks().chain(arms).for_each(|body| body.walk(visit));
    }

    /// The streams that this step itself moves on.
    pub fn advanced_streams(&self) -> Vec<usize> {
        match self {
            Self::Operation(Operation { stream, .. }) | Self::Wait { stream, .. } => {
                vec![stream.index]
            }
            Self::Conditional(conditional) => {
                [&[conditional.stream.index], &conditional.inner_streams[..]].concat()
            }
            Self::Host(_) | Self::Pick(_) => Vec::new(),
        }
    }

    /// The names in the user's tokens of this step itself.
    pub fn own_mentions(&self) -> std::collections::BTreeSet<String> {
        use crate::support::mentions;
        match self {
            Self::Pick(pick) => mentions(&pick.index),
            Self::Conditional(Conditional {
                flag,
                test: Test::While { max },
                ..
            }) => mentions(&quote::quote!(#flag #max)),
            Self::Conditional(conditional) => mentions(&conditional.flag),
            _ => self
                .code()
                .map(|code| mentions(&code.tokens))
                .unwrap_or_default(),
        }
    }
}

impl Body {
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Step)) {
        self.0
            .iter()
            .for_each(|statement| statement.step.walk(visit));
    }

    pub fn push(&mut self, step: Step) {
        self.0.push(Statement {
            step,
            wiring: Wiring::default(),
        });
    }
}
