//! Taking a launch's plans through their steps: sealed, admitted, submitted in packs, and settled.

use super::history::History;
use super::pack::SealedPlans;
use super::progress::Progress;
use super::runner::Runner;
use crate::check::Layout;
use crate::context::Launch;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::kernel::Kernels;
use crate::memory::Claims;
use crate::options::Settings;
use crate::plan::{Plan, Scope};
use crate::resources::Resources;

pub(crate) struct Engine {
    sealed: SealedPlans,
    pub runner: Runner,
    /// Whether the current launch is only prepared, and submits nothing.
    pub is_preparing: bool,
    /// How many plans the current launch has submitted.
    plans_done: u64,
    /// How many of the sealed plans have been submitted, and are not yet part of `progress`.
    sealed_done: usize,
    progress: Progress,
}

impl Engine {
    pub fn new(device: &Device, settings: Settings) -> Self {
        Self {
            sealed: SealedPlans::default(),
            runner: Runner::new(device, settings),
            is_preparing: false,
            plans_done: 0,
            sealed_done: 0,
            progress: Progress::default(),
        }
    }

    #[inline]
    pub fn device(&self) -> &Device {
        &self.runner.device
    }

    pub fn history(&self) -> &History {
        &self.runner.history
    }

    pub fn begin(&mut self) {
        self.plans_done = 0;
        self.sealed_done = 0;
        self.progress.clear();
        self.runner.begin();
    }

    /// Ends `plan`, which completes `passes` passes, and checks it; see [`SealedPlans::push`].
    pub fn seal(
        &mut self,
        plan: &mut Plan,
        resources: &mut Resources,
        passes: u64,
        carry: impl FnOnce(&[Scope], &mut Vec<Scope>),
    ) -> Result<()> {
        if plan.len() > 0 {
            let shape = self.runner.cache.check(plan, resources)?;
            self.sealed.push(shape, plan, resources, carry);
        }
        match self.sealed.latest_passes() {
            Some(count) => *count += passes,
            None if self.is_preparing => {}
            // These passes had no nodes, and all before them has been submitted.
            None => {
                self.progress.note_passes(passes);
                self.runner.history.stats.passes += passes;
            }
        }
        Ok(())
    }

    pub fn show_sealed(&mut self, mut show: impl FnMut(&Plan, &Layout, u64)) {
        for (plan, shape, passes) in self.sealed.iter() {
            show(plan, &self.runner.cache.entry(shape).layout, passes);
        }
    }

    pub fn has_full_pack(&self) -> bool {
        self.sealed.has_full_pack(self.plans_done)
    }

    /// Submits every sealed plan. `settle` or `end` must follow, whatever the result.
    pub fn submit(&mut self, claims: &Claims, kernels: &Kernels) -> Result<()> {
        if self.sealed.latest_passes().is_none() {
            return Ok(());
        }
        self.submit_packs(claims, kernels).inspect_err(|_| {
            let failed = self.sealed_done;
            self.note_progress();
            if let Some((plan, ..)) = self.sealed.iter().nth(failed) {
                self.progress
                    .note_nodes(plan, self.runner.issued.nodes.drain(..));
            }
        })
    }

    #[inline]
    fn submit_packs(&mut self, claims: &Claims, kernels: &Kernels) -> Result<()> {
        let runner = &mut self.runner;
        runner.issued.set_to_plans(0);
        let (mut reuse, packs) =
            self.sealed
                .admit(claims, &runner.device, kernels, self.plans_done)?;
        runner.history.patched.clear();
        for mut pack in packs {
            if self.is_preparing {
                runner.prepare(&pack, self.plans_done == 0)?;
            } else {
                let ran = runner.run(&mut pack, reuse);
                self.sealed_done += runner.issued.plans;
                runner.history.stats.passes += pack.passes_in_first(runner.issued.plans);
                ran?;
                // The packs of one admission use the same buffers.
                reuse.in_common = reuse.buffers;
                reuse.previous = runner.submission;
            }
            self.plans_done += pack.plans().len() as u64;
        }
        Ok(())
    }

    fn note_progress(&mut self) {
        let done = std::mem::take(&mut self.sealed_done);
        let plans = self.sealed.iter().map(|(plan, _, passes)| (plan, passes));
        self.progress.note_plans(plans.take(done));
    }

    /// The result of a launch whose plans have all been submitted, or that has met `error`.
    #[inline]
    pub fn conclude(&mut self, error: Option<Error>) -> Result<Launch> {
        match error {
            Some(error) => Err(self.progress.add_to(error)),
            None => Ok(self.runner.handle()),
        }
    }

    /// Hands the sealed plans' claims over to their submission, in the middle of a launch.
    pub fn settle(&mut self, claims: &mut Claims) {
        let queue = &self.runner.device.queue;
        claims.settle(queue, self.runner.unsettled.take(), false);
        self.runner.cache.trim(queue);
        self.note_progress();
        self.sealed.release();
    }

    /// As `settle`, at the end of a launch, whether or not it was refused. `plan` is exchanged for
    /// the memory that was written last, which is the likeliest to be in the processor's cache.
    pub fn end(&mut self, claims: &mut Claims, plan: &mut Plan) {
        self.is_preparing = false;
        let queue = &self.runner.device.queue;
        claims.settle(queue, self.runner.unsettled.take(), true);
        let last = self.sealed.release();
        plan.clear();
        if let Some(last) = last {
            std::mem::swap(plan, last);
        }
        self.runner.cache.trim(queue);
    }
}
