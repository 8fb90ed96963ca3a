//! Bringing an instance up to date with a pack and a candidate, and what the tuner asks of it.

use super::captures::Calls;
use super::instance::{Instance, Setting, reads_early_what_is_written};
use super::prefetch::{Prefetches, prefetches};
use crate::context::Place;
use crate::error::{Error, Result};
use crate::executor::changes::Changes;
use crate::executor::pack::Pack;
use crate::lower::{Candidate, Hardware, Node, nodes_in_arms};
use crate::memory::Buffer;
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

    #[cold]
    pub fn of_timing(error: Error) -> Self {
        Self::new(format!("a timing failed: {error}"))
    }

    /// The nodes that may now hold either their old or their new parameters. A copy or a memset that
    /// the driver refused has not changed, and the driver might refuse its old parameters too. A
    /// refused kernel counts, because its kept patch has changed.
    pub fn unknown(&self, pack: &Pack<'_>, changes: &Changes) -> Vec<PackNode> {
        let is_transfer =
            |&at: &PackNode| matches!(pack.kind(at), Kind::Copy { .. } | Kind::Memset { .. });
        let unchanged = self.node.filter(is_transfer);
        let touched = self.stale.iter().chain(&changes.nodes).copied();
        touched.filter(|&at| Some(at) != unchanged).collect()
    }
}

