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
    pub streams: Vec<DeclaredStream>,
    /// `streams(auto)`: the body is on the unnamed stream, and the runtime loosens that order.
    pub infers_edges: bool,
    /// Whether the function returns a `BoxedOperation`.
    pub is_boxed: bool,
    /// A trait's method without a default.
    pub is_prototype: bool,
}

pub struct DeclaredStream {
    pub name: Ident,
    /// Present for a stream array.
    pub len: Option<Expr>,
    pub priority: Option<Expr>,
}

pub struct ParsedBody {
    pub body: Body,
    pub sites: Vec<Site>,
    /// The streams that the body names, with repeats.
    pub named_streams: Vec<usize>,
    /// Whether the expansion calls a method of one of the runtime's probe traits.
    pub uses_probes: bool,
    pub has_temporaries: bool,
    /// Whether a call has an unreachable copy.
    pub copies_calls: bool,
    /// The name of the static that holds the sites.
    pub sites_name: Ident,
    /// How often each word occurs in the body.
    pub spellings: BTreeMap<String, usize>,
    /// For the name of an event, the uses that the edge analysis has turned into edges.
    pub resolved_uses: BTreeMap<String, ResolvedUses>,
}

#[derive(Default)]
pub struct ResolvedUses {
    pub lets: usize,
    pub waits: usize,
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
    pub priority: Option<Expr>,
    pub span: Span,
    /// A wait that becomes an edge or a join needs none.
    pub is_used: bool,
}

#[derive(Clone)]
pub struct Stream {
    /// Into `Header::streams`.
    pub index: usize,
    /// For a stream array, the variable that holds the chosen index.
    pub lane: Option<Ident>,
}

/// Evaluates the index of `lane[k]`.
pub struct LaneChoice {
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
    Host(HostStatement),
    LaneChoice(LaneChoice),
    Operation(Operation),
    Wait {
        site: usize,
        stream: Stream,
        event: AwaitedEvent,
    },
    Conditional(Conditional),
}

pub struct HostStatement {
    pub code: UserCode,
    pub kind: HostKind,
}

impl HostStatement {
    /// A statement in which the macro rewrites nothing.
    pub fn verbatim(tokens: TokenStream, kind: HostKind) -> Self {
        let holes = Vec::new();
        let code = UserCode { tokens, holes };
        Self { code, kind }
    }
}

pub enum HostKind {
    Other,
    /// Has no code. It precedes a statement that must not run under `on_device!`.
    ChangeCheck {
        site: usize,
        call: Option<CallCheck>,
    },
    /// `let name = record!(..);`, where no other variable of that spelling is in scope.
    Event(Ident),
    /// A block that runs exactly once, unless it is left for good.
    Block {
        is_unsafe: bool,
    },
    Relaunch {
        site: usize,
    },
}

/// For a call that is a change only if its types say so.
pub struct CallCheck {
    /// The variable that gets those types, and its method that decides.
    pub types: Ident,
    pub test: Ident,
}

/// The user's tokens, with a placeholder for each part that the macro rewrites.
pub struct UserCode {
    pub tokens: TokenStream,
    pub holes: Vec<(Ident, Hole)>,
}

pub enum Hole {
    Block {
        body: Body,
        role: BlockRole,
    },
    Record {
        pick: Option<LaneChoice>,
        stream: Stream,
        after: Vec<NodeRef>,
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
    pub code: UserCode,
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

pub enum AwaitedEvent {
    /// `record!(stream)`, written in the `wait!` itself.
    Stream(Stream),
    Variable(Ident),
    Other(UserCode),
    /// An event that an error has been reported for.
    Reported,
}

pub struct Conditional {
    pub site: usize,
    pub stream: Stream,
    /// The streams that the arms name, which the conditional joins.
    pub inner_streams: Vec<usize>,
    pub flag: Expr,
    pub test: FlagTest,
    pub arms: Vec<Body>,
}

pub enum FlagTest {
    While {
        max: Option<Expr>,
    },
    If,
    /// A range expression and an arm for each pattern.
    Match(Vec<(TokenStream, u32)>),
}

impl FlagTest {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::While { .. } => "while",
            Self::If => "if",
            Self::Match(_) => "match",
        }
    }
}

/// What the edge analysis decides for one statement.
#[derive(Default)]
pub struct Wiring {
    /// The names that a block binds and later statements use, which are declared before it.
    pub outliving: Vec<Ident>,
    /// Variables to declare first, each starting as the join of its nodes.
    pub variables: Vec<(Ident, Vec<NodeRef>)>,
    pub after: Vec<NodeRef>,
    /// The name of the statement's node. A wait that is resolved from the text has none.
    pub binding: Option<Ident>,
    /// What is to be set to that node.
    pub assigns: Vec<NodeRef>,
}

/// An expression that stands for a node.
#[derive(Clone, PartialEq)]
pub enum NodeRef {
    Name(Ident),
    /// A stream array, and the variable with the index.
    Lane(usize, Ident),
    AllLanes(usize),
}

impl Step {
    pub fn event_name(&self) -> Option<&Ident> {
        match self {
            Self::Host(HostStatement {
                kind: HostKind::Event(name),
                ..
            }) => Some(name),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<&UserCode> {
        match self {
            Self::Host(HostStatement { code, .. }) | Self::Operation(Operation { code, .. }) => {
                Some(code)
            }
            Self::Wait {
                event: AwaitedEvent::Other(code),
                ..
            } => Some(code),
            _ => None,
        }
    }

    pub fn code_mut(&mut self) -> Option<&mut UserCode> {
        match self {
            Self::Host(HostStatement { code, .. }) | Self::Operation(Operation { code, .. }) => {
                Some(code)
            }
            Self::Wait {
                event: AwaitedEvent::Other(code),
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
            Self::Host(_) | Self::LaneChoice(_) => Vec::new(),
        }
    }

    /// The names in the user's tokens of this step itself.
    pub fn own_mentions(&self) -> std::collections::BTreeSet<String> {
        use crate::support::mentions;
        match self {
            Self::LaneChoice(pick) => mentions(&pick.index),
            Self::Conditional(Conditional {
                flag,
                test: FlagTest::While { max },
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

    /// Adds the variables that hold the last nodes of streams, from this body and its blocks.
    pub fn collect_variables<'a>(&'a self, names: &mut Vec<&'a Ident>) {
        for Statement { step, wiring } in &self.0 {
            names.extend(wiring.variables.iter().map(|(name, _)| name));
            step.blocks()
                .for_each(|block| block.collect_variables(names));
        }
    }

    pub fn push(&mut self, step: Step) {
        self.0.push(step.into());
    }
}

impl From<Step> for Statement {
    fn from(step: Step) -> Self {
        let wiring = Wiring::default();
        Self { step, wiring }
    }
}
