//! The kernels that read a flag and set a condition or a guard.

use super::lower::Test;
use crate::driver::{Condition, Task};
use crate::error::Result;
use crate::executor::tasks::{Overlap, builtin_task};
use crate::gpu::Gpu;
use crate::kernel::builtin::{Builtin, MAX_CASES};
use crate::plan::{Kind, Plan};

pub(super) struct Setter {
    pub test: Test,
    pub handle: Condition,
    pub words: LoopWords,
    pub overlap: Overlap,
}

/// The addresses of a loop's own memory.
#[derive(Clone, Copy)]
pub(super) struct LoopWords {
    /// Counts the passes, if they are capped.
    pub counter: u64,
    pub guard: u64,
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
        let counter = match plan.kind(node) {
            Kind::While { capped: true } => self.words.counter,
            _ => 0,
        };
        let launch =
            |kernel, arguments: &[u64]| apply(&builtin_task(gpu, kernel, arguments, self.overlap)?);
        match self.test {
            Test::Gate => launch(
                Builtin::Gate,
                &[words[0], self.words.guard, counter, words[1]],
            ),
            Test::Repeat { first } => {
                let arguments = [words[0], self.handle, counter, first.into(), words[1]];
                launch(Builtin::Repeat, &arguments)
            }
            Test::Select { only } => {
                let mut arguments = [0; 4 + 3 * MAX_CASES];
                arguments[..3].copy_from_slice(&[
                    words[0],
                    self.handle,
                    only.map_or(u64::MAX, |arm| arm as u64),
                ]);
                arguments[3..][..words.len() - 1].copy_from_slice(&words[1..]);
                launch(Builtin::Select, &arguments)
            }
        }
    }
}