fn prefetches_of(node: &Node, pack: &Pack<'_>) -> Prefetches {
    let waits = node.is_variant && node.starts_early;
    match node.op.source() {
        Some(at) if waits && !node.is_transfer && node.guard.is_none() => {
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
        let checked = self.check_assumptions(pack, changes);
        let occupancy_changed = checked.map_err(Refusal::new)?;
        if setting.is_survey && self.resources.start_times.is_none() {
            let times = Buffer::zeros(Place::Gpu(self.resources.gpu), self.ir.nodes().count());
            self.resources.start_times = Some(times.map_err(Refusal::of_timing)?);
        }
        self.deferred.clear();
        let mut all = Vec::new();
        if occupancy_changed || setting != self.setting {
            self.apply(setting, pack, &mut all);
        }
        // A length can change with no parameter, and a prefetch must stay inside its buffer.
        for (node, fetched) in self.ir.nodes().zip(&mut self.resources.prefetches) {
            let wanted = prefetches_of(node, pack);
            if wanted != *fetched {
                *fetched = wanted;
                all.extend(node.op.source());
            }
        }
        let rewritten = changed.iter().filter(|_| changes.exceed_scalars);
        for &at in all.iter().chain(rewritten) {
            self.forget_patches(at);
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
            let patched = self.patch(pack, calls, at);
            let patched = patched.and_then(|()| self.patch_guards(pack, calls, at));
            patched.map_err(|error| Refusal {
                reason: format!("the driver refused a patch of {}: {error}", pack.label(at)),
                node: Some(at),
                stale: all.clone(),
            })?;
        }
        Ok(stale.len())
    }

    #[inline]
    fn forget_patches(&mut self, at: PackNode) {
        let placed = &mut self.placed[at.pass * self.plan_len + at.node];
        placed.iter_mut().for_each(|it| it.kept.forget());
    }

    /// An `if` whose guards read its flag has no node of its own, and they hold the flag's address.
    #[inline]
    fn patch_guards(&mut self, pack: &Pack<'_>, calls: &Calls, at: PackNode) -> Result<()> {
        if self.ir.steady_flags.binary_search(&at).is_err() {
            return Ok(());
        }
        for node in nodes_in_arms(&pack.plans()[at.pass], at.node) {
            let guarded = PackNode { node, ..at };
            self.forget_patches(guarded);
            self.patch(pack, calls, guarded)?;
        }
        Ok(())
    }

    /// Checks what the passes took for granted, and says whether a node's occupancy has changed.
    #[inline]
    fn check_assumptions(&mut self, pack: &Pack<'_>, changes: &Changes) -> Result<bool, String> {
        let is_broken = |at: &&PackNode| reads_early_what_is_written(pack, **at);
        if let Some(&at) = self.early_readers.iter().find(is_broken) {
            let label = pack.label(at);
            return Err(format!("the launch now writes what {label} reads early"));
        }
        self.ir.check_flags(pack.plans())?;
        let mut occupancy_changed = false;
        self.resized.clear();
        if !changes.exceed_scalars {
            return Ok(false);
        }
        let hardware = Hardware {
            target: self.target,
            kernels: pack.kernels.facts(),
        };
        for &at in &changes.nodes {
            for placed in &self.placed[at.pass * self.plan_len + at.node] {
                let node = &mut self.ir.bodies[placed.body.0][placed.id];
                let old = node.occupancy.header;
                occupancy_changed |= node.follow_patch(pack.plans(), hardware)?;
                if node.occupancy.header != old {
                    self.resized.push(at);
                }
            }
        }
        Ok(occupancy_changed)
    }

    /// Chooses the triggers anew, and adds the nodes that must be patched for it to `stale`.
    #[cold]
    fn apply(&mut self, setting: Setting, pack: &Pack<'_>, stale: &mut Vec<PackNode>) {
        let old = std::mem::replace(&mut self.setting, setting);
        if setting.is_survey {
            self.ir.begin_survey();
        }
        let triggers = self.ir.triggers(pack.plans(), setting.candidate);
        for (node, trigger) in self.ir.nodes_mut().zip(triggers) {
            // Behind plain edges a kernel can be either its variant or the original.
            let is_variant = match node.occupancy.trial_group {
                _ if !setting.candidate.has_plain_edges() => node.is_variant,
                group => group.map(Candidate::VariantTrial) == Some(setting.candidate),
            };
            if node.trigger != trigger
                || node.is_variant != is_variant
                || is_variant && old.is_survey != setting.is_survey
            {
                stale.extend(node.op.source());
            }
            node.trigger = trigger;
            node.is_variant = is_variant;
        }
        let fetched = &mut self.resources.prefetches;
        if setting.candidate == Candidate::Prefetch {
            fetched.resize(self.ir.nodes().count(), Prefetches::default());
        } else {
            let nodes = self.ir.nodes().zip(fetched.drain(..));
            let was_fetching = nodes.filter(|(_, it)| *it != Prefetches::default());
            stale.extend(was_fetching.filter_map(|(node, _)| node.op.source()));
        }
        self.resources.is_surveying = setting.is_survey;
    }

    /// For tests: lets every candidate treat the kernels as if a survey had found them short.
    pub fn take_kernels_as_short(&mut self) {
        self.ir.begin_survey();
        self.ir.end_survey(&vec![1; self.ir.nodes().count()]);
    }

    pub fn is_tunable(&self) -> bool {
        let leaves_choice = |node: &Node| node.starts_early || node.occupancy.trial_group.is_some();
        self.is_plain() || self.ir.nodes().any(leaves_choice)
    }

    /// Takes in the times that a finished survey noted, and returns the candidates that differ for
    /// this graph.
    pub fn candidates(&mut self, pack: &Pack<'_>) -> Result<Vec<Candidate>> {
        if let Some(times) = &self.resources.start_times {
            self.ir.end_survey(&times.to_vec()?);
        }
        let has_prefetch = |node| prefetches_of(node, pack) != Prefetches::default();
        let fetches = self.ir.nodes().any(has_prefetch);
        let mut seen = Vec::new();
        let is_new = |&candidate: &Candidate| {
            let special = [
                candidate == Candidate::PlainEdges,
                candidate == Candidate::Prefetch && fetches,
            ];
            let way = (special, self.ir.triggers(pack.plans(), candidate));
            let is_new = !seen.contains(&way);
            seen.push(way);
            is_new
        };
        Ok(Candidate::ALL.into_iter().filter(is_new).collect())
    }
}
