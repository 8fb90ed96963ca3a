//! A device's stream, with a numbered ticket for every submission.
//!
//! An event between two launches costs as much as a small kernel, so events are recorded lazily. A
//! ticket gets a fence when someone asks for it, or just before a submission that would otherwise
//! make a later wait for that ticket wait for unrelated work too.

use crate::driver::{Event, Stream};
use crate::error::{Error, Result};
use crate::sync::{forbid_in_node, in_node, lock};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

/// How many fences may be pending before a submission waits, which bounds what they keep alive.
const MAX_FENCES: usize = 1024;

pub(crate) type Keep = Box<dyn Send>;

pub(crate) struct Queue {
    /// `None` on the host, where a submission has finished when it returns.
    stream: Option<Stream>,
    /// The stream is the application's, so work that we do not see may follow any ticket.
    shared: bool,
    submitted: AtomicU64,
    finished: AtomicU64,
    /// The ticket of the latest `Launch`, while that handle is alive.
    watched: AtomicU64,
    state: Mutex<State>,
    outcomes: Mutex<Vec<(u64, Arc<Outcome>)>>,
}

#[derive(Default)]
struct State {
    fences: VecDeque<Fence>,
    spare: Vec<Arc<Event>>,
    /// How many buffers the latest submission used.
    latest_buffers: usize,
}

/// What finished launches no longer need. It is dropped after unlocking, since destructors may use
/// the runtime, and it stops their panics, which would lose the ticket of a submission.
#[derive(Default)]
struct Released(Vec<Keep>);

impl Drop for Released {
    fn drop(&mut self) {
        for keep in self.0.drain(..) {
            if catch_unwind(AssertUnwindSafe(|| drop(keep))).is_err() {
                log::error!("the destructor of a library handle or of a callback panicked");
            }
        }
    }
}

struct Fence {
    ticket: u64,
    event: Arc<Event>,
    keep: Vec<Keep>,
}

/// How the buffers of a submission relate to those of the one before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    pub buffers: usize,
    /// How many of them ticket `previous` used.
    pub in_common: usize,
    pub previous: u64,
}

/// Receives the first panic among the callbacks of one launch.
#[derive(Default)]
pub(crate) struct Outcome {
    error: OnceLock<Error>,
    reported: AtomicBool,
}

impl Outcome {
    pub fn fail(&self, error: Error) {
        let _ = self.error.set(error);
    }

    pub fn report(&self) -> Result<()> {
        let Some(error) = self.error.get() else {
            return Ok(());
        };
        self.reported.store(true, Relaxed);
        Err(error.clone())
    }

    fn is_unreported(&self) -> bool {
        self.error.get().is_some() && !self.reported.load(Relaxed)
    }
}

impl Queue {
    pub fn new(stream: Option<Stream>, shared: bool) -> Arc<Self> {
        Arc::new(Self {
            stream,
            shared,
            submitted: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            watched: AtomicU64::new(0),
            state: Mutex::default(),
            outcomes: Mutex::default(),
        })
    }

    pub fn stream(&self) -> Option<&Stream> {
        self.stream.as_ref()
    }

