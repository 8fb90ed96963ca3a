//! What a graph remembers of its builds, patches and tuning.

use crate::plan::{Difference, Kind, PackNode, Plan, Shape, Statement};
use std::fmt;
use std::time::Duration;

/// What a [`Graph`](crate::Graph) has done, as if each shape had one executable. The host and
/// streams executors count what a CUDA graph would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Executables built and instantiated.
    pub builds: u64,
    /// Nodes given new parameters in an existing executable.
    pub patches: u64,
    /// Launches of an executable. A `#[relaunch]` loop makes one for each pack of passes.
    pub launches: u64,
    /// Passes of outermost `#[relaunch]` loops that were submitted.
    pub passes: u64,
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "builds: {}, patches: {}, launches: {}",
            self.builds, self.patches, self.launches
        )
    }
}

/// How a graph's kernels overlap, from [`Graph::tuning`](crate::Graph::tuning). It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// The name of the candidate that launches run with. Names may change between releases.
    pub chosen: &'static str,
    /// Whether the trials are over, or the launches too short to have any.
    pub is_settled: bool,
    /// What the latest trials measured.
    pub candidates: Vec<Candidate>,
    /// Executables built for trials, which [`Stats`] does not count.
    pub builds: u64,
    /// Nodes patched for trials, which [`Stats`] does not count.
    pub patches: u64,
}

/// One way to overlap a graph's kernels; see [`Tuning`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// As [`Tuning::chosen`].
    pub name: &'static str,
    /// The GPU's time for one launch, or for one pack of `#[relaunch]` passes.
    pub time: Duration,
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_settled { "settled" } else { "so far" };
        write!(f, "{}, {state}", self.chosen)?;
        (self.candidates.iter())
            .try_for_each(|it| write!(f, "\n{:10.1} us  {}", it.time.as_secs_f64() * 1e6, it.name))
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub stats: Stats,
    pub patched: Vec<Statement>,
    pub build_reason: Option<String>,
}

impl History {
    pub(super) fn note_patches(&mut self, plans: &[Plan], changed: &[PackNode]) {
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
