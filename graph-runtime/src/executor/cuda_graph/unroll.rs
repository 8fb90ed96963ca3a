//! Choosing how many passes of a loop go into the body of its while node.
//!
//! Going round a while node takes as long as several small kernels do. So a short body holds more
//! than one pass, with a gate before each further one: a kernel that makes the loop's test and
//! leaves the answer in the guard of that pass's kernels.

use crate::executor::tasks::triggers_early;
use crate::gpu::Gpu;
use crate::kernel::KernelNode;
use crate::kernel::builtin::Builtin;
use crate::plan::{Kind, Plan, Section, Step};

/// The most kernels and gates that follow the first pass. Skipping this many costs about as much as
/// going round once, so only a loop that ends after one pass is the slower for it.
const MAX_SKIPPED: usize = 6;

pub(super) fn passes_in_body(gpu: &'static Gpu, plan: &Plan, body: &Section) -> usize {
    // Only variants have a guard, and every block of a large grid would have to start to read it.
    let is_quick_to_skip = |step: &Step| match plan.kind(step.node) {
        Kind::Kernel(kind) if kind.is_programmatic() => {
            let kernel = KernelNode::decode(plan.words_of(step.node));
            triggers_early(gpu, &kernel.geometry, 0)
        }
        _ => false,
    };
    let can_gate = || (Builtin::Gate.on(gpu)).is_ok_and(|gate| gate.variants.is_some());
    match !body.steps.is_empty() && body.steps.iter().all(is_quick_to_skip) && can_gate() {
        true => 1 + MAX_SKIPPED / (body.steps.len() + 1),
        false => 1,
    }
}
