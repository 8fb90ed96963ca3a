//! The route of a plan: sealed and checked, packed, built or patched, submitted, settled.

use super::cache::Cache;
use super::cuda_graph::{Built, Capturer, Patched};
use super::executable::Executable;
use super::history::{History, reason_for_miss};
use super::streams::Streams;
use super::{At, Pack, Settings, host, packs};
use crate::error::Result;
use crate::kernel::Kernels;
use crate::memory::Claims;
use crate::operation::Shared;
use crate::plan::{Layout, Plan, Scope};
use crate::queue::{Footprint, Keep, Outcome};
use crate::{Device, Executor, Launch};
use std::ops::Range;
use std::sync::Arc;

pub(crate) struct Engine {
    device: Device,
    settings: Settings,
    cache: Cache,
    pub history: History,
    /// The sealed plans come first; the rest are empty and kept for their capacity.
    plans: Vec<Plan>,
    sealed: Vec<Sealed>,
    changed: Vec<At>,
    capturer: Capturer,
    streams: Streams,
    shuffle: Option<fastrand::Rng>,
    launch: Progress,
    last_ticket: u64,
    has_called_libraries: bool,
}

struct Sealed {
    /// The index in the cache.
    shape: usize,
    /// How many passes of an outermost loop end with this plan.
    passes: u64,
}

/// How far the current launch has come.
#[derive(Default)]
struct Progress {
    plans: u64,
    passes: u64,
    ticket: u64,
    /// The ticket that the pending claims are to be settled with.
    unsettled: Option<u64>,
    /// Present once a callback has been submitted.
    outcome: Option<Arc<Outcome>>,
}

