//! Putting several passes of a short loop into the body of its while node.
//!
//! Going round a while node takes as long as several small kernels do. So a short body holds more
//! than one pass, with a gate before each further one: a kernel that makes the loop's test and
//! leaves the answer in the guard of that pass's kernels.
//!
//! This reads the grids. A patch may enlarge them, which makes skipping slower but not wrong.

use super::Input;
use super::ir::{Body, FlagTest, Ir, Node, NodeId, Op};
use crate::plan::Edges;

/// The most kernels and gates that follow the first pass. Skipping this many costs about as much as
/// going round once, so only a loop that ends after one pass is the slower for it.
const MAX_SKIPPED: usize = 6;

pub(super) fn unroll(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        let (Some((at, condition)), [pass @ .., repeat]) = (body.as_loop(), &body.nodes[..]) else {
            continue;
        };
        if pass.is_empty() || !pass.iter().all(|node| is_quick_to_skip(node, input)) {
            continue;
        }
        let mut unrolled = Body {
            nodes: pass.to_vec(),
        };
        let mut ends = repeat.after.clone();
        for _ in 0..MAX_SKIPPED / (pass.len() + 1) {
            let gate = unrolled.push(Op::FlagTest(at, condition, FlagTest::Gate), ends);
            let copy_of = |id: &NodeId| NodeId(gate.0 + 1 + id.0);
            for node in pass {
                let after = node.after.iter().map(copy_of);
                let copy = unrolled.push(
                    node.op.clone(),
                    after.chain(node.after.is_empty().then_some(gate)),
                );
                (unrolled[copy].guard, unrolled[copy].is_variant) = (Some(condition), true);
            }
            ends = repeat.after.iter().map(copy_of).collect();
        }
        unrolled.push(repeat.op.clone(), ends);
        *body = unrolled;
    }
}

/// Only variants have a guard, and every block of a large grid would have to start to read it.
fn is_quick_to_skip(node: &Node, input: &Input<'_>) -> bool {
    let Op::Work(at) = node.op else {
        return false;
    };
    let multiprocessors = u64::from(input.target.multiprocessors);
    let capacity = multiprocessors * u64::from(input.target.threads_per_multiprocessor);
    let geometry = (input.plans[at.pass].kernel_header(at.node)).map(|header| header.geometry());
    matches!(input.edges(at), Edges::Variant | Edges::VariantReadingEarly)
        && geometry
            .is_some_and(|it| it.blocks() <= 4 * multiprocessors && it.threads() <= capacity / 2)
}
