//! How far a launch has come, so that its error can say exactly what was submitted.

use crate::error::Error;
use crate::plan::{Kind, Plan, Statement};

#[derive(Default)]
pub(super) struct Progress {
    /// How many plans have been submitted, or prepared.
    pub plans: u64,
    /// The whole passes of outermost `#[relaunch]` loops.
    passes: u64,
    /// What was submitted after those passes: each statement, with its number of nodes.
    statements: Vec<(Statement, u64)>,
}

impl Progress {
    pub fn clear(&mut self) {
        self.plans = 0;
        self.passes = 0;
        self.statements.clear();
    }

    pub fn note_passes(&mut self, passes: u64) {
        if passes > 0 {
            self.passes += passes;
            self.statements.clear();
        }
    }

    /// Takes whole plans, each with the number of passes that end in it.
    pub fn note_plans<'a>(&mut self, plans: impl Iterator<Item = (&'a Plan, u64)> + Clone) {
        let mut after_passes = 0;
        for (index, (_, passes)) in plans.clone().enumerate().filter(|(_, it)| it.1 > 0) {
            self.note_passes(passes);
            after_passes = index + 1;
        }
        for (plan, _) in plans.skip(after_passes) {
            self.note_nodes(plan, std::iter::repeat_n(1, plan.len()));
        }
    }

    /// Takes how often each of the plan's first nodes was submitted.
    pub fn note_nodes(&mut self, plan: &Plan, counts: impl Iterator<Item = u64>) {
        for (node, count) in counts.enumerate() {
            let only_orders = matches!(plan.kind(node), Kind::Join | Kind::Arm | Kind::End);
            if count == 0 || only_orders {
                continue;
            }
            let statement = Statement::of(plan, node);
            match self.statements.iter_mut().rfind(|it| it.0 == statement) {
                Some((_, total)) => *total += count,
                None => self.statements.push((statement, count)),
            }
        }
    }

    pub fn add_to(&self, error: Error) -> Error {
        error.after_submitting(self.passes, self.statements.clone())
    }
}
