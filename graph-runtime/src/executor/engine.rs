//! Taking a launch's plans through their steps: sealed, admitted, submitted in packs, and settled.

use super::history::History;
use super::pack::{Batch, Seal, SealedPlans};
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
    /// Whether the sealed plans have all been submitted, and are not yet part of `progress`.
    are_submitted: bool,
    progress: Progress,
}

impl Engine {
    pub fn new(device: &Device, settings: Settings) -> Self {
        Self {
            sealed: SealedPlans::default(),
            runner: Runner::new(device, settings),
            is_preparing: false,
            are_submitted: false,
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
        self.are_submitted = false;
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
        self.sealed.has_full_pack(self.progress.plans)
    }

    #[inline]
    pub fn has_sealed(&self) -> bool {
        !self.sealed.is_empty()
    }

    /// Submits every sealed plan. `settle` or `end` must follow, whatever the result.
    pub fn submit(&mut self, claims: &Claims, kernels: &Kernels) -> Result<()> {
        if self.sealed.is_empty() {
            return Ok(());
        }
        let (runner, progress) = (&mut self.runner, &mut self.progress);
        let mut batch = self.sealed.batch();
        submit(
            runner,
            progress,
            &mut batch,
            claims,
            kernels,
            self.is_preparing,
        )?;
        self.are_submitted = !self.is_preparing;
        Ok(())
    }

    /// Checks and submits a launch's last plan where it lies, since moving a plan costs as much as
    /// recording several nodes. No other may be waiting, and `end` must follow.
    #[inline]
    pub fn submit_last(
        &mut self,
        plan: &mut Plan,
        resources: &mut Resources,
        claims: &Claims,
        kernels: &Kernels,
    ) -> Result<()> {
        let shape = self.runner.cache.check(plan, resources)?;
        let seal = Seal { shape, passes: 0 };
        let batch = &mut Batch::of_one(&seal, plan, resources);
        let (runner, progress) = (&mut self.runner, &mut self.progress);
        submit(runner, progress, batch, claims, kernels, self.is_preparing)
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
        if std::mem::take(&mut self.are_submitted) {
            self.progress.note_plans(self.sealed.batch().iter());
        }
        self.sealed.release();
    }

    /// As `settle`, at the end of a launch, whether or not it was refused. `plan` is exchanged for
    /// the memory that was written last, which is the likeliest to be in the processor's cache.
    pub fn end(&mut self, claims: &mut Claims, plan: &mut Plan) {
        self.is_preparing = false;
        let queue = &self.runner.device.queue;
        claims.settle(queue, self.runner.unsettled.take(), true);
        if self.has_sealed()
            && let Some(last) = self.sealed.release()
        {
            plan.clear();
            std::mem::swap(plan, last);
        }
        self.runner.cache.trim(queue);
    }
}

/// Runs a batch pack by pack. If that fails, `progress` gets what was submitted of it.
fn submit(
    runner: &mut Runner,
    progress: &mut Progress,
    batch: &mut Batch<'_>,
    claims: &Claims,
    kernels: &Kernels,
    is_preparing: bool,
) -> Result<()> {
    runner.issued.set_to_plans(0);
    let (mut reuse, mut packs) = batch.admit(claims, &runner.device, kernels, progress.plans)?;
    runner.history.patched.clear();
    let mut submitted = 0;
    let result = packs.try_for_each(|mut pack| {
        if is_preparing {
            runner.prepare(&pack, progress.plans == 0)?;
        } else {
            let ran = runner.run(&mut pack, reuse);
            submitted += runner.issued.plans;
            runner.history.stats.passes += pack.passes_in_first(runner.issued.plans);
            ran?;
            // The packs of one admission use the same buffers.
            reuse.in_common = reuse.buffers;
            reuse.previous = runner.submission;
        }
        progress.plans += pack.plans().len() as u64;
        Ok(())
    });
    drop(packs);
    result.inspect_err(|_| {
        progress.note_plans(batch.iter().take(submitted));
        if let Some((plan, _)) = batch.iter().nth(submitted) {
            progress.note_nodes(plan, runner.issued.nodes.drain(..));
        }
    })
}
