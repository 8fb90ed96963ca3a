//! The graph IR: one node for each CUDA node, in a list for each CUDA graph.

use super::guards::Guard;
use super::occupancy::Occupancy;
use crate::plan::{Kind, PackNode, Plan};
use crate::ptx::Trigger;
use smallvec::SmallVec;
use std::fmt::Write;
use std::ops::{Index, IndexMut};

/// A node's place in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BodyId(pub usize);

/// The answer of a flag test, for a conditional node or for guards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConditionId(pub usize);

pub(super) type NodeIds = SmallVec<[NodeId; 2]>;

pub(crate) struct Ir {
    /// The first is the graph itself.
    pub bodies: Vec<Body>,
    pub conditions: usize,
    /// The `if` statements whose guards read the flag itself.
    pub steady_flags: Vec<PackNode>,
    /// Where the graph is cut into executables that are launched in order. The first is node 0.
    pub part_starts: Vec<NodeId>,
}

/// The graph itself, or a body of a conditional node. Each node comes after those that it follows.
#[derive(Default)]
pub(crate) struct Body {
    pub nodes: Vec<Node>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    /// Its place among [`Ir::nodes`].
    pub index: usize,
    pub after: NodeIds,
    /// Whether the edges into it are programmatic.
    pub starts_early: bool,
    /// Whether a kernel of the runtime does this copy or fill.
    pub is_transfer: bool,
    /// Whether it runs as its kernel's variant, which obeys `trigger`.
    pub is_variant: bool,
    pub trigger: Trigger,
    pub occupancy: Occupancy,
    /// Where this says not to run, work is skipped, and a flag test answers no.
    pub guard: Option<Guard>,
}

#[derive(Clone)]
pub(crate) enum Op {
    /// A node of a plan that is not a conditional.
    Work(PackNode),
    Empty,
    /// A kernel that does nothing, and keeps the graph clear of a fault of the driver.
    Spacer,
    /// A kernel of the runtime that reads the flag of the plan's conditional.
    FlagTest(PackNode, ConditionId, FlagTest),
    Conditional(PackNode, ConditionId, ConditionalKind, Vec<BodyId>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FlagTest {
    /// Before a while node.
    Enter,
    /// Before guarded arms, or between two passes in one body. It writes the word that guards read.
    Gate,
    /// At the end of a while node's body.
    Repeat,
    /// Before a switch node.
    Switch,
    /// Before the if node of this arm.
    IsArm(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ConditionalKind {
    If,
    While,
    Switch,
}

impl Op {
    /// The node of a plan that it stands for, alone or with others.
    pub fn source(&self) -> Option<PackNode> {
        match *self {
            Self::Work(at) | Self::FlagTest(at, ..) | Self::Conditional(at, ..) => Some(at),
            Self::Empty | Self::Spacer => None,
        }
    }

    pub(super) fn kind(&self, plans: &[Plan]) -> Option<Kind> {
        self.source().map(|at| plans[at.pass].kind(at.node))
    }

    pub(super) fn is_conditional(&self) -> bool {
        matches!(self, Self::Conditional(..))
    }
}

impl Node {
    /// The first node of the plan that has not run, if the graph stops just before this node.
    pub fn resumes_at(&self) -> Option<PackNode> {
        match self.guard {
            Some(Guard::Flag { of, .. }) => Some(of),
            _ => self.op.source(),
        }
    }
}

impl Body {
    pub(super) fn push(&mut self, op: Op, after: NodeIds) -> NodeId {
        self.nodes.push(Node {
            op,
            index: 0,
            after,
            starts_early: false,
            is_transfer: false,
            is_variant: false,
            trigger: Trigger::AtEnd,
            occupancy: Occupancy::default(),
            guard: None,
        });
        NodeId(self.nodes.len() - 1)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.map(|(index, node)| (NodeId(index), node))
    }

    /// For each node, the length of the longest path to it. Nodes at one depth are taken to run
    /// side by side.
    pub(super) fn depths(&self) -> Vec<usize> {
        let mut depths = Vec::<usize>::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let depth = node.after.iter().map(|id| depths[id.0] + 1).max();
            depths.push(depth.unwrap_or(0));
        }
        depths
    }

    /// Whether it is the body of a while node.
    pub(super) fn is_loop(&self) -> bool {
        let last = self.nodes.last().map(|node| &node.op);
        matches!(last, Some(Op::FlagTest(_, _, FlagTest::Repeat)))
    }
}

impl Index<NodeId> for Body {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Body {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}

impl Ir {
    /// The nodes of all bodies.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.bodies.iter().flat_map(|body| &body.nodes)
    }

    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.bodies.iter_mut().flat_map(|body| &mut body.nodes)
    }

    /// A line for each node. `~` marks a programmatic edge, and `|` the start of a further part.
    pub(super) fn to_text(&self, plans: &[Plan]) -> String {
        let mut text = String::new();
        for (index, body) in self.bodies.iter().enumerate() {
            let _ = writeln!(text, "body {index}:");
            for (id, node) in body.iter() {
                let is_cut = index == 0 && self.part_starts[1..].contains(&id);
                let _ = write!(text, "{} {} = ", if is_cut { '|' } else { ' ' }, id.0);
                let _ = match &node.op {
                    Op::Work(at) => write!(text, "{}", plans[at.pass].details[at.node].origin.name),
                    Op::Empty => write!(text, "Empty"),
                    Op::Spacer => write!(text, "Spacer"),
                    Op::FlagTest(_, condition, test) => write!(text, "{test:?} c{}", condition.0),
                    Op::Conditional(_, condition, kind, bodies) => {
                        let bodies: Vec<_> = bodies.iter().map(|body| body.0).collect();
                        write!(text, "{kind:?} c{} bodies {bodies:?}", condition.0)
                    }
                };
                text.extend(node.guard.map(|guard| match guard {
                    Guard::Flag { is_else: false, .. } => " if the flag is set".to_owned(),
                    Guard::Flag { is_else: true, .. } => " if the flag is clear".to_owned(),
                    Guard::Arm(gate, arm) => format!(" if c{} is {arm}", gate.0),
                    Guard::Pass(gate) => format!(" if c{} goes on", gate.0),
                }));
                text.extend(node.is_transfer.then_some(" by a kernel"));
                let triggers = node.trigger != Trigger::AtEnd;
                text.extend(triggers.then(|| format!(" triggering {:?}", node.trigger)));
                let edge = if node.starts_early { "~" } else { "" };
                text.extend(node.after.first().map(|_| " after"));
                text.extend(node.after.iter().map(|it| format!(" {edge}{}", it.0)));
                text.push('\n');
            }
        }
        text
    }
}
