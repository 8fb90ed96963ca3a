//! The first pass: the obvious CUDA nodes for each step of each plan.

use super::Input;
use super::ir::{Body, BodyId, ConditionId, ConditionalKind, FlagTest, Ir, NodeId, NodeIds, Op};
use crate::check::{Section, Step};
use crate::plan::{Kind, PackNode};
use smallvec::smallvec;

/// Past this many edges between two passes, an empty node joins them.
const MAX_SEAM_EDGES: usize = 16;

pub(super) fn flatten(input: &Input<'_>) -> Ir {
    let mut ir = Ir {
        bodies: vec![Body::default()],
        conditions: 0,
        part_starts: vec![NodeId(0)],
    };
    let steps = &input.steps.steps;
    let roots = steps.iter().filter(|step| step.after.is_empty()).count();
    let (mut graph, mut ends) = (Body::default(), NodeIds::new());
    graph.nodes.reserve(steps.len() * input.plans.len());
    for pass in 0..input.plans.len() {
        if ends.len() > 1 && roots > 1 && ends.len() * roots > MAX_SEAM_EDGES {
            ends = smallvec![graph.push(Op::Empty, ends)];
        }
        let mut flattener = Flattener {
            ir: &mut ir,
            input,
            pass,
        };
        ends = flattener.section(&mut graph, input.steps, &ends);
    }
    ir.bodies[0] = graph;
    ir
}

/// Adds one plan of the pack.
struct Flattener<'a> {
    ir: &'a mut Ir,
    input: &'a Input<'a>,
    pass: usize,
}

impl Flattener<'_> {
    /// Appends a section after `start`, and returns its last nodes.
    fn section(&mut self, body: &mut Body, section: &Section, start: &[NodeId]) -> NodeIds {
        let mut ends = Vec::<NodeId>::with_capacity(section.steps.len());
        for step in &section.steps {
            let after = match step.after.is_empty() {
                true => start.into(),
                false => step.after.iter().map(|&it| ends[it as usize]).collect(),
            };
            ends.push(self.step(body, step, after));
        }
        let steps = section.steps.iter().zip(ends);
        steps
            .filter_map(|(step, end)| step.is_last.then_some(end))
            .collect()
    }

    /// Appends a step's nodes in a row, and returns the last.
    fn step(&mut self, body: &mut Body, step: &Step, mut after: NodeIds) -> NodeId {
        let at = PackNode {
            pass: self.pass,
            node: step.node,
        };
        // For each conditional node: its test, its kind and its arms.
        let conditionals = match (self.input.kind(at), &step.arms[..]) {
            (Kind::While { .. }, arms) => vec![(FlagTest::Enter, ConditionalKind::While, arms)],
            (_, []) => return body.push(Op::Work(at), after),
            (_, arms @ [_, _, ..]) if self.input.target.has_switch_nodes() => {
                vec![(FlagTest::Switch, ConditionalKind::Switch, arms)]
            }
            (_, arms) => (arms.chunks(1).enumerate())
                .map(|(index, arm)| (FlagTest::IsArm(index), ConditionalKind::If, arm))
                .collect(),
        };
        let conditions = (self.ir.conditions..).map(ConditionId);
        self.ir.conditions += conditionals.len();
        // All tests come first, because an arm may change the flag.
        for (&(test, ..), condition) in conditionals.iter().zip(conditions.clone()) {
            after = smallvec![body.push(Op::FlagTest(at, condition, test), after)];
        }
        for (&(_, kind, arms), condition) in conditionals.iter().zip(conditions) {
            let repeat = Op::FlagTest(at, condition, FlagTest::Repeat);
            let repeat = (kind == ConditionalKind::While).then_some(repeat);
            let bodies = arms
                .iter()
                .map(|arm| self.arm(arm, repeat.clone()))
                .collect();
            after = smallvec![body.push(Op::Conditional(at, condition, kind, bodies), after)];
        }
        after[0]
    }

    /// Adds a body that ends in `last`. CUDA takes no body without a node.
    fn arm(&mut self, arm: &Section, last: Option<Op>) -> BodyId {
        let mut body = Body::default();
        let ends = self.section(&mut body, arm, &[]);
        if let Some(last) = last.or(ends.is_empty().then_some(Op::Empty)) {
            body.push(last, ends);
        }
        self.ir.bodies.push(body);
        BodyId(self.ir.bodies.len() - 1)
    }
}
