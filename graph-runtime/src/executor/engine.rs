//! The route of a plan: sealed and checked, packed, built or patched, submitted, settled.

use super::backend::{Backend, Submission};
use super::cache::Cache;
use super::changes::Changes;
use super::executable::Executable;
use super::graph::GraphExecutable;
use super::history::{History, Tuning, reason_for_miss};
use super::pack::{Pack, SealedPlans};
use crate::check::Layout;
use crate::context::{BufferReuse, Keep, Launch, Outcome, SubmissionId};
use crate::device::Device;
use crate::error::Result;
use crate::kernel::Kernels;
use crate::memory::Claims;
use crate::options::Settings;
use crate::plan::{Plan, Scope};
use crate::resources::Resources;
use std::sync::Arc;

pub(crate) struct Engine {
    sealed: SealedPlans,
    settings: Settings,
    runner: Runner,
}

/// The part of the engine that runs packs, while those borrow the sealed plans.
struct Runner {
    /// Declared first, since it borrows the device's stream.
    backend: Backend,
    device: Device,
    cache: Cache,
    history: History,
    /// What the latest `prepare` patched.
    changes: Changes,
    launch: Progress,
    last_submission: SubmissionId,
    has_called_libraries: bool,
}

/// A pack's executable, by its index among its shape's.
struct Prepared {
    index: usize,
    /// If not, it has no graph, and only keeps this pack's events and handles alive.
    is_kept: bool,
}

/// How far the current launch has come.
#[derive(Default)]
struct Progress {
    plans: u64,
    passes: u64,
    submission: SubmissionId,
    /// The submission that the pending claims are to be settled with.
    unsettled: Option<SubmissionId>,
    /// Present once a callback has been submitted.
    outcome: Option<Arc<Outcome>>,
}

impl Engine {
    pub fn new(device: &Device, settings: Settings) -> Self {
        let runner = Runner {
            backend: Backend::new(device, settings),
            device: device.clone(),
            cache: Cache::new(settings.cache_size),
            history: History::default(),
            changes: Changes::default(),
            launch: Progress::default(),
            last_submission: SubmissionId::default(),
            has_called_libraries: false,
        };
        let sealed = SealedPlans::default();
        Self {
            sealed,
            settings,
            runner,
        }
    }

    pub fn history(&self) -> &History {
        &self.runner.history
    }

    pub fn tuning(&self) -> Option<Tuning> {
        // After a `#[relaunch]` loop its largest pack says more than its last.
        let executables = self.runner.cache.latest_executables().iter();
        executables
            .max_by_key(|it| it.passes())?
            .graph
            .as_ref()?
            .tuning()
    }

    pub fn device(&self) -> &Device {
        &self.runner.device
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn begin(&mut self) {
        self.runner.launch = Progress::default();
        self.runner.history.patched.clear();
    }

    pub fn passes_run(&self) -> u64 {
        self.runner.launch.passes
    }

    pub fn handle(&self) -> Launch {
        let outcome = self.runner.launch.outcome.clone();
        Launch::new(
            &self.runner.device.queue,
            self.runner.launch.submission,
            outcome,
        )
    }

    /// Ends `plan`, which completes `passes` passes; see [`SealedPlans::seal`].
    pub fn seal(
        &mut self,
        plan: &mut Plan,
        resources: &mut Resources,
        passes: u64,
        carry: impl FnOnce(&[Scope], &mut Vec<Scope>),
    ) -> Result<()> {
        if plan.len() > 0 {
            self.sealed
                .seal(&mut self.runner.cache, plan, resources, carry)?;
        }
        match self.sealed.latest_passes() {
            Some(count) => *count += passes,
            None => self.runner.count_passes(passes),
        }
        Ok(())
    }

    pub fn show_sealed(&mut self, mut show: impl FnMut(&Plan, &Layout, u64)) {
        for (plan, shape, passes) in self.sealed.iter() {
            show(plan, &self.runner.cache.entry(shape).layout, passes);
        }
    }

    pub fn has_full_pack(&self) -> bool {
        self.sealed.has_full_pack(self.runner.launch.plans)
    }

    /// Submits every sealed plan. `settle` or `end` must follow, whatever the result.
    pub fn submit(&mut self, claims: &Claims, kernels: &Kernels) -> Result<()> {
        if self.sealed.latest_passes().is_none() {
            return Ok(());
        }
        let runner = &mut self.runner;
        let done = runner.launch.plans;
        let (mut reuse, packs) = self.sealed.admit(claims, &runner.device, kernels, done)?;
        runner.history.patched.clear();
        for mut pack in packs {
            let prepared = runner.prepare(&pack);
            let ran = prepared.and_then(|prepared| runner.run(&mut pack, prepared, reuse));
            runner.cache.weigh(pack.shape);
            ran?;
            // The packs of one admission use the same buffers.
            (reuse.in_common, reuse.previous) = (reuse.buffers, runner.launch.submission);
            runner.history.stats.launches += 1;
            runner.launch.plans += pack.plans().len() as u64;
            runner.count_passes(pack.passes);
        }
        Ok(())
    }

    /// Hands the sealed plans' claims over to their submission, in the middle of a launch.
    pub fn settle(&mut self, claims: &mut Claims) {
        claims.settle(
            &self.runner.device.queue,
            self.runner.launch.unsettled.take(),
            false,
        );
        self.sealed.release();
        self.runner.trim();
    }

    /// As `settle`, at the end of a launch, whether or not it was refused. `plan` is exchanged for
    /// the memory that was written last, which is the likeliest to be in the processor's cache.
    pub fn end(&mut self, claims: &mut Claims, plan: &mut Plan) {
        claims.settle(
            &self.runner.device.queue,
            self.runner.launch.unsettled.take(),
            true,
        );
        let last = self.sealed.release();
        plan.clear();
        if let Some(last) = last {
            std::mem::swap(plan, last);
        }
        self.runner.trim();
    }

    /// Lets go of every executable, and of `also`, once their launches have finished.
    pub fn retire(&mut self, also: Keep) {
        // A handle's table entry holds the queue, so a queue that kept it might never be dropped.
        if self.runner.has_called_libraries {
            let _ = self.runner.device.queue.wait(self.runner.last_submission);
        }
        self.runner.cache.close();
        self.runner.trim();
        self.runner
            .device
            .queue
            .keep_until(self.runner.last_submission, also);
    }
}

impl Runner {
    fn count_passes(&mut self, passes: u64) {
        self.launch.passes += passes;
        self.history.stats.passes += passes;
    }

