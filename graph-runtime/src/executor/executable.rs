//! An executable, with the parameters that it holds and all that must outlive its launches.

use super::changes::{Changes, HeldParameters};
use super::graph::{Calls, GraphBackend, Instance, Overlap, Refusal, Setting};
use super::history::{Stats, Tuning};
use super::pack::Pack;
use super::submission::Submission;
use super::trials::Trials;
use crate::check::Layout;
use crate::context::{Queue, SubmissionId};
use crate::error::Result;
use crate::lower::{Candidate, KernelGroup};
use crate::resources::Timestamp;
use std::sync::Arc;

pub(super) struct Executable {
    /// `None` on a host device, which only counts what a GPU would build and patch. Declared before
    /// `calls`, because a library may wait for the graphs that use its handle to be destroyed.
    instance: Option<Instance>,
    held: HeldParameters,
    pub calls: Calls,
    timestamps: Vec<Arc<Timestamp>>,
    last_submission: SubmissionId,
    /// `None` if there is nothing to choose, or tuning is off.
    trials: Option<Box<Trials>>,
    /// Most candidates of tuning are patches, but plain edges need another graph. While both kinds
    /// are tried, this is the one that did not run last. It has no trials or rival of its own.
    rival: Option<Box<Executable>>,
}

/// A pack with all that is needed to build it or to patch it in.
#[derive(Clone, Copy)]
pub(super) struct Contents<'a> {
    pub pack: &'a Pack<'a>,
    pub layout: &'a Layout,
    pub calls: &'a Calls,
}

impl<'a> Contents<'a> {
    #[inline]
    pub fn new(pack: &'a Pack<'a>, layout: &'a Layout, calls: &'a Calls) -> Self {
        Self {
            pack,
            layout,
            calls,
        }
    }
}

fn timestamps_of<'a>(pack: &'a Pack<'_>) -> impl Iterator<Item = &'a Arc<Timestamp>> {
    pack.resources().iter().flat_map(|it| &it.timestamps)
}

impl Executable {
    pub fn build(backend: Option<&GraphBackend>, contents: Contents<'_>) -> Result<Self> {
        let mut built = Self::with_overlap(backend, contents, Overlap::UnlessDoubtful, &[])?;
        let tunes = backend.is_some_and(|it| it.settings.tuning);
        let instance = built.instance.as_ref();
        let tunable = instance.filter(|it| tunes && it.is_tunable());
        built.trials = tunable.map(|it| Box::new(Trials::new(it.setting.candidate)));
        Ok(built)
    }

    fn with_overlap(
        backend: Option<&GraphBackend>,
        contents: Contents<'_>,
        overlap: Overlap,
        proven: &[KernelGroup],
    ) -> Result<Self> {
        let _range = crate::trace::range("build");
        let Contents { pack, calls, .. } = contents;
        let build = |it| Instance::new(it, pack, contents.layout, calls, overlap, proven);
        Ok(Self {
            instance: backend.map(build).transpose()?,
            held: HeldParameters::of(pack.plans()),
            calls: calls.clone(),
            timestamps: timestamps_of(pack).cloned().collect(),
            last_submission: SubmissionId::default(),
            trials: None,
            rival: None,
        })
    }

    #[inline]
    pub fn find_changes(&self, pack: &Pack<'_>, changes: &mut Changes) {
        self.held.find_changes(pack.plans(), changes);
    }

