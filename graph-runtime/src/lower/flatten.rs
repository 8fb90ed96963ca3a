//! The first pass: the CUDA nodes for each step of each plan.

use super::Input;
use super::guards::{Guard, further_passes, has_short_arms, is_flag_steady};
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
        steady_flags: Vec::new(),
        part_starts: vec![NodeId(0)],
    };
    let steps = &input.steps.steps;
    let roots = steps.iter().filter(|step| step.after.is_empty()).count();
    ir.bodies[0].nodes.reserve(steps.len() * input.plans.len());
    let mut ends = NodeIds::new();
    for pass in 0..input.plans.len() {
        let mut flattener = Flattener {
            ir: &mut ir,
            input,
            pass,
            body: BodyId(0),
            guard: None,
        };
        if ends.len() > 1 && roots > 1 && ends.len() * roots > MAX_SEAM_EDGES {
            ends = flattener.push(Op::Empty, ends);
        }
        ends = flattener.section(input.steps, ends);
    }
    ir
}

/// What a step follows, given the start of its section and the last nodes of each earlier step.
pub(super) fn nodes_before(step: &Step, start: &[NodeId], ends: &[NodeIds]) -> NodeIds {
    let earlier = step.after.iter().flat_map(|&step| &ends[step as usize]);
    match step.after.is_empty() {
        true => start.into(),
        false => earlier.copied().collect(),
    }
}

/// The nodes that end a section, given its start and the last nodes of each of its steps.
pub(super) fn last_nodes(section: &Section, start: NodeIds, ends: &[NodeIds]) -> NodeIds {
    let steps = section.steps.iter().zip(ends);
    let last = steps.filter(|(step, _)| step.is_last);
    match section.steps.is_empty() {
        true => start,
        false => last.flat_map(|(_, ends)| ends).copied().collect(),
    }
}

/// Adds nodes of one plan to one body. Its methods take the nodes to follow, and return the last
/// nodes that they have added.
struct Flattener<'a> {
    ir: &'a mut Ir,
    input: &'a Input<'a>,
    pass: usize,
    body: BodyId,
    /// What the nodes are given as their guard.
    guard: Option<Guard>,
}

impl Flattener<'_> {
    fn push(&mut self, op: Op, after: NodeIds) -> NodeIds {
        let body = &mut self.ir.bodies[self.body.0];
        let id = body.push(op, after);
        body[id].guard = self.guard;
        smallvec![id]
    }

    fn within(&mut self, body: BodyId, guard: Option<Guard>) -> Flattener<'_> {
        Flattener {
            ir: self.ir,
            input: self.input,
            pass: self.pass,
            body,
            guard,
        }
    }

    fn new_body(&mut self) -> Flattener<'_> {
        self.ir.bodies.push(Body::default());
        self.within(BodyId(self.ir.bodies.len() - 1), None)
    }

    fn new_condition(&mut self) -> ConditionId {
        self.ir.conditions += 1;
        ConditionId(self.ir.conditions - 1)
    }

    fn section(&mut self, section: &Section, start: NodeIds) -> NodeIds {
        let mut ends = Vec::with_capacity(section.steps.len());
        for step in &section.steps {
            ends.push(self.step(step, nodes_before(step, &start, &ends)));
        }
        last_nodes(section, start, &ends)
    }

    fn step(&mut self, step: &Step, after: NodeIds) -> NodeIds {
        let at = PackNode {
            pass: self.pass,
            node: step.node,
        };
        match (self.input.kind(at), &step.arms[..]) {
            (_, []) => self.push(Op::Work(at), after),
            (Kind::While { .. }, [body]) => self.while_node(at, body, after),
            // Inside a guarded arm or pass, the cost of every arm has been allowed for.
            (_, arms) if self.guard.is_some() || has_short_arms(step, self.pass, self.input) => {
                self.guarded_arms(at, arms, after)
            }
            (_, arms) => self.branch_nodes(at, arms, after),
        }
    }

    fn while_node(&mut self, at: PackNode, pass: &Section, after: NodeIds) -> NodeIds {
        let condition = self.new_condition();
        let test = |test| Op::FlagTest(at, condition, test);
        let mut body = self.new_body();
        let mut ends = body.section(pass, NodeIds::new());
        for _ in 0..further_passes(pass, at.pass, body.input) {
            ends = body.push(test(FlagTest::Gate), ends);
            body.guard = Some(Guard::Pass(condition));
            ends = body.section(pass, ends);
        }
        body.push(test(FlagTest::Repeat), ends);
        let node = Op::Conditional(at, condition, ConditionalKind::While, vec![body.body]);
        let entered = self.push(test(FlagTest::Enter), after);
        self.push(node, entered)
    }

    /// The arms one after another. A node has only one guard, so a nested conditional needs a gate,
    /// which takes the outer guard into its answer.
    fn guarded_arms(&mut self, at: PackNode, arms: &[Section], mut after: NodeIds) -> NodeIds {
        let needs_gate = self.guard.is_some()
            || arms.iter().all(|arm| arm.steps.is_empty())
            || !is_flag_steady(&self.input.plans[at.pass], at.node);
        let gate = needs_gate.then(|| self.new_condition());
        match gate {
            Some(gate) => after = self.push(Op::FlagTest(at, gate, FlagTest::Gate), after),
            None => self.ir.steady_flags.push(at),
        }
        for (index, arm) in arms.iter().enumerate() {
            let guard = Guard::of_arm(at, gate, index);
            after = self.within(self.body, Some(guard)).section(arm, after);
        }
        after
    }

    /// One switch node, or else an if node for each arm.
    fn branch_nodes(&mut self, at: PackNode, arms: &[Section], mut after: NodeIds) -> NodeIds {
        let is_switch = arms.len() > 1 && self.input.hardware.target.has_switch_nodes();
        let arms_of_a_node = if is_switch { arms.len() } else { 1 };
        let mut nodes = Vec::new();
        // All tests come first, because an arm may change the flag.
        for (index, arms) in arms.chunks(arms_of_a_node).enumerate() {
            let (test, kind) = match is_switch {
                true => (FlagTest::Switch, ConditionalKind::Switch),
                false => (FlagTest::IsArm(index), ConditionalKind::If),
            };
            let condition = self.new_condition();
            after = self.push(Op::FlagTest(at, condition, test), after);
            let bodies = arms.iter().map(|arm| self.arm_body(arm)).collect();
            nodes.push(Op::Conditional(at, condition, kind, bodies));
        }
        for node in nodes {
            after = self.push(node, after);
        }
        after
    }

    fn arm_body(&mut self, arm: &Section) -> BodyId {
        let mut body = self.new_body();
        // CUDA takes no body without a node.
        if body.section(arm, NodeIds::new()).is_empty() {
            body.push(Op::Empty, NodeIds::new());
        }
        body.body
    }
}