impl Engine {
    pub fn new(device: &Device, settings: Settings) -> Self {
        Self {
            device: device.clone(),
            settings,
            cache: Cache::default(),
            history: History::default(),
            plans: Vec::new(),
            sealed: Vec::new(),
            changed: Vec::new(),
            capturer: Capturer::default(),
            streams: Streams::new(settings.executor == Executor::SynchronizedStreams),
            shuffle: settings.host_seed.map(fastrand::Rng::with_seed),
            launch: Progress::default(),
            last_ticket: 0,
            has_called_libraries: false,
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn begin(&mut self) {
        self.launch = Progress::default();
        self.history.patched.clear();
    }

    pub fn passes_run(&self) -> u64 {
        self.launch.passes
    }

    pub fn handle(&self) -> Launch {
        Launch::new(
            &self.device.queue,
            self.launch.ticket,
            self.launch.outcome.clone(),
        )
    }

    /// Checks `plan` and takes it, leaving an empty one whose scopes `carry` fills from the old.
    pub fn seal(
        &mut self,
        plan: &mut Plan,
        passes: u64,
        carry: impl FnOnce(&[Scope], &mut Vec<Scope>),
    ) -> Result<()> {
        if plan.len() == 0 {
            match self.sealed.last_mut() {
                Some(last) => last.passes += passes,
                None => self.count_passes(passes),
            }
            return Ok(());
        }
        let shape = self.cache.check(plan)?;
        if self.plans.len() == self.sealed.len() {
            self.plans.push(Plan::default());
        }
        let taken = &mut self.plans[self.sealed.len()];
        // It is empty already, unless a destructor panicked while the last launch was cleared.
        taken.clear();
        std::mem::swap(taken, plan);
        carry(&taken.scopes, &mut plan.scopes);
        self.sealed.push(Sealed { shape, passes });
        Ok(())
    }

    fn count_passes(&mut self, passes: u64) {
        self.launch.passes += passes;
        self.history.stats.passes += passes;
    }

    pub fn sealed(&self) -> impl Iterator<Item = (&Plan, &Layout, u64)> {
        let sealed = self.plans.iter().zip(&self.sealed);
        sealed.map(|(plan, sealed)| {
            (
                plan,
                &self.cache.entries[sealed.shape].layout,
                sealed.passes,
            )
        })
    }

    pub fn has_full_pack(&self) -> bool {
        let Some(last) = self.sealed.last() else {
            return false;
        };
        let full = packs::size(
            usize::MAX,
            self.plans[self.sealed.len() - 1].len(),
            self.launch.plans,
        );
        let tail = self
            .sealed
            .len()
            .checked_sub(full)
            .map(|start| &self.sealed[start..]);
        tail.is_some_and(|tail| tail.iter().all(|sealed| sealed.shape == last.shape))
            || self.sealed.len() >= packs::MAX_WAITING
    }

    /// Submits every sealed plan. `settle` or `end` must follow, whatever the result.
    pub fn submit(&mut self, claims: &Claims, kernels: &Kernels) -> Result<()> {
        if self.sealed.is_empty() {
            return Ok(());
        }
        let plans = &mut self.plans[..self.sealed.len()];
        let admitted = claims.admit(self.device.place, &self.device.queue, |id_of| {
            for plan in plans.iter_mut() {
                plan.allocation_words
                    .iter()
                    .for_each(|&at| plan.words[at] = id_of(plan.words[at] as u32));
            }
        });
        let admission = admitted.map_err(|(slot, error)| {
            match plans
                .iter()
                .find_map(|plan| Some(plan.label(plan.user_of(slot)?)))
            {
                Some(label) => error.at(label),
                None => error,
            }
        })?;
        if let Some(stream) = self.device.queue.stream() {
            stream.bind()?;
            admission
                .after
                .iter()
                .try_for_each(|(queue, ticket)| queue.order_before(*ticket, stream))?;
        }
        self.history.patched.clear();
        let (mut footprint, mut start, done) = (admission.footprint, 0, self.launch.plans);
        while let Some(&Sealed { shape, .. }) = self.sealed.get(start) {
            let available = self.sealed[start..]
                .iter()
                .take_while(|sealed| sealed.shape == shape)
                .count();
            let pack = start..start + packs::size(available, self.plans[start].len(), done);
            start = pack.end;
            let index = self.prepare(shape, pack.clone(), kernels)?;
            self.run(shape, index, pack.clone(), kernels, footprint)?;
            footprint = Footprint {
                in_common: footprint.buffers,
                previous: self.launch.ticket,
                ..footprint
            };
            self.history.stats.launches += 1;
            self.launch.plans += pack.len() as u64;
            self.count_passes(self.sealed[pack].iter().map(|sealed| sealed.passes).sum());
        }
        Ok(())
    }

    /// Patches or builds the executable for a pack, and returns its index among its shape's.
    fn prepare(&mut self, shape: usize, range: Range<usize>, kernels: &Kernels) -> Result<usize> {
        let gpu = self
            .device
            .place
            .gpu()
            .filter(|_| self.settings.executor == Executor::Graph);
        let stream = self.device.queue.stream();
        let entry = &mut self.cache.entries[shape];
        let pack = Pack {
            plans: &mut self.plans[range.clone()],
            layout: &entry.layout,
            kernels,
        };
        let found = entry
            .executables
            .iter()
            .position(|executable| executable.passes() == pack.plans.len());
        let (mut children, mut refusal) = Default::default();
        if let Some(index) = found {
            let executable = &mut entry.executables[index];
            executable.find_changes(pack.plans, &mut self.changed);
            let has_empty_calls = |built: &Built| !built.empty_calls.is_empty();
            if self.changed.is_empty() && !executable.built.as_ref().is_some_and(has_empty_calls) {
                return Ok(index);
            }
            match Built::patch(executable, &pack, &self.changed, stream, &mut self.capturer)? {
                Patched::Done => {
                    let replaced = executable.hold(pack.plans);
                    if !replaced.is_empty() {
                        self.device
                            .queue
                            .keep_until(executable.ticket, Box::new(replaced));
                    }
                    self.history.note_patches(pack.plans, &self.changed);
                    return Ok(index);
                }
                Patched::Refused(reason, captured) => {
                    (refusal, children) = (Some(reason), captured)
                }
            }
            retire(&self.device, entry.executables.swap_remove(index));
        }
        let _range = crate::trace::range("build");
        let built = gpu
            .zip(stream)
            .map(|(gpu, stream)| Built::new(gpu, stream, &pack, children, &mut self.capturer))
            .transpose()?;
        let (plans, has_others) = (&self.plans[range], !entry.executables.is_empty());
        let reason = refusal
            .unwrap_or_else(|| reason_for_miss(plans, has_others, self.cache.nearest_to(shape)));
        self.history.note_build(plans, reason);
        let is_library = |shared: &Shared| matches!(shared, Shared::Library(_));
        self.has_called_libraries |= plans[0].shared.iter().any(is_library);
        let executables = &mut self.cache.entries[shape].executables;
        executables.push(Executable::new(built, plans));
        Ok(executables.len() - 1)
    }

    fn run(
        &mut self,
        shape: usize,
        index: usize,
        range: Range<usize>,
        kernels: &Kernels,
        footprint: Footprint,
    ) -> Result<()> {
        let (entry, queue) = (&mut self.cache.entries[shape], &self.device.queue);
        let executable = &mut entry.executables[index];
        let mut pack = Pack {
            plans: &mut self.plans[range],
            layout: &entry.layout,
            kernels,
        };
        let has_callbacks = !pack.plans[0].jobs.is_empty();
        let outcome = has_callbacks.then(|| &*self.launch.outcome.get_or_insert_default());
        let (ticket, issued) = queue.submit(footprint, |keep| {
            match (
                self.device.place.gpu(),
                queue.stream(),
                &mut executable.built,
            ) {
                // SAFETY: `seal` checked the pack for races, `submit` admitted its claims and
                // ordered the stream after other users, and `prepare` gave the executable its
                // parameters.
                (_, Some(stream), Some(built)) => unsafe {
                    built.launch(stream, &mut pack, outcome, keep)
                },
                // SAFETY: as above.
                (Some(gpu), Some(stream), None) => unsafe {
                    self.streams.run(gpu, stream, &mut pack, outcome, keep)
                },
                // SAFETY: as above.
                _ => unsafe { host::run(&mut pack, outcome, self.shuffle.as_mut()) },
            }
        });
        (executable.ticket, self.last_ticket) = (ticket, ticket);
        (self.launch.ticket, self.launch.unsettled) = (ticket, Some(ticket));
        if let Some(outcome) = outcome {
            queue.track(ticket, outcome.clone());
        }
        if issued.is_err() {
            // Its parameters and its callbacks' mailboxes are in an unknown state.
            retire(&self.device, entry.executables.swap_remove(index));
        }
        issued
    }

    /// Hands the sealed plans' claims over to their submission, in the middle of a launch.
    pub fn settle(&mut self, claims: &mut Claims) {
        claims.settle(&self.device.queue, self.launch.unsettled.take(), false);
        self.release_plans();
    }

    /// As `settle`, at the end of a launch, whether or not it was refused. `plan` is exchanged for
    /// the memory that was written last, which is the likeliest to be in the processor's cache.
    pub fn end(&mut self, claims: &mut Claims, plan: &mut Plan) {
        claims.settle(&self.device.queue, self.launch.unsettled.take(), true);
        let last = self.sealed.len().checked_sub(1);
        self.release_plans();
        plan.clear();
        if let Some(last) = last {
            std::mem::swap(plan, &mut self.plans[last]);
        }
    }

    fn release_plans(&mut self) {
        let sealed = self.sealed.len();
        self.sealed.clear();
        self.plans[..sealed].iter_mut().for_each(Plan::clear);
        self.cache.trim(self.settings.cache_size, |executable| {
            retire(&self.device, executable)
        });
    }

    /// Lets go of every executable, and of `also`, once their launches have finished.
    pub fn retire(&mut self, also: Keep) {
        // A handle's table entry holds the queue, so a queue that kept it might never be dropped.
        if self.has_called_libraries {
            let _ = self.device.queue.wait(self.last_ticket);
        }
        self.cache
            .trim(0, |executable| retire(&self.device, executable));
        self.device.queue.keep_until(self.last_ticket, also);
    }
}

fn retire(device: &Device, executable: Executable) {
    device
        .queue
        .keep_until(executable.ticket, Box::new(executable));
}