    /// Readies it for a pack that has `changes` from what it holds, and for the tuner's next turn.
    /// [`Executable::launch`] and [`Executable::hold`] must follow, unless it refuses.
    #[inline]
    pub fn patch(
        &mut self,
        backend: Option<&GraphBackend>,
        contents: Contents<'_>,
        changes: &mut Changes,
        stats: &mut Stats,
    ) -> Result<(), Refusal> {
        for (at, new, held) in contents.calls.differences_from(&self.calls) {
            if !new.can_replace(held) {
                let label = contents.pack.label(at);
                let reason = format!("{label} changed its nodes or their launch attributes");
                return Err(Refusal::new(reason));
            }
        }
        let (Some(backend), Some(instance)) = (backend, &mut self.instance) else {
            stats.patches += changes.nodes.len() as u64;
            return Ok(());
        };
        let Some(trials) = &mut self.trials else {
            let setting = instance.setting;
            return self.update(backend, contents, changes, setting, stats);
        };
        let overlapping = match self.rival.as_mut().and_then(|it| it.instance.as_mut()) {
            Some(rival) if instance.is_plain() => rival,
            _ => instance,
        };
        let setting = trials.next_setting(overlapping, contents.pack)?;
        stats.trials += u64::from(trials.tuner.is_trying());
        let mut keeps_rival = !trials.tuner.is_settled();
        let mut updated = self.update(backend, contents, changes, setting, stats);
        // With plain edges a copy is the driver's node, which takes fewer patches than our kernel.
        if let Err(refusal) = &updated
            && setting.candidate.has_plain_edges()
            && let Some(trials) = &mut self.trials
            && trials.withdraw_plain_edges()
        {
            log::debug!("plain edges are no longer a candidate: {}", refusal.reason);
            updated = self.update(backend, contents, changes, Setting::CAUTIOUS, stats);
            keeps_rival = false;
        }
        if let Some(loser) = self.rival.take_if(|_| !keeps_rival) {
            loser.retire(&backend.queue);
        }
        updated
    }

    /// Patches the instance, after exchanging it for the rival's if the setting needs that one.
    #[inline]
    fn update(
        &mut self,
        backend: &GraphBackend,
        contents: Contents<'_>,
        changes: &mut Changes,
        setting: Setting,
        stats: &mut Stats,
    ) -> Result<(), Refusal> {
        let Contents { pack, calls, .. } = contents;
        let is_trial = matches!(&self.instance, Some(it) if it.setting != setting);
        let wants_plain = setting.candidate.has_plain_edges();
        let swaps = !self.suits(wants_plain, self.trials.as_deref());
        if swaps {
            let swapped = self.swap_with_rival(backend, contents, wants_plain, stats);
            swapped.map_err(|error| Refusal::new(format!("a trial failed: {error}")))?;
            self.find_changes(pack, changes);
        }
        changes.add(calls.differences_from(&self.calls).map(|(at, ..)| at));
        let Some(instance) = &mut self.instance else {
            return Ok(());
        };
        let patched = instance.update(pack, calls, changes, setting);
        let patched = patched.inspect_err(|it| self.held.forget(it.unknown(pack, changes)))?;
        let for_trial = match (swaps, is_trial) {
            (true, _) => patched,
            (false, true) => patched - changes.nodes.len(),
            (false, false) => 0,
        };
        stats.trial_patches += for_trial as u64;
        stats.patches += (patched - for_trial) as u64;
        Ok(())
    }

    /// Whether its instance is the one that the trials want for plain edges, or for the others.
    #[inline]
    fn suits(&self, wants_plain: bool, trials: Option<&Trials>) -> bool {
        self.instance.as_ref().is_none_or(|instance| {
            instance.is_plain() == wants_plain && !trials.is_some_and(|it| it.outdates(instance))
        })
    }

    /// Builds the rival first, unless there is one that suits.
    #[cold]
    fn swap_with_rival(
        &mut self,
        backend: &GraphBackend,
        contents: Contents<'_>,
        wants_plain: bool,
        stats: &mut Stats,
    ) -> Result<()> {
        let trials = self.trials.as_deref();
        let mut other = match self.rival.take_if(|it| it.suits(wants_plain, trials)) {
            Some(rival) => rival,
            None => {
                let overlap = match wants_plain {
                    true => Overlap::Never,
                    false => Overlap::Always,
                };
                let proven = trials.map_or(&[][..], |it| &it.tuner.proven);
                let built = Self::with_overlap(Some(backend), contents, overlap, proven)?;
                stats.trial_builds += 1;
                Box::new(built)
            }
        };
        std::mem::swap(self, &mut other);
        self.trials = other.trials.take();
        // Of the two that are left, the one of the other kind stays as the rival.
        let spare = other.rival.take();
        for left in spare.into_iter().chain([other]) {
            match left.suits(!wants_plain, None) {
                true => self.rival = Some(left),
                false => left.retire(&backend.queue),
            }
        }
        Ok(())
    }

