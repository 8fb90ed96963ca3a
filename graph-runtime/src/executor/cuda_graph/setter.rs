//! The kernels that read a flag and set the condition of a conditional node.

use super::lower::Test;
use crate::driver::{Condition, Task};
use crate::error::Result;
use crate::executor::tasks::builtin_task;
use crate::gpu::Gpu;
use crate::kernel::builtin::{Builtin, MAX_CASES};
use crate::plan::{Kind, Plan};

pub(super) struct Setter {
    pub test: Test,
    pub handle: Condition,
    /// The address of a word for counting a capped loop's passes.
    pub counter: u64,
}

impl Setter {
    /// Calls `apply` with the kernel's task, given the conditional's node in a plan.
    pub fn with_task<R>(
        &self,
        gpu: &'static Gpu,
        plan: &Plan,
        node: usize,
        apply: impl FnOnce(&Task<'_>) -> Result<R>,
    ) -> Result<R> {
        let words = plan.words_of(node);
        match self.test {
            Test::Repeat { first } => {
                let counter = if plan.kind(node) == (Kind::While { capped: true }) {
                    self.counter
                } else {
                    0
                };
                let arguments = [words[0], self.handle, counter, first.into(), words[1]];
                apply(&builtin_task(gpu, Builtin::Repeat, &arguments)?)
            }
            Test::Select { only } => {
                let mut arguments = [0; 4 + 3 * MAX_CASES];
                arguments[..3].copy_from_slice(&[
                    words[0],
                    self.handle,
                    only.map_or(u64::MAX, |arm| arm as u64),
                ]);
                arguments[3..][..words.len() - 1].copy_from_slice(&words[1..]);
                apply(&builtin_task(gpu, Builtin::Select, &arguments)?)
            }
        }
    }
}
