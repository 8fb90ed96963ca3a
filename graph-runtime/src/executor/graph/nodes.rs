//! The driver's task for each node of the IR, the same for adding it and for patching it.

use super::prefetch::Prefetches;
use crate::context::Gpu;
use crate::driver::{Condition, Task};
use crate::error::Result;
use crate::executor::callbacks::CallbackQueue;
use crate::executor::pack::Pack;
use crate::executor::tasks::{builtin_task, timestamp_task, with_task, with_transfer};
use crate::kernel::builtin::Builtin;
use crate::lower::{ConditionId, FlagTest, Node, NodeId, Op};
use crate::memory::Buffer;
use crate::plan::{Kind, MAX_CASES, PackNode, Work};
use crate::ptx::{Control, Errand};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What the nodes of one instance refer to, besides the pack and its library calls.
pub(super) struct NodeResources {
    pub gpu: &'static Gpu,
    pub callbacks: BTreeMap<PackNode, Arc<CallbackQueue>>,
    pub conditions: Vec<Option<Condition>>,
    /// For each condition, a word that counts its loop's passes and one that guards a pass.
    pub loop_words: Buffer<u64>,
    /// By node, and empty unless the strategy prefetches. A graph with conditionals never does.
    pub prefetches: Vec<Prefetches>,
    /// During a survey, the address of a word for each node, in which it notes the time.
    pub survey: Option<u64>,
    /// Present if some stream has a priority. Every kernel then needs one, and this is the device's.
    pub default_priority: Option<i32>,
}

impl NodeResources {
    /// The addresses of a loop's counter and guard.
    fn loop_words(&self, condition: ConditionId) -> [u64; 2] {
        [0, 1].map(|word| self.loop_words[2 * condition.0 + word..].region().address)
    }

    /// Calls `apply` with the task of a node that is not a conditional.
    #[inline]
    pub fn with_task<R>(
        &self,
        (id, node): (NodeId, &Node),
        pack: &Pack<'_>,
        apply: impl FnOnce(&Task<'_>) -> Result<R>,
    ) -> Result<R> {
        let control = node.is_variant.then(|| {
            let guard = node.guard.map(|it| Errand::Guard(self.loop_words(it)[1]));
            Control {
                trigger: node.trigger,
                errand: guard.or(self.survey.map(|it| Errand::NoteTime(it + 8 * id.0 as u64))),
                prefetches: self.prefetches.get(id.0).cloned().unwrap_or_default(),
            }
        });
        let control = control.as_ref();
        let priority = self.default_priority.map(|default| {
            let own = |at: PackNode| pack.plans()[at.pass].priority_of(at.node);
            node.op.source().and_then(own).unwrap_or(default)
        });
        let apply = |task: &Task<'_>| match priority {
            Some(_) => apply(&task.with_priority(priority)),
            None => apply(task),
        };
        let at = match node.op {
            Op::Work(at) => at,
            Op::Empty | Op::Conditional(..) => return apply(&Task::Empty),
            Op::Spacer => return apply(&builtin_task(self.gpu, Builtin::Nothing, &[], None)?),
            Op::FlagTest(at, condition, test) => {
                let (kernel, arguments) = self.flag_test(pack, at, condition, test);
                return apply(&builtin_task(self.gpu, kernel, &arguments, control)?);
            }
        };
        let plan = &pack.plans()[at.pass];
        match plan.work(at.node) {
            // Only a `match` with no arms and a library call with no nodes get here.
            Work::Join | Work::Library(_) | Work::While(_) | Work::Select(..) => {
                apply(&Task::Empty)
            }
            Work::Task(work) if node.is_transfer => {
                with_transfer(self.gpu, pack.kernels, work, control, apply)
            }
            Work::Task(work) => with_task(self.gpu, pack.kernels, work, control, apply),
            Work::Timestamp(it) => apply(&timestamp_task(
                &pack.resources()[at.pass].timestamps[it.timestamp],
            )),
            Work::Callback(_) => apply(&self.callbacks[&at].task()),
        }
    }

    /// The kernel of `conditions.ptx` that makes a test, and its arguments.
    fn flag_test(
        &self,
        pack: &Pack<'_>,
        at: PackNode,
        condition: ConditionId,
        test: FlagTest,
    ) -> (Builtin, [u64; 4 + 3 * MAX_CASES]) {
        let (plan, handle) = (
            &pack.plans()[at.pass],
            self.conditions[condition.0].unwrap_or(0),
        );
        let mut arguments = [0; 4 + 3 * MAX_CASES];
        let mut pass = |kernel, head: &[u64], rest: &[u64]| {
            (arguments.iter_mut().zip(head.iter().chain(rest))).for_each(|(to, word)| *to = *word);
            kernel
        };
        let [counter, guard] = self.loop_words(condition);
        let counter = counter * u64::from(plan.kind(at.node) == Kind::While { capped: true });
        let kernel = match (plan.work(at.node), test) {
            (Work::While(it), FlagTest::Gate) => {
                pass(Builtin::Gate, &[it.flag, guard, counter], &[it.max_passes])
            }
            (Work::While(it), _) => {
                let rest = [u64::from(test == FlagTest::Enter), it.max_passes];
                pass(Builtin::Repeat, &[it.flag, handle, counter], &rest)
            }
            (Work::Select(it, cases), FlagTest::IsArm(arm)) => pass(
                Builtin::Select,
                &[it.flag, handle, arm as u64, it.is_signed],
                cases,
            ),
            (Work::Select(it, cases), _) => pass(
                Builtin::Select,
                &[it.flag, handle, u64::MAX, it.is_signed],
                cases,
            ),
            (
                Work::Join
                | Work::Task(_)
                | Work::Callback(_)
                | Work::Library(_)
                | Work::Timestamp(_),
                _,
            ) => Builtin::Nothing,
        };
        (kernel, arguments)
    }
}