    /// Returns `None` on a host device, which has nothing to launch.
    #[inline]
    pub fn launch(
        &mut self,
        backend: Option<&GraphBackend>,
        pack: &mut Pack<'_>,
        calls: &Calls,
        to: &mut Submission<'_>,
    ) -> Option<Result<()>> {
        let stream = &backend?.stream;
        let instance = self.instance.as_mut()?;
        let mut launch = || instance.launch(stream, pack, calls, to);
        Some(match &mut self.trials {
            Some(trials) => trials.time_if_due(stream, launch),
            None => launch(),
        })
    }

    /// Notes that it was launched with `pack`. This comes after the launch, so that the GPU does not
    /// wait for it.
    #[inline]
    pub fn hold(
        &mut self,
        pack: &Pack<'_>,
        calls: Calls,
        changes: &Changes,
        submission: SubmissionId,
        queue: &Queue,
    ) {
        let previous = std::mem::replace(&mut self.last_submission, submission);
        if changes.nodes.is_empty() {
            return;
        }
        self.held.hold(pack.plans());
        // Launches in flight may still use the old captures, and record the old events.
        if !calls.is(&self.calls) {
            let old = std::mem::replace(&mut self.calls, calls);
            queue.keep_until(previous, Box::new(old));
        }
        let held_ids = self.timestamps.iter().map(|it| it.id);
        if !timestamps_of(pack).map(|it| it.id).eq(held_ids) {
            let new = timestamps_of(pack).cloned().collect();
            let old = std::mem::replace(&mut self.timestamps, new);
            queue.keep_until(previous, Box::new(old));
        }
    }

    /// Notes that the latest launch failed, perhaps before it had made all its patches.
    #[cold]
    pub fn note_failure(&mut self) {
        let deferred = self.instance.iter().flat_map(Instance::deferred_nodes);
        self.held.forget(deferred);
    }

    /// Allocates now what later patches would.
    pub fn reserve(&mut self, pack: &Pack<'_>) {
        self.instance.iter_mut().for_each(|it| it.reserve(pack));
    }

    /// Ends its tuning for good, with the best candidate so far that needs no build.
    pub fn freeze(&mut self) {
        if let (Some(trials), Some(instance)) = (&mut self.trials, &self.instance) {
            let chosen = trials.tuner.chosen;
            let is_built = chosen.has_plain_edges() == instance.is_plain() || self.rival.is_some();
            let running = instance.setting.candidate;
            trials.stop_at(if is_built { chosen } else { running });
        }
    }

    /// See [`Trials::dictate`].
    pub fn dictate(&mut self, candidate: Option<Candidate>) {
        let rival = self.rival.as_mut().and_then(|it| it.instance.as_mut());
        let instances = self.instance.iter_mut().chain(rival);
        instances.for_each(Instance::take_kernels_as_short);
        if let (Some(trials), Some(instance)) = (&mut self.trials, &self.instance) {
            trials.dictate(candidate, instance);
        }
    }

    pub fn tuning(&self) -> Option<Tuning> {
        self.trials.as_deref().map(Trials::report)
    }

    /// Drops it once its launches have finished. The driver's graphs go at once where that is safe:
    /// destroying one takes as long as a hundred launches, and would lengthen the next wait.
    pub fn retire(mut self, queue: &Queue) {
        if let Some(rival) = self.rival.take() {
            rival.retire(queue);
        }
        // A library's nodes may own things that we do not know of.
        if let Some(instance) = self.instance.as_mut().filter(|_| self.calls.is_empty()) {
            instance.destroy_early();
        }
        queue.keep_until(self.last_submission, Box::new(self));
    }
}
