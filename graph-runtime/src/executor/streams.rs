//! The streams executor: the plan issued node by node, as a CUDA programmer would write it.

use super::mailbox::Mailbox;
use super::tasks::{Overlap, builtin_task, with_task};
use super::{Pack, selected_arm};
use crate::driver::{Event, Stream};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::kernel::Kernels;
use crate::kernel::builtin::Builtin;
use crate::operation::Shared;
use crate::plan::{Kind, Layout, Plan, Section, Step};
use crate::queue::{Keep, Outcome};
use std::sync::Arc;

/// Further chains share streams, which only adds order.
const MAX_STREAMS: usize = 32;

/// The side streams and events, kept from launch to launch.
pub(super) struct Streams {
    synchronize_each: bool,
    side: Vec<Stream>,
    events: Vec<Event>,
}

impl Streams {
    pub fn new(synchronize_each: bool) -> Self {
        Self {
            synchronize_each,
            side: Vec::new(),
            events: Vec::new(),
        }
    }

    /// # Safety
    /// The facts that [`Pack`] lists hold for work on `main`, and `keep` outlives that work.
    pub unsafe fn run(
        &mut self,
        gpu: &'static Gpu,
        main: &Stream,
        pack: &mut Pack<'_>,
        outcome: Option<&Arc<Outcome>>,
        keep: &mut Vec<Keep>,
    ) -> Result<()> {
        while self.side.len() + 1 < pack.layout.order.chains().min(MAX_STREAMS) {
            self.side.push(main.sibling()?);
        }
        let Self {
            synchronize_each,
            ref side,
            ref mut events,
        } = *self;
        let (layout, kernels) = (pack.layout, pack.kernels);
        let issued = pack.plans.iter_mut().try_for_each(|plan| {
            let mut issuer = Issuer {
                gpu,
                main,
                side,
                events,
                events_used: 0,
                synchronize_each,
                plan,
                layout,
                kernels,
                outcome,
                keep,
            };
            issuer.section(&layout.root, 0)
        });
        if issued.is_err() {
            // The launch's ticket must cover whatever was issued.
            side.iter().for_each(|stream| drop(main.join(stream)));
        }
        issued
    }
}

/// Exists only inside [`Streams::run`], and relies on its contract.
struct Issuer<'a> {
    gpu: &'static Gpu,
    main: &'a Stream,
    side: &'a [Stream],
    events: &'a mut Vec<Event>,
    events_used: usize,
    synchronize_each: bool,
    plan: &'a mut Plan,
    layout: &'a Layout,
    kernels: &'a Kernels,
    outcome: Option<&'a Arc<Outcome>>,
    keep: &'a mut Vec<Keep>,
}

