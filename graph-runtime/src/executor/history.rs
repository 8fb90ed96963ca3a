//! What a graph remembers of its builds, patches and tuning.

use crate::plan::{PackNode, Plan, Shape, Statement};
use std::fmt;
use std::time::Duration;

/// What a [`Graph`](crate::Graph) has done. A host device counts what a GPU would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Executables built and instantiated, apart from those for trials.
    pub builds: u64,
    /// Nodes given new parameters in an existing executable, apart from those for trials.
    pub patches: u64,
    /// Launches of an executable. A `#[relaunch]` loop makes one for each pack of passes.
    pub launches: u64,
    /// Launches, or packs of passes, that went on plain streams instead.
    pub stream_launches: u64,
    /// Passes of outermost `#[relaunch]` loops that were submitted.
    pub passes: u64,
    /// How many of the `launches` were trials of the tuner.
    pub trials: u64,
    /// Executables built for trials.
    pub trial_builds: u64,
    /// Nodes patched for trials.
    pub trial_patches: u64,
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "builds: {}, patches: {}, launches: {}",
            self.builds, self.patches, self.launches
        )?;
        let rare = [
            ("on streams", self.stream_launches),
            ("trials", self.trials),
        ];
        let mut counted = rare.into_iter().filter(|(_, count)| *count > 0);
        counted.try_for_each(|(name, count)| write!(f, ", {name}: {count}"))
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
        for Candidate { name, time } in &self.candidates {
            write!(f, "\n{:10.1} us  {name}", time.as_secs_f64() * 1e6)?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub stats: Stats,
    pub patched: Vec<Statement>,
    pub build_reason: Option<String>,
}

impl History {
    #[inline]
    pub(super) fn note_patched(&mut self, plans: &[Plan], changed: &[PackNode]) {
        let statement = |at: &PackNode| Statement::of(&plans[at.pass], at.node);
        self.patched.extend(changed.iter().map(statement));
    }

    pub(super) fn note_build(&mut self, plans: &[Plan], reason: String) {
        self.stats.builds += 1;
        let nodes = plans.len() * plans[0].len();
        log::debug!("built an executable of {nodes} nodes: {reason}");
        self.build_reason = Some(reason);
    }
}

/// Why `plan` found no executable. `latest` is the latest other shape that has one.
pub(super) fn reason_for_new_shape(plan: &Plan, latest: Option<&Shape>) -> String {
    let Some(old) = latest else {
        return "the cache was empty".to_owned();
    };
    let differs = |node| Some((node, plan.shape.difference_from(old, node)?));
    let Some((node, change)) = (0..plan.len()).find_map(differs) else {
        let last = plan.label(plan.len() - 1);
        return format!("a new shape: it ends sooner, after {last}");
    };
    format!("a new shape: {} {change}", plan.label(node))
}
