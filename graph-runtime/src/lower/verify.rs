//! The last pass: the IR orders exactly what the plans order, and has no pattern that faults.

use super::Input;
use super::direct::is_direct;
use super::ir::{Body, FlagTest, Ir, NodeId, NodeIds, Op};
use super::overlap::{is_held_back, may_overlap};
use super::workarounds::{is_loop_of_one_kernel, needs_spacer};
use crate::check::Section;
use crate::plan::PackNode;

type Verdict = Result<(), &'static str>;

fn ensure(holds: bool, fault: &'static str) -> Verdict {
    holds.then_some(()).ok_or(fault)
}

pub(super) fn verify(ir: &Ir, input: &Input<'_>) -> Verdict {
    verify_order(ir, &ir.bodies[0], input.steps, 0..input.plans.len())?;
    let mut direct = ir.bodies[0]
        .iter()
        .filter(|it| is_direct(it.1, input))
        .peekable();
    let has_direct = direct.peek().is_some();
    let starts_part = |(id, _)| ir.part_starts.binary_search(&id).is_ok();
    ensure(direct.all(starts_part), "a graph holds a direct node")?;
    for &start in ir.part_starts[1..].iter().filter(|_| !has_direct) {
        let (before, after) = ir.bodies[0].nodes.split_at(start.0);
        let mut is_end = vec![true; start.0 - 1];
        let followed = before.iter().flat_map(|node| &node.after);
        followed.for_each(|id| is_end[id.0] = false);
        let follows = (after.iter()).all(|node| node.after.iter().any(|id| id.0 + 1 >= start.0));
        ensure(follows && !is_end.contains(&true), "a cut adds order")?;
        ensure(
            !matches!(after[0].op, Op::Spacer),
            "a cut precedes a spacer",
        )?;
    }
    (ir.bodies.iter()).try_for_each(|body| verify_patterns(body, input))
}

fn verify_patterns(body: &Body, input: &Input<'_>) -> Verdict {
    ensure(!is_loop_of_one_kernel(body, input), "a loop is one kernel")?;
    let has_conditional = body.has_conditional();
    for (id, node) in body.iter() {
        let mut earlier = node.after.iter().map(|&id| &body[id]);
        let is_spaced = (body.nodes.get(id.0 + 1))
            .is_some_and(|next| matches!(next.op, Op::Spacer) && next.after[..] == [id]);
        let skips_spacer =
            !matches!(node.op, Op::Spacer) && earlier.clone().any(|it| needs_spacer(it, input));
        ensure(
            !skips_spacer && (is_spaced || !needs_spacer(node, input)),
            "a spacer is missing",
        )?;
        if node.starts_early {
            let can = input.target.architecture >= 90 && !has_conditional;
            let may = may_overlap(node, input) && earlier.all(|it| may_overlap(it, input));
            ensure(
                can && may && !is_held_back(node, input),
                "an edge may not be programmatic",
            )?;
        }
    }
    Ok(())
}

/// The rest of `expected`, if that begins with what node `id` follows. This looks through the nodes
/// that stand for nothing in the plan.
fn skip_dependencies<'a>(body: &Body, id: NodeId, expected: &'a [NodeId]) -> Option<&'a [NodeId]> {
    (body[id].after.iter()).try_fold(expected, |rest, &earlier| match body[earlier].op.source() {
        Some(_) => rest.strip_prefix(&[earlier]),
        None => skip_dependencies(body, earlier, rest),
    })
}

/// Checks that `body` is `section` once for each of `passes`, and once more after each gate.
fn verify_order(
    ir: &Ir,
    body: &Body,
    section: &Section,
    passes: std::ops::Range<usize>,
) -> Verdict {
    let expect = |id: NodeId, after: &[NodeId]| {
        let rest = skip_dependencies(body, id, after);
        ensure(rest == Some(&[]), "an edge differs from the plan")
    };
    let mut nodes = body
        .iter()
        .filter(|(_, node)| node.op.source().is_some())
        .peekable();
    let (mut start, mut guard, mut pass) = (NodeIds::new(), None, passes.start);
    let mut ends = Vec::<NodeId>::with_capacity(section.steps.len());
    while pass < passes.end {
        for step in &section.steps {
            let at = Some(PackNode {
                pass,
                node: step.node,
            });
            let mut after = match step.after.is_empty() {
                true => NodeIds::from_slice(&start),
                false => step.after.iter().map(|&it| ends[it as usize]).collect(),
            };
            let (mut arms, mut last) = (step.arms.iter(), None);
            while let Some((id, node)) = nodes.next_if(|(_, node)| node.op.source() == at) {
                expect(id, &after)?;
                ensure(node.guard == guard, "a guard is wrong")?;
                if let Op::Conditional(.., bodies) = &node.op {
                    for (body, arm) in bodies.iter().zip(&mut arms) {
                        verify_order(ir, &ir.bodies[body.0], arm, pass..pass + 1)?;
                    }
                }
                (after, last) = (NodeIds::from_slice(&[id]), Some(id));
            }
            ends.push(
                last.filter(|_| arms.len() == 0)
                    .ok_or("a step or an arm is missing")?,
            );
        }
        let steps = section.steps.iter().zip(ends.drain(..));
        start = steps
            .filter_map(|(step, end)| step.is_last.then_some(end))
            .collect();
        pass += 1;
        if body.as_loop().is_some() {
            let (id, test) = nodes.next().ok_or("a loop's test is missing")?;
            expect(id, &start)?;
            if let Op::FlagTest(_, condition, FlagTest::Gate) = test.op {
                (start, guard, pass) = (NodeIds::from_slice(&[id]), Some(condition), passes.start);
            }
        }
    }
    ensure(nodes.next().is_none(), "a node stands for no step")
}