    pub fn latest(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub fn is_known_finished(&self, ticket: u64) -> bool {
        ticket <= self.finished.load(Acquire)
    }

    /// Runs `issue` as the next submission, and keeps what it adds to its list until that has
    /// finished. A failed submission gets a ticket too, since part of it may be running.
    pub fn submit(
        &self,
        footprint: Footprint,
        issue: impl FnOnce(&mut Vec<Keep>) -> Result<()>,
    ) -> (u64, Result<()>) {
        // Declared before the lock is taken, so that it is dropped after the lock is released.
        let mut released = Released::default();
        let mut state = lock(&self.state);
        let previous = self.latest();
        let covers = footprint.previous == previous && footprint.in_common == state.latest_buffers;
        if (!covers || self.watched.load(Relaxed) == previous)
            && let Err(error) = self.fence_latest(&mut state, &mut released)
        {
            return (previous, Err(error));
        }
        let mut keep = Vec::new();
        let mut issued = issue(&mut keep);
        let ticket = previous + 1;
        state.latest_buffers = footprint.buffers;
        self.submitted.store(ticket, Release);
        if self.stream.is_none() {
            self.finished.store(ticket, Release);
        }
        if self.shared || !keep.is_empty() {
            issued = issued.and(self.keep_locked(&mut state, keep, &mut released));
        }
        (ticket, issued)
    }

    /// Gives a ticket to whatever the stream holds now, including work that is not ours.
    pub fn mark(&self) -> Result<u64> {
        let (ticket, issued) = self.submit(
            Footprint {
                buffers: 1,
                ..Default::default()
            },
            |_| Ok(()),
        );
        issued.map(|()| ticket)
    }

    /// Drops `keep` once everything up to `ticket` has finished.
    pub fn keep_until(&self, ticket: u64, keep: Keep) {
        if !matches!(self.poll(ticket), Ok(true)) {
            let mut released = Released::default();
            let _ = self.keep_locked(&mut lock(&self.state), vec![keep], &mut released);
        }
    }

    fn keep_locked(
        &self,
        state: &mut State,
        keep: Vec<Keep>,
        released: &mut Released,
    ) -> Result<()> {
        let fenced = self.fence_latest(state, released);
        match (&fenced, state.fences.back_mut()) {
            // Without a fence there is no safe moment to drop it.
            (Err(_), _) => std::mem::forget(keep),
            (Ok(()), Some(fence)) if fence.ticket == self.latest() => fence.keep.extend(keep),
            (Ok(()), _) => released.0.extend(keep),
        }
        fenced
    }

    fn fence_latest(&self, state: &mut State, released: &mut Released) -> Result<()> {
        let ticket = self.latest();
        let Some(stream) = &self.stream else {
            return Ok(());
        };
        let fenced = state
            .fences
            .back()
            .is_some_and(|fence| fence.ticket == ticket);
        if fenced || self.is_known_finished(ticket) {
            return Ok(());
        }
        // Asking at every 16th fence keeps the driver call off most launches.
        if state.fences.len() % 16 == 15 {
            if state.fences.len() + 1 >= MAX_FENCES {
                state.fences[0].event.synchronize()?;
            }
            for fence in &state.fences {
                if !fence.event.is_done()? {
                    break;
                }
                self.finished.fetch_max(fence.ticket, AcqRel);
            }
            self.release_finished(state, released);
        }
        let event = match state.spare.pop() {
            Some(event) => event,
            None => Arc::new(Event::new(stream.context())?),
        };
        stream.record(&event)?;
        state.fences.push_back(Fence {
            ticket,
            event,
            keep: Vec::new(),
        });
        Ok(())
    }

    fn release_finished(&self, state: &mut State, released: &mut Released) {
        let done = state
            .fences
            .partition_point(|fence| self.is_known_finished(fence.ticket));
        for mut fence in state.fences.drain(..done) {
            released.0.append(&mut fence.keep);
            if Arc::get_mut(&mut fence.event).is_some() {
                state.spare.push(fence.event);
            }
        }
    }

    /// The first fence at or after `ticket`, or `None` if that is known to have finished.
    fn fence(&self, ticket: u64) -> Result<Option<(u64, Arc<Event>)>> {
        forbid_in_node()?;
        let Some(stream) = self
            .stream
            .as_ref()
            .filter(|_| !self.is_known_finished(ticket))
        else {
            return Ok(None);
        };
        stream.context().bind()?;
        let mut released = Released::default();
        let mut state = lock(&self.state);
        if state
            .fences
            .back()
            .is_none_or(|fence| fence.ticket < ticket)
        {
            stream.bind()?;
            self.fence_latest(&mut state, &mut released)?;
        }
        let first = state.fences.partition_point(|fence| fence.ticket < ticket);
        let fence = state
            .fences
            .get(first)
            .filter(|_| !self.is_known_finished(ticket));
        Ok(fence.map(|fence| (fence.ticket, fence.event.clone())))
    }

    pub fn note_finished(&self, ticket: u64) {
        self.finished.fetch_max(ticket, AcqRel);
        let mut released = Released::default();
        self.release_finished(&mut lock(&self.state), &mut released);
    }

    pub fn poll(&self, ticket: u64) -> Result<bool> {
        let Some((fenced, event)) = self.fence(ticket)? else {
            return Ok(true);
        };
        let done = event.is_done()?;
        drop(event);
        if done {
            self.note_finished(fenced);
        }
        Ok(done)
    }

    pub fn wait(&self, ticket: u64) -> Result<()> {
        let Some((fenced, event)) = self.fence(ticket)? else {
            return Ok(());
        };
        event.synchronize()?;
        drop(event);
        self.note_finished(fenced);
        Ok(())
    }

    /// An event that follows `ticket`, or `None` if that has finished.
    pub fn event_after(&self, ticket: u64) -> Result<Option<Arc<Event>>> {
        if self.poll(ticket)? {
            return Ok(None);
        }
        Ok(self.fence(ticket)?.map(|(_, event)| event))
    }

    /// Makes `stream` wait for `ticket`, without blocking the host.
    pub fn order_before(&self, ticket: u64, stream: &Stream) -> Result<()> {
        self.event_after(ticket)?
            .map_or(Ok(()), |event| stream.wait(&event))
    }

    pub fn watch(&self, ticket: u64) {
        self.watched.store(ticket, Relaxed);
    }

    /// Losing a race with `watch` only makes one wait longer than it needs to be.
    pub fn unwatch(&self, ticket: u64) {
        if self.watched.load(Relaxed) == ticket {
            self.watched.store(0, Relaxed);
        }
    }

    /// Has a later wait report `outcome`, if nothing else has by then.
    pub fn track(&self, ticket: u64, outcome: Arc<Outcome>) {
        let mut outcomes = lock(&self.outcomes);
        // Of the finished launches only the first failure is kept, so the list stays bounded.
        let mut first = true;
        outcomes.retain(|(ticket, outcome)| {
            !self.is_known_finished(*ticket)
                || (outcome.is_unreported() && std::mem::take(&mut first))
        });
        outcomes.push((ticket, outcome));
    }

    /// Waits for `ticket`, then reports a callback's panic up to there that no one has seen yet.
    pub fn wait_and_report(&self, ticket: u64) -> Result<()> {
        self.wait(ticket)?;
        let outcomes = lock(&self.outcomes);
        let failed = outcomes
            .iter()
            .find(|(at, outcome)| *at <= ticket && outcome.is_unreported());
        failed.map_or(Ok(()), |(_, outcome)| outcome.report())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let state = std::mem::take(&mut *lock(&self.state));
        let Some(stream) = self.stream.take() else {
            return;
        };
        let keeps = state.fences.iter().rfind(|fence| !fence.keep.is_empty());
        let pending =
            keeps.is_some_and(|fence| in_node() || !matches!(fence.event.is_done(), Ok(true)));
        let release = move || {
            let state = state;
            if pending
                && stream
                    .context()
                    .bind()
                    .and_then(|()| stream.synchronize())
                    .is_err()
            {
                std::mem::forget(state);
            }
        };
        // Waiting here would block the caller on work that may be waiting for the caller.
        match pending || in_node() {
            true => crate::sync::on_another_thread(release),
            false => release(),
        }
    }
}
