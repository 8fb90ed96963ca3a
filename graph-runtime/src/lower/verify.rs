//! The last pass: the IR orders and guards exactly what the plans say, and has no pattern that faults.

use super::Input;
use super::direct::is_direct;
use super::flatten::{last_nodes, nodes_before};
use super::guards::Guard;
use super::ir::{Body, FlagTest, Ir, Node, NodeId, NodeIds, Op};
use super::overlap::may_link;
use super::workarounds::{missing_loop_spacers, missing_spacers};
use crate::check::{Section, Step};
use crate::plan::PackNode;
use smallvec::smallvec;
use std::ops::Range;

type Verdict<T = ()> = Result<T, &'static str>;

fn ensure(holds: bool, fault: &'static str) -> Verdict {
    holds.then_some(()).ok_or(fault)
}

pub(super) fn verify(ir: &Ir, input: &Input<'_>) -> Verdict {
    verify_order(ir, &ir.bodies[0], input.steps, 0..input.plans.len())?;
    verify_cuts(ir, input)?;
    ir.bodies
        .iter()
        .try_for_each(|body| verify_patterns(body, input))
}

fn verify_cuts(ir: &Ir, input: &Input<'_>) -> Verdict {
    let graph = &ir.bodies[0];
    let mut direct = graph
        .iter()
        .filter(|(_, node)| is_direct(node, input))
        .peekable();
    if direct.peek().is_some() {
        let starts_part = |(id, _)| ir.part_starts.binary_search(&id).is_ok();
        return ensure(direct.all(starts_part), "a graph holds a direct node");
    }
    for &NodeId(start) in &ir.part_starts[1..] {
        let (before, after) = graph.nodes.split_at(start);
        // The node just before the cut must be the only end, and all after the cut must follow it.
        let mut is_end = vec![true; start - 1];
        let followed = before.iter().flat_map(|node| &node.after);
        followed.for_each(|id| is_end[id.0] = false);
        let follows = |node: &Node| node.after.iter().any(|id| id.0 + 1 >= start);
        let keeps_order = after.iter().all(follows) && !is_end.contains(&true);
        ensure(keeps_order, "a cut adds order")?;
        ensure(!matches!(after[0].op, Op::Spacer), "a cut parts a spacer")?;
    }
    Ok(())
}

fn verify_patterns(body: &Body, input: &Input<'_>) -> Verdict {
    ensure(
        missing_loop_spacers(body, input) == 0,
        "a loop's test lacks a spacer",
    )?;
    let lacks_spacer = missing_spacers(body, input).contains(&true);
    ensure(!lacks_spacer, "a spacer is missing")?;
    for node in &body.nodes {
        let mut earlier = node.after.iter().map(|&id| &body[id]);
        if node.starts_early {
            let is_allowed = input.hardware.target.architecture >= 90
                && earlier.all(|earlier| may_link(earlier, node, input));
            ensure(is_allowed, "an edge may not be programmatic")?;
        }
        if let (Op::Work(at), Some(_)) = (&node.op, node.guard) {
            let obeys = node.is_variant && (node.is_transfer || input.has_variant(*at));
            ensure(obeys, "a node would ignore its guard")?;
        }
    }
    Ok(())
}

/// Checks that `body` is `section` once for each of `passes`. A loop's body may repeat its one pass,
/// after a gate each time.
fn verify_order(ir: &Ir, body: &Body, section: &Section, passes: Range<usize>) -> Verdict {
    let mut reader = Reader { ir, body, next: 0 };
    let mut ends = NodeIds::new();
    for pass in passes.clone() {
        ends = reader.section(section, pass, ends, None)?;
    }
    let mut guard = None;
    while body.is_loop() && reader.peek().is_some() {
        let test = reader.take(&ends, guard)?;
        let Op::FlagTest(_, condition, kind) = body[test].op else {
            return Err("a loop's test is missing");
        };
        if kind == FlagTest::Gate {
            guard = Some(Guard::Pass(condition));
            ends = reader.section(section, passes.start, smallvec![test], guard)?;
        }
    }
    ensure(reader.peek().is_none(), "a node stands for no step")
}

/// Goes through the nodes of a body that stand for something in the plan.
struct Reader<'a> {
    ir: &'a Ir,
    body: &'a Body,
    next: usize,
}

impl Reader<'_> {
    /// What the next node stands for.
    fn peek(&mut self) -> Option<PackNode> {
        while self.body.nodes.get(self.next)?.op.source().is_none() {
            self.next += 1;
        }
        self.body.nodes[self.next].op.source()
    }

    /// Takes the node that was peeked at, which must have these dependencies and this guard.
    fn take(&mut self, after: &[NodeId], guard: Option<Guard>) -> Verdict<NodeId> {
        let id = NodeId(self.next);
        self.next += 1;
        let unmatched = self.strip_dependencies(id, after);
        ensure(unmatched == Some(&[]), "an edge differs from the plan")?;
        ensure(self.body[id].guard == guard, "a guard is wrong")?;
        Ok(id)
    }

    /// The rest of `expected`, if that begins with what node `id` follows. This looks through the
    /// nodes that stand for nothing in the plan.
    fn strip_dependencies<'e>(&self, id: NodeId, expected: &'e [NodeId]) -> Option<&'e [NodeId]> {
        let strip = |rest: &'e [NodeId], &earlier: &NodeId| match self.body[earlier].op.source() {
            Some(_) => rest.strip_prefix(&[earlier]),
            None => self.strip_dependencies(earlier, rest),
        };
        self.body[id].after.iter().try_fold(expected, strip)
    }

    /// Takes a section's nodes, and returns the last ones.
    fn section(
        &mut self,
        section: &Section,
        pass: usize,
        start: NodeIds,
        guard: Option<Guard>,
    ) -> Verdict<NodeIds> {
        let mut ends = Vec::with_capacity(section.steps.len());
        for step in &section.steps {
            ends.push(self.step(step, pass, nodes_before(step, &start, &ends), guard)?);
        }
        Ok(last_nodes(section, start, &ends))
    }

    fn step(
        &mut self,
        step: &Step,
        pass: usize,
        mut after: NodeIds,
        guard: Option<Guard>,
    ) -> Verdict<NodeIds> {
        let node = step.node;
        let at = PackNode { pass, node };
        let is_steady = guard.is_none() && self.ir.steady_flags.binary_search(&at).is_ok();
        ensure(is_steady || self.peek() == Some(at), "a step is missing")?;
        let mut arms = step.arms.iter();
        let mut gate = None;
        while self.peek() == Some(at) {
            let id = self.take(&after, guard)?;
            after = smallvec![id];
            match &self.body[id].op {
                Op::FlagTest(_, condition, FlagTest::Gate) => gate = Some(*condition),
                Op::Conditional(.., bodies) => {
                    for (body, arm) in bodies.iter().zip(&mut arms) {
                        verify_order(self.ir, &self.ir.bodies[body.0], arm, pass..pass + 1)?;
                    }
                }
                _ => {}
            }
        }
        for (index, arm) in arms.enumerate() {
            ensure(is_steady || gate.is_some(), "an arm is missing")?;
            after = self.section(arm, pass, after, Some(Guard::of_arm(at, gate, index)))?;
        }
        Ok(after)
    }
}
