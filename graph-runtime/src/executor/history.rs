//! What a graph remembers of its builds and patches.

use super::At;
use crate::Stats;
use crate::inspect::Statement;
use crate::plan::{Kind, Plan, Shape};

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
    let same = |&node: &usize| {
        old.nodes.get(node) == Some(&plan.shape.nodes[node])
            && old.dependencies_of(node) == plan.shape.dependencies_of(node)
    };
    let Some(node) = (0..plan.len()).find(|node| !same(node)) else {
        return format!(
            "a new shape: it ends sooner, after {}",
            plan.label(plan.len() - 1)
        );
    };
    let change = match (old.nodes.get(node), plan.shape.nodes[node]) {
        (Some(old), new) if std::ptr::eq(old.site, new.site) => match (old.kind, new.kind) {
            (old, new) if old == new => "has other dependencies",
            (_, Kind::Join) => "became empty",
            (Kind::Join, _) => "is no longer empty",
            _ => "changed its kind or launch attributes",
        },
        _ => "is new in this place",
    };
    format!("a new shape: {} {change}", plan.label(node))
}
