//! The graph IR: one node for each CUDA node, in a list for each CUDA graph.

use super::triggers::Load;
use crate::plan::{PackNode, Plan};
use crate::ptx::Trigger;
use smallvec::SmallVec;
use std::fmt::Write;
use std::ops::{Index, IndexMut};

/// A node's place in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BodyId(pub usize);

/// The value that a flag test sets and a conditional node reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConditionId(pub usize);

pub(super) type NodeIds = SmallVec<[NodeId; 2]>;

pub(crate) struct Ir {
    /// The first is the graph itself.
    pub bodies: Vec<Body>,
    pub conditions: usize,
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
    pub after: NodeIds,
    /// Whether the edges into it are programmatic.
    pub starts_early: bool,
    /// Whether a kernel of the runtime does this copy or fill.
    pub is_transfer: bool,
    /// Whether it runs as its kernel's variant, which obeys `trigger` and `guard`.
    pub is_variant: bool,
    pub trigger: Trigger,
    pub load: Load,
    /// The loop whose gate can have it skipped.
    pub guard: Option<ConditionId>,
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
    /// Between two passes in one body. It sets the guard of the later pass.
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

    pub(super) fn is_conditional(&self) -> bool {
        matches!(self, Self::Conditional(..))
    }
}

impl Body {
    pub(super) fn push(&mut self, op: Op, after: impl IntoIterator<Item = NodeId>) -> NodeId {
        self.nodes.push(Node {
            op,
            after: after.into_iter().collect(),
            starts_early: false,
            is_transfer: false,
            is_variant: false,
            trigger: Trigger::AtEnd,
            load: Load::default(),
            guard: None,
        });
        NodeId(self.nodes.len() - 1)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        (self.nodes.iter().enumerate()).map(|(index, node)| (NodeId(index), node))
    }

    /// For each node, the length of the longest path to it. Nodes at one depth are taken to run
    /// side by side.
    pub(super) fn depths(&self) -> Vec<usize> {
        let mut depths = Vec::<usize>::with_capacity(self.nodes.len());
        for node in &self.nodes {
            depths.push(
                node.after
                    .iter()
                    .map(|id| depths[id.0] + 1)
                    .max()
                    .unwrap_or(0),
            );
        }
        depths
    }

    pub(super) fn has_conditional(&self) -> bool {
        self.nodes.iter().any(|node| node.op.is_conditional())
    }

    /// The conditional and the condition of the loop whose body this is.
    pub(super) fn as_loop(&self) -> Option<(PackNode, ConditionId)> {
        let Op::FlagTest(at, condition, FlagTest::Repeat) = self.nodes.last()?.op else {
            return None;
        };
        Some((at, condition))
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
    /// A line for each node. `~` marks a programmatic edge, and `|` the start of a further part.
    pub(super) fn to_text(&self, plans: &[Plan]) -> String {
        let mut text = String::new();
        for (index, body) in self.bodies.iter().enumerate() {
            let _ = writeln!(text, "body {index}:");
            for (id, node) in body.iter() {
                let is_cut = index == 0 && self.part_starts[1..].contains(&id);
                let _ = write!(text, "{} {} = ", if is_cut { '|' } else { ' ' }, id.0);
                let _ = match &node.op {
                    Op::Work(at) => write!(text, "{}", plans[at.pass].details[at.node].name),
                    Op::Empty => write!(text, "Empty"),
                    Op::Spacer => write!(text, "Spacer"),
                    Op::FlagTest(_, condition, test) => write!(text, "{test:?} c{}", condition.0),
                    Op::Conditional(_, condition, kind, bodies) => {
                        let bodies: Vec<_> = bodies.iter().map(|body| body.0).collect();
                        write!(text, "{kind:?} c{} bodies {bodies:?}", condition.0)
                    }
                };
                text.extend(node.guard.map(|guard| format!(" guarded by c{}", guard.0)));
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