    /// Patches or builds the executable for a pack.
    fn prepare(&mut self, pack: &Pack<'_>) -> Result<Prepared> {
        let (plans, entry) = (pack.plans(), self.cache.entry(pack.shape));
        let fits = |executable: &Executable| executable.passes() == plans.len();
        let Some(index) = entry.executables.iter().position(fits) else {
            return self.build(pack, None);
        };
        let Executable { graph, held, .. } = &mut entry.executables[index];
        held.find_changes(plans, &mut self.changes);
        if let (Backend::Graph(backend), Some(graph)) = (&mut self.backend, graph)
            && let Some(reason) = backend.patch(graph, pack, &entry.layout, &self.changes, held)?
        {
            let mut refused = entry.executables.swap_remove(index);
            let built = self.build(pack, refused.graph.as_mut().map(|graph| (graph, reason)));
            refused.retire(&self.device.queue);
            return built;
        }
        Ok(Prepared {
            index,
            is_kept: true,
        })
    }

    /// `refusal` has the executable that could not be patched, and the reason.
    #[cold]
    fn build(
        &mut self,
        pack: &Pack<'_>,
        refusal: Option<(&mut GraphExecutable, String)>,
    ) -> Result<Prepared> {
        let (_range, plans) = (crate::trace::range("build"), pack.plans());
        let (refused, reason) = refusal.unzip();
        self.changes.clear();
        let is_kept =
            refused.is_some() || self.cache.admits(pack.shape) || !plans[0].suits_streams();
        let entry = self.cache.entry(pack.shape);
        let graph = match &mut self.backend {
            Backend::Graph(backend) if is_kept => {
                Some(backend.build(pack, &entry.layout, refused)?)
            }
            _ => None,
        };
        let index = entry.executables.len();
        entry.executables.push(Executable::new(graph, pack));
        self.has_called_libraries |= !pack.resources()[0].libraries.is_empty();
        if is_kept {
            let miss = || reason_for_miss(plans, index > 0, self.cache.nearest_to(pack.shape));
            self.history.note_build(plans, reason.unwrap_or_else(miss));
        }
        Ok(Prepared { index, is_kept })
    }

    fn run(&mut self, pack: &mut Pack<'_>, prepared: Prepared, reuse: BufferReuse) -> Result<()> {
        let Prepared { index, is_kept } = prepared;
        let (entry, queue) = (self.cache.entry(pack.shape), &self.device.queue);
        let executable = &mut entry.executables[index];
        let has_callbacks = !pack.resources()[0].jobs.is_empty();
        let outcome = has_callbacks.then(|| &*self.launch.outcome.get_or_insert_default());
        let (submission, issued) = queue.submit(reuse, |keep| {
            let graph = executable.graph.as_mut();
            (self.backend).run(
                pack,
                &entry.layout,
                graph,
                &mut Submission { outcome, keep },
            )
        });
        // The GPU need not wait for this.
        if !self.changes.nodes.is_empty() {
            executable.hold(pack, queue);
            self.history.note_patches(pack.plans(), &self.changes.nodes);
        }
        (executable.last_submission, self.last_submission) = (submission, submission);
        (self.launch.submission, self.launch.unsettled) = (submission, Some(submission));
        if let Some(outcome) = outcome {
            queue.track(submission, outcome.clone());
        }
        // After an error its parameters and its callbacks' queues are in an unknown state.
        if issued.is_err() || !is_kept {
            entry.executables.swap_remove(index).retire(queue);
        }
        issued
    }

    fn trim(&mut self) {
        (self.cache).trim(|executable| executable.retire(&self.device.queue));
    }
}
