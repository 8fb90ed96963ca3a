//! The streams backend: the plan issued node by node, as a CUDA programmer would write it.

#![allow(unsafe_code, reason = "it issues work to the driver")]

use super::callbacks::CallbackQueue;
use super::interpreter::{Interpreter, Lane, Machine, interpret};
use super::pack::Pack;
use super::submission::Submission;
use super::tasks::{builtin_task, timestamp_task, with_task};
use crate::check::{Layout, Section, Step};
use crate::context::Gpu;
use crate::driver::{Event, Stream, Task};
use crate::error::Result;
use crate::kernel::builtin::Builtin;
use crate::plan::{LibraryWork, PackNode, TaskWork};
use crate::resources::{Resources, Timestamp};
use std::sync::Arc;

/// Further chains share streams, which only adds order.
const MAX_STREAMS: usize = 32;

pub(super) struct StreamsBackend {
    gpu: &'static Gpu,
    synchronize_each: bool,
    /// The device's stream, and then side streams, which are kept from launch to launch.
    streams: Vec<Stream>,
    events: Vec<Event>,
    events_used: usize,
}

impl StreamsBackend {
    pub fn new(gpu: &'static Gpu, stream: &Stream, synchronize_each: bool) -> Self {
        Self {
            gpu,
            synchronize_each,
            streams: vec![Stream::share(stream.context(), stream.cudarc())],
            events: Vec::new(),
            events_used: 0,
        }
    }

    pub fn run(
        &mut self,
        pack: &mut Pack<'_>,
        layout: &Layout,
        to: &mut Submission<'_>,
    ) -> Result<()> {
        while self.streams.len() < layout.order.chains().min(MAX_STREAMS) {
            self.streams.push(self.streams[0].sibling()?);
        }
        self.events_used = 0;
        // After an error too, the submission must cover whatever was issued.
        interpret(self, pack, layout, to).inspect_err(|_| {
            for side in &self.streams {
                _ = self.streams[0].join(side);
            }
        })
    }

    /// Records an event on `lane`, and returns its index.
    fn record(&mut self, lane: Lane) -> Result<usize> {
        if self.events_used == self.events.len() {
            self.events.push(Event::new(self.gpu.context)?);
        }
        self.streams[lane].record(&self.events[self.events_used])?;
        self.events_used += 1;
        Ok(self.events_used - 1)
    }

    fn wait(&self, lane: Lane, event: usize) -> Result<()> {
        self.streams[lane].wait(&self.events[event])
    }

    fn issue(&self, _: &Pack<'_>, task: &Task<'_>, lane: Lane) -> Result<()> {
        // SAFETY: the task is one of the pack's, and its stream has been ordered after its
        // dependencies. The submission keeps callbacks, and the cache handles; the driver keeps an
        // event until its recordings have run.
        unsafe { self.streams[lane].issue(task) }?;
        self.finish_node(lane)
    }

    fn finish_node(&self, lane: Lane) -> Result<()> {
        match self.synchronize_each {
            true => self.streams[lane].synchronize(),
            false => Ok(()),
        }
    }
}

impl Machine for StreamsBackend {
    fn section(
        run: &mut Interpreter<'_, '_, '_, Self>,
        section: &Section,
        home: Lane,
    ) -> Result<()> {
        let steps = &section.steps;
        let order = &run.layout.order;
        let events_before = run.machine.events_used;
        let lane_of = |step: &Step| order.chain_of(step.node as u32) % MAX_STREAMS;
        let is_away = |step: &Step| lane_of(step) != home;
        if !steps.iter().any(is_away) {
            return steps.iter().try_for_each(|step| run.step(step, home));
        }
        // The dependencies of a step that are on other streams.
        let elsewhere = |index: usize| {
            let earlier = steps[index].after.iter().map(|&earlier| earlier as usize);
            earlier.filter(move |&earlier| lane_of(&steps[earlier]) != lane_of(&steps[index]))
        };
        let mut is_awaited: Vec<_> = steps.iter().map(|it| it.is_last && is_away(it)).collect();
        for earlier in (0..steps.len()).flat_map(elsewhere) {
            is_awaited[earlier] = true;
        }
        let forks = |step: &Step| step.after.is_empty() && is_away(step);
        let fork = match steps.iter().any(forks) {
            true => run.machine.record(home)?,
            false => 0,
        };
        let mut event_of = vec![0; steps.len()];
        for (index, step) in steps.iter().enumerate() {
            let events = elsewhere(index).map(|earlier| event_of[earlier]);
            for event in events.chain(forks(step).then_some(fork)) {
                run.machine.wait(lane_of(step), event)?;
            }
            run.step(step, lane_of(step))?;
            if is_awaited[index] {
                event_of[index] = run.machine.record(lane_of(step))?;
            }
        }
        for (step, &event) in steps.iter().zip(&event_of) {
            if step.is_last && is_away(step) {
                run.machine.wait(home, event)?;
            }
        }
        // A wait holds on to the recording that it saw, so the events are free again.
        run.machine.events_used = events_before;
        Ok(())
    }

    fn flag(&self, _: &Pack<'_>, address: u64, lane: Lane) -> Result<u32> {
        let mut bytes = [0; 4];
        // SAFETY: the conditional has claimed its flag, and the stream has reached its turn.
        unsafe { self.streams[lane].download(bytes.as_mut_ptr(), address, 4) }?;
        Ok(u32::from_ne_bytes(bytes))
    }

    fn task(&self, pack: &Pack<'_>, at: PackNode, work: TaskWork<'_>, lane: Lane) -> Result<()> {
        let priority = pack.plans()[at.pass].priority_of(at.node);
        with_task(self.gpu, pack.kernels, work, None, |task| {
            self.issue(pack, &task.with_priority(priority), lane)
        })?;
        if matches!(work, TaskWork::Kernel(kind, ..) if kind.launches_kernels()) {
            let spacer = builtin_task(self.gpu, Builtin::Nothing, &[], None)?;
            self.issue(pack, &spacer, lane)?;
        }
        Ok(())
    }

    fn timestamp(&self, pack: &Pack<'_>, timestamp: &Timestamp, lane: Lane) -> Result<()> {
        self.issue(pack, &timestamp_task(timestamp), lane)
    }

    fn library(&self, resources: &Resources, work: LibraryWork<'_>, lane: Lane) -> Result<()> {
        // SAFETY: the stream has reached the node's turn.
        unsafe { resources.call(work, Some(self.streams[lane].cudarc())) }?;
        self.streams[lane].context().bind()?;
        self.finish_node(lane)
    }

    fn callback(
        &self,
        pack: &mut Pack<'_>,
        at: PackNode,
        to: &mut Submission<'_>,
        lane: Lane,
    ) -> Result<()> {
        let queue = Arc::<CallbackQueue>::default();
        queue.post(pack, at, to);
        self.issue(pack, &queue.task(), lane)
    }
}
