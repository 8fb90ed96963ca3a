//! The driver's task for each node of the IR, the same for adding it and for patching it.

use super::prefetch::Prefetches;
use crate::context::Gpu;
use crate::driver::{Condition, Task};
use crate::error::Result;
use crate::executor::callbacks::CallbackQueue;
use crate::executor::pack::Pack;
use crate::executor::tasks::{builtin_task, timestamp_task, with_task, with_transfer};
use crate::kernel::builtin::Builtin;
use crate::lower::{ConditionId, FlagTest, Guard, Node, Op};
use crate::memory::Buffer;
use crate::plan::{Kind, MAX_CASES, PackNode, Work};
use crate::ptx::{Control, Errand, GuardWord};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Has room for the arguments of the largest flag test, so that a patch allocates nothing.
type TestArguments = SmallVec<[u64; 256]>;

/// What the nodes of one instance refer to, besides the pack and its library calls.
pub(super) struct NodeResources {
    pub gpu: &'static Gpu,
    pub callbacks: BTreeMap<PackNode, Arc<CallbackQueue>>,
    pub conditions: Vec<Option<Condition>>,
    /// For each condition, a word that counts its loop's passes and one that its gate writes.
    pub condition_words: Buffer<u64>,
    /// By [`Node::index`], and empty unless the candidate prefetches.
    pub prefetches: Vec<Prefetches>,
    /// A word for each node, in which it notes the time. The first survey allocates it.
    pub start_times: Option<Buffer<u64>>,
    pub is_surveying: bool,
    /// Present if some stream has a priority. Every kernel then needs one, and this is the device's.
    pub default_priority: Option<i32>,
}

impl NodeResources {
    fn counter(&self, condition: ConditionId) -> u64 {
        self.condition_words[2 * condition.0..].region().address
    }

    fn gate_word(&self, condition: ConditionId) -> u64 {
        self.counter(condition) + 8
    }

    fn guard_word(&self, guard: Guard, pack: &Pack<'_>) -> GuardWord {
        let flag = |of: PackNode| pack.plans()[of.pass].accesses_of(of.node)[0].address;
        let (address, low, high) = match guard {
            Guard::Flag { of, is_else: false } => (flag(of), 1, u32::MAX),
            Guard::Flag { of, is_else: true } => (flag(of), 0, 0),
            Guard::Arm(gate, arm) => (self.gate_word(gate), arm as u32, arm as u32),
            Guard::Pass(gate) => (self.gate_word(gate), 1, 1),
        };
        GuardWord { address, low, high }
    }

    /// Calls `apply` with the task of a node that is not a conditional.
    #[inline]
    pub fn with_task<R>(
        &self,
        node: &Node,
        pack: &Pack<'_>,
        apply: impl FnOnce(&Task<'_>) -> Result<R>,
    ) -> Result<R> {
        let control = node.is_variant.then(|| {
            // A flag test runs whatever its guard says, and takes that as arguments.
            let guard = node.guard.filter(|_| matches!(node.op, Op::Work(_)));
            let guard = guard.map(|guard| Errand::Guard(self.guard_word(guard, pack)));
            let times = self.start_times.as_ref().filter(|_| self.is_surveying);
            let survey = times.map(|times| times[node.index..].region().address);
            Control {
                trigger: node.trigger,
                errand: guard.or(survey.map(Errand::NoteTime)),
                prefetches: self.prefetches.get(node.index).cloned().unwrap_or_default(),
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
            Op::Spacer => return apply(&builtin_task(self.gpu, Builtin::Nothing, &[], control)?),
            Op::FlagTest(at, condition, test) => {
                let (kernel, arguments) = self.flag_test(pack, at, condition, test, node.guard);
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
        guard: Option<Guard>,
    ) -> (Builtin, TestArguments) {
        let plan = &pack.plans()[at.pass];
        let mut arguments = TestArguments::from_slice(&[plan.accesses_of(at.node)[0].address]);
        arguments.extend(guard.map_or([0; 2], |it| self.guard_word(it, pack).words()));
        arguments.extend(match test {
            FlagTest::Gate => [self.gate_word(condition), 0],
            _ => [0, self.conditions[condition.0].unwrap_or(0)],
        });
        match plan.work(at.node) {
            Work::While(it) => {
                let is_capped = plan.kind(at.node) == Kind::While { capped: true };
                let counter = self.counter(condition) * u64::from(is_capped);
                arguments.extend([counter, (test == FlagTest::Enter).into(), it.max_passes]);
                (Builtin::Repeat, arguments)
            }
            Work::Select(it, cases) => {
                let only = match test {
                    FlagTest::IsArm(arm) => arm as u64,
                    _ => u64::MAX,
                };
                arguments.extend([only, it.is_signed]);
                let len = arguments.len() + 3 * MAX_CASES;
                arguments.extend_from_slice(cases);
                arguments.resize(len, 0);
                (Builtin::Select, arguments)
            }
            _ => unreachable!("only a conditional has a flag test"),
        }
    }
}