impl<'a> Issuer<'a> {
    fn stream(&self, lane: usize) -> &'a Stream {
        lane.checked_sub(1)
            .map_or(self.main, |side| &self.side[side])
    }

    /// Records an event on `lane`, and returns its index.
    fn record(&mut self, lane: usize) -> Result<usize> {
        if self.events_used == self.events.len() {
            self.events.push(Event::new(self.gpu.context)?);
        }
        self.stream(lane).record(&self.events[self.events_used])?;
        self.events_used += 1;
        Ok(self.events_used - 1)
    }

    /// Issues a section that forks from the stream `home` and joins it again.
    fn section(&mut self, Section { steps }: &Section, home: usize) -> Result<()> {
        let (order, events_before) = (&self.layout.order, self.events_used);
        let lane_of = |step: &Step| order.chain_of(step.node as u32) % MAX_STREAMS;
        if steps.iter().all(|step| lane_of(step) == home) {
            return steps.iter().try_for_each(|step| self.step(step, home));
        }
        let mut is_awaited: Vec<_> = steps
            .iter()
            .map(|step| step.is_last && lane_of(step) != home)
            .collect();
        for step in steps {
            for &earlier in &step.after {
                is_awaited[earlier as usize] |= lane_of(&steps[earlier as usize]) != lane_of(step);
            }
        }
        let forks = steps
            .iter()
            .any(|step| step.after.is_empty() && lane_of(step) != home);
        let fork = if forks { self.record(home)? } else { 0 };
        let mut event_of = vec![0; steps.len()];
        for (index, step) in steps.iter().enumerate() {
            let lane = lane_of(step);
            let elsewhere = step
                .after
                .iter()
                .filter(|&&earlier| lane_of(&steps[earlier as usize]) != lane);
            let forked = (step.after.is_empty() && lane != home).then_some(fork);
            for event in elsewhere
                .map(|&earlier| event_of[earlier as usize])
                .chain(forked)
            {
                self.stream(lane).wait(&self.events[event])?;
            }
            self.step(step, lane)?;
            if is_awaited[index] {
                event_of[index] = self.record(lane)?;
            }
        }
        for (step, &event) in steps.iter().zip(&event_of) {
            if step.is_last && lane_of(step) != home {
                self.stream(home).wait(&self.events[event])?;
            }
        }
        // A wait holds on to the recording that it saw, so the events are free again.
        self.events_used = events_before;
        Ok(())
    }

    fn step(&mut self, &Step { node, ref arms, .. }: &Step, lane: usize) -> Result<()> {
        match self.plan.kind(node) {
            Kind::While { .. } => {
                for _ in 0..self.plan.words_of(node)[1] {
                    if self.flag(node, lane)? == 0 {
                        break;
                    }
                    arms.iter().try_for_each(|body| self.section(body, lane))?;
                }
                Ok(())
            }
            Kind::Select => {
                let arm = arms.get(selected_arm(
                    self.plan.words_of(node),
                    self.flag(node, lane)?,
                ));
                arm.map_or(Ok(()), |arm| self.section(arm, lane))
            }
            _ => self
                .leaf(node, self.stream(lane))
                .map_err(|error| error.at(self.plan.label(node))),
        }
    }

    /// Waits for the stream and reads a conditional's flag.
    fn flag(&self, node: usize, lane: usize) -> Result<u32> {
        let mut bytes = [0; 4];
        // SAFETY: the first word is the address of the flag, which this node reads.
        unsafe {
            self.stream(lane)
                .download(bytes.as_mut_ptr(), self.plan.words_of(node)[0], 4)
        }
        .map_err(|error| error.at(self.plan.label(node)))?;
        Ok(u32::from_ne_bytes(bytes))
    }

    fn leaf(&mut self, node: usize, stream: &Stream) -> Result<()> {
        // SAFETY: the stream has been ordered after the node's dependencies. Mailboxes go in
        // `keep`, and the executable keeps handles and events.
        let issue = |task: &crate::driver::Task<'_>| unsafe { stream.issue(task) };
        match self.plan.kind(node) {
            Kind::Callback => {
                let mailbox = Arc::<Mailbox>::default();
                mailbox.post(self.plan, node, self.outcome);
                self.keep.push(Box::new(mailbox.clone()));
                issue(&mailbox.task())?;
            }
            Kind::Library => {
                if let Shared::Library(library) = self.plan.shared_of(node) {
                    // SAFETY: these are the node's words, and the stream has reached its turn.
                    unsafe { library.run(self.plan.words_of(node), Some(stream.cudarc())) }?;
                    stream.context().bind()?;
                }
            }
            kind => {
                with_task(
                    self.gpu,
                    self.kernels,
                    self.plan,
                    node,
                    Overlap::None,
                    issue,
                )?;
                if matches!(kind, Kind::Kernel(kernel) if kernel.launches_kernels()) {
                    issue(&builtin_task(
                        self.gpu,
                        Builtin::Nothing,
                        &[],
                        Overlap::None,
                    )?)?;
                }
            }
        }
        if self.synchronize_each {
            stream.synchronize()
        } else {
            Ok(())
        }
    }
}
