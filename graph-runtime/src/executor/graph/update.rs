//! Bringing an instance up to date with a pack and a strategy, and what the tuner asks of it.

use super::captures::Calls;
use super::instance::{Instance, Setting, reads_early_what_is_written};
use super::prefetch::{Prefetches, prefetches};
use crate::executor::changes::Changes;
use crate::executor::pack::Pack;
use crate::lower::{self, MAX_TRANSFER_BYTES, Node, Strategy, choose_triggers};
use crate::plan::{Kind, PackNode};

/// Why an executable cannot be patched for a pack.
pub(in crate::executor) struct Refusal {
    pub reason: String,
    /// The node whose patch the driver refused.
    node: Option<PackNode>,
    /// The nodes that were to be patched for their control, though their words had not changed.
    stale: Vec<PackNode>,
}

impl Refusal {
    #[cold]
    pub fn new(reason: String) -> Self {
        Self {
            reason,
            node: None,
            stale: Vec::new(),
        }
    }

    /// The nodes that may now hold either their old or their new parameters. A node that the driver
    /// refused has its old ones, unless it is a library call, which can be several.
    pub fn unknown(&self, pack: &Pack<'_>, changes: &Changes) -> Vec<PackNode> {
        let unchanged = self
            .node
            .filter(|&at| !matches!(pack.kind(at), Kind::Library { .. }));
        let touched = self.stale.iter().chain(&changes.nodes).copied();
        touched.filter(|&at| Some(at) != unchanged).collect()
    }
}

fn prefetches_of(node: &Node, pack: &Pack<'_>) -> Prefetches {
    match node.op.source() {
        Some(at) if node.is_variant && node.starts_early && !node.is_transfer => {
            prefetches(pack.plans()[at.pass].accesses_of(at.node))
        }
        _ => Prefetches::default(),
    }
}

impl Instance {
    /// Gives the changed nodes their new parameters and all nodes the setting, and returns how many
    /// it patched.
    #[inline]
    pub fn update(
        &mut self,
        pack: &Pack<'_>,
        calls: &Calls,
        changes: &Changes,
        setting: Setting,
    ) -> Result<usize, Refusal> {
        let changed = &changes.nodes;
        let loads_changed = self
            .check_assumptions(pack, changes)
            .map_err(Refusal::new)?;
        self.deferred.clear();
        let mut all = Vec::new();
        if loads_changed || setting != self.setting {
            self.apply(setting, pack, &mut all);
        }
        // A length can change with no parameter, and a prefetch must stay inside its buffer.
        for (node, fetched) in (self.ir.bodies[0].nodes.iter()).zip(&mut self.resources.prefetches)
        {
            let wanted = prefetches_of(node, pack);
            if wanted != *fetched {
                *fetched = wanted;
                all.extend(node.op.source());
            }
        }
        for at in all
            .iter()
            .chain(changed.iter().filter(|_| changes.exceed_scalars))
        {
            let placed = &mut self.placed[at.pass * self.plan_len + at.node];
            placed.iter_mut().for_each(|it| it.kept.forget());
        }
        if !all.is_empty() {
            all.extend(changed);
            all.sort_unstable();
            all.dedup();
        }
        let stale = if all.is_empty() { changed } else { &all };
        for &at in stale {
            let is_kernel = matches!(pack.kind(at), Kind::Kernel(_));
            // The driver cannot refuse new arguments alone, so a refusal still submits nothing.
            if is_kernel && self.resized.binary_search(&at).is_err() && self.defer(at) {
                continue;
            }
            self.patch(pack, calls, at).map_err(|error| Refusal {
                reason: format!("the driver refused a patch of {}: {error}", pack.label(at)),
                node: Some(at),
                stale: all.clone(),
            })?;
        }
        Ok(stale.len())
    }

