//! What a graph remembers of its builds and patches.

use super::At;
use crate::Stats;
use crate::inspect::Statement;
use crate::plan::{Difference, Kind, Plan, Shape};

#[derive(Default)]
pub(crate) struct History {
    pub stats: Stats,
    pub patched: Vec<Statement>,
    pub build_reason: Option<String>,
}

impl History {
    pub(super) fn note_patches(&mut self, plans: &[Plan], changed: &[At]) {
        self.stats.patches += changed.len() as u64;
        self.patched.extend(
            changed
                .iter()
                .map(|at| Statement::of(&plans[at.pass], at.node)),
        );
    }

    pub(super) fn note_build(&mut self, plans: &[Plan], reason: String) {
        self.stats.builds += 1;
        log::debug!(
            "built an executable of {} nodes: {reason}",
            plans.len() * plans[0].len()
        );
        self.build_reason = Some(reason);
    }
}

/// Why `plans` found no executable. `nearest` is the latest other shape that has one.
pub(super) fn reason_for_miss(
    plans: &[Plan],
    shape_has_executables: bool,
    nearest: Option<&Shape>,
) -> String {
    let plan = &plans[0];
    let Some(old) = nearest.filter(|_| !shape_has_executables) else {
        return match shape_has_executables {
            true => format!(
                "the first pack of {} `#[relaunch]` passes of this shape",
                plans.len()
            ),
            false => "the cache was empty".to_owned(),
        };
    };
    let differs = |node| Some((node, plan.shape.difference_from(old, node)?));
    let Some((node, difference)) = (0..plan.len()).find_map(differs) else {
        return format!(
            "a new shape: it ends sooner, after {}",
            plan.label(plan.len() - 1)
        );
    };
    let change = match difference {
        Difference::Statement => "is new in this place",
        Difference::Dependencies => "has other dependencies",
        Difference::WasEmpty => "is no longer empty",
        Difference::Kind if plan.kind(node) == Kind::Join => "became empty",
        Difference::Kind => "changed its kind, launch attributes or library handle",
    };
    format!("a new shape: {} {change}", plan.label(node))
}