    /// Checks what the passes took for granted, and says whether a node's load has changed.
    #[inline]
    fn check_assumptions(&mut self, pack: &Pack<'_>, changes: &Changes) -> Result<bool, String> {
        let is_broken = |at: &&PackNode| reads_early_what_is_written(pack, **at);
        if let Some(&at) = self.early_readers.iter().find(is_broken) {
            return Err(format!(
                "the launch now writes what {} reads early",
                pack.label(at)
            ));
        }
        let mut loads_changed = false;
        self.resized.clear();
        if !changes.exceed_scalars {
            return Ok(false);
        }
        for &at in &changes.nodes {
            for placed in &self.placed[at.pass * self.plan_len + at.node] {
                let node = &mut self.ir.bodies[placed.body.0][placed.id];
                if node.load.is_current(&pack.plans()[at.pass], at.node) {
                    continue;
                }
                let bytes = || lower::transfer_bytes(&pack.plans()[at.pass], at.node);
                if node.is_transfer && bytes().is_none_or(|bytes| bytes > MAX_TRANSFER_BYTES) {
                    let what = bytes().map_or("flat", |_| "small");
                    return Err(format!("{} is no longer {what}", pack.label(at)));
                }
                let old = node.load.header;
                loads_changed |= lower::update_load(node, pack.plans(), pack.kernels, &self.target);
                if node.load.header != old {
                    self.resized.push(at);
                }
            }
        }
        Ok(loads_changed)
    }

    /// Chooses the triggers anew, and adds the nodes that must be patched for it to `stale`.
    #[cold]
    fn apply(&mut self, setting: Setting, pack: &Pack<'_>, stale: &mut Vec<PackNode>) {
        let old = std::mem::replace(&mut self.setting, setting);
        if setting.survey.is_some() {
            lower::begin_survey(&mut self.ir.bodies[0]);
        }
        for body in &mut self.ir.bodies {
            let triggers = choose_triggers(body, pack.plans(), setting.strategy);
            for (node, trigger) in body.nodes.iter_mut().zip(triggers) {
                if node.trigger != trigger || (node.is_variant && old.survey != setting.survey) {
                    stale.extend(node.op.source());
                }
                node.trigger = trigger;
            }
        }
        let nodes = &self.ir.bodies[0].nodes;
        let fetched = &mut self.resources.prefetches;
        if setting.strategy == Strategy::Prefetch {
            fetched.resize(nodes.len(), Prefetches::default());
        } else {
            let was_fetching = nodes
                .iter()
                .zip(fetched.drain(..))
                .filter(|(_, it)| *it != Prefetches::default());
            stale.extend(was_fetching.filter_map(|(node, _)| node.op.source()));
        }
        self.resources.survey = setting.survey;
    }

    /// For tests: lets every candidate treat the kernels as if a survey had found them short.
    pub fn take_kernels_as_short(&mut self) {
        let times = vec![1; self.nodes()];
        lower::begin_survey(&mut self.ir.bodies[0]);
        lower::note_start_times(&mut self.ir.bodies[0], &times);
    }

    pub fn nodes(&self) -> usize {
        self.ir.bodies[0].nodes.len()
    }

    /// With conditionals, a launch's time depends on its data more than on any strategy.
    pub fn is_tunable(&self) -> bool {
        self.ir.conditions == 0
            && (self.is_plain() || self.ir.bodies[0].nodes.iter().any(|node| node.starts_early))
    }

    /// Takes the times that a survey noted, and returns the strategies that differ for this graph.
    pub fn candidates(&mut self, times: &[u64], pack: &Pack<'_>) -> Vec<Strategy> {
        let graph = &mut self.ir.bodies[0];
        lower::note_start_times(graph, times);
        let fetches =
            (graph.nodes.iter()).any(|node| prefetches_of(node, pack) != Prefetches::default());
        let mut seen = Vec::new();
        let is_new = |&strategy: &Strategy| {
            let special = [
                strategy == Strategy::PlainEdges,
                strategy == Strategy::Prefetch && fetches,
            ];
            let way = (special, choose_triggers(graph, pack.plans(), strategy));
            let is_new = !seen.contains(&way);
            seen.push(way);
            is_new
        };
        Strategy::ALL.into_iter().filter(is_new).collect()
    }
}
