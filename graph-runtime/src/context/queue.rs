//! A device's stream, with a number for every submission.
//!
//! An event between two launches costs as much as a small kernel, so events are recorded lazily. A
//! submission gets one, its fence, when someone asks whether it has finished. It also gets one just
//! before unrelated work follows it, so that a later wait for it does not wait for that work too.

use super::launch::Outcome;
use super::sleep::Sleepers;
use crate::driver::{Event, Stream};
use crate::error::{Error, Result};
use crate::sync::{forbid_in_node, in_node, lock};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

/// How many fences may be pending before a submission waits, which bounds what they keep alive.
const MAX_FENCES: usize = 1024;

/// Counts the submissions to one queue from 1. The default precedes them all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubmissionId(pub(super) u64);

/// Something that must live until a submission has finished.
pub(crate) type Keep = Box<dyn Send>;

pub(crate) struct Queue {
    /// `None` on the host, where a submission has finished when it returns.
    stream: Option<Stream>,
    /// The stream is the application's, so work that we do not see may follow any submission.
    shared: bool,
    submitted: AtomicU64,
    /// One more than `submitted` while a submission is being issued.
    begun: AtomicU64,
    finished: AtomicU64,
    /// The submission of the latest `Launch`, while that handle is alive.
    watched: AtomicU64,
    state: Mutex<State>,
    outcomes: Mutex<Vec<(SubmissionId, Arc<Outcome>)>>,
    pub(super) sleepers: Sleepers,
    /// The submissions that were unfinished each time that a library failed.
    spoiled: Mutex<Vec<(RangeInclusive<SubmissionId>, Arc<Outcome>)>>,
}

#[derive(Default)]
struct State {
    fences: VecDeque<Fence>,
    spare: Vec<Arc<Event>>,
    /// How many buffers the latest submission used.
    latest_buffers: usize,
}

/// What finished launches no longer need. It is dropped after unlocking, since destructors may use
/// the runtime, and it stops their panics, which would lose the number of a submission.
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
    submission: SubmissionId,
    event: Arc<Event>,
    keep: Vec<Keep>,
}

/// How the buffers of a submission relate to those of the one before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct BufferReuse {
    pub buffers: usize,
    /// How many of them `previous` used.
    pub in_common: usize,
    pub previous: SubmissionId,
}

impl Queue {
    pub fn new(stream: Option<Stream>, shared: bool) -> Arc<Self> {
        Arc::new(Self {
            stream,
            shared,
            submitted: AtomicU64::new(0),
            begun: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            watched: AtomicU64::new(0),
            state: Mutex::default(),
            outcomes: Mutex::default(),
            sleepers: Sleepers::default(),
            spoiled: Mutex::default(),
        })
    }

    pub fn stream(&self) -> Option<&Stream> {
        self.stream.as_ref()
    }

    pub fn latest(&self) -> SubmissionId {
        SubmissionId(self.submitted.load(Acquire))
    }

    pub fn is_known_finished(&self, submission: SubmissionId) -> bool {
        submission.0 <= self.finished.load(Acquire)
    }

    /// Runs `issue` as the next submission, and keeps what it adds to its list until that has
    /// finished. A failed submission gets a number too, since part of it may be running.
    pub fn submit(
        &self,
        reuse: BufferReuse,
        issue: impl FnOnce(&mut Vec<Keep>) -> Result<()>,
    ) -> (SubmissionId, Result<()>) {
        // Declared before the lock is taken, so that it is dropped after the lock is released.
        let mut released = Released::default();
        let mut state = lock(&self.state);
        let previous = self.latest();
        let covers = reuse.previous == previous && reuse.in_common == state.latest_buffers;
        if (!covers || self.watched.load(Relaxed) == previous.0)
            && let Err(error) = self.fence_latest(&mut state, &mut released)
        {
            return (previous, Err(error));
        }
        let (submission, mut keep) = (SubmissionId(previous.0 + 1), Vec::new());
        self.begun.store(submission.0, Release);
        let mut issued = issue(&mut keep);
        state.latest_buffers = reuse.buffers;
        self.submitted.store(submission.0, Release);
        if self.stream.is_none() {
            self.finished.store(submission.0, Release);
        }
        if self.shared || !keep.is_empty() {
            issued = issued.and(self.keep_locked(&mut state, keep, &mut released));
        }
        (submission, issued)
    }

    /// Makes a submission of whatever the stream holds now, including work that is not ours.
    pub fn mark(&self) -> Result<SubmissionId> {
        let (submission, issued) = self.submit(
            BufferReuse {
                buffers: 1,
                ..Default::default()
            },
            |_| Ok(()),
        );
        issued.map(|()| submission)
    }

    /// Drops `keep` once everything up to `submission` has finished.
    pub fn keep_until(&self, submission: SubmissionId, keep: Keep) {
        if !matches!(self.poll(submission), Ok(true)) {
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
            (Ok(()), Some(fence)) if fence.submission == self.latest() => fence.keep.extend(keep),
            (Ok(()), _) => released.0.extend(keep),
        }
        fenced
    }

    fn fence_latest(&self, state: &mut State, released: &mut Released) -> Result<()> {
        let submission = self.latest();
        let Some(stream) = &self.stream else {
            return Ok(());
        };
        let fenced = state
            .fences
            .back()
            .is_some_and(|fence| fence.submission == submission);
        if fenced || self.is_known_finished(submission) {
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
                self.finished.fetch_max(fence.submission.0, AcqRel);
            }
            self.release_finished(state, released);
        }
        let event = match state.spare.pop() {
            Some(event) => event,
            None => Arc::new(Event::new(stream.context())?),
        };
        stream.record(&event)?;
        state.fences.push_back(Fence {
            submission,
            event,
            keep: Vec::new(),
        });
        Ok(())
    }

    fn release_finished(&self, state: &mut State, released: &mut Released) {
        let done = state
            .fences
            .partition_point(|fence| self.is_known_finished(fence.submission));
        for mut fence in state.fences.drain(..done) {
            released.0.append(&mut fence.keep);
            if Arc::get_mut(&mut fence.event).is_some() {
                state.spare.push(fence.event);
            }
        }
    }

    /// The first fence at or after `submission`, or `None` if that is known to have finished.
    fn fence(&self, submission: SubmissionId) -> Result<Option<(SubmissionId, Arc<Event>)>> {
        forbid_in_node()?;
        let Some(stream) = self
            .stream
            .as_ref()
            .filter(|_| !self.is_known_finished(submission))
        else {
            return Ok(None);
        };
        stream.context().bind()?;
        let mut released = Released::default();
        let mut state = lock(&self.state);
        if state
            .fences
            .back()
            .is_none_or(|fence| fence.submission < submission)
        {
            stream.bind()?;
            self.fence_latest(&mut state, &mut released)?;
        }
        let first = state
            .fences
            .partition_point(|fence| fence.submission < submission);
        let fence = state
            .fences
            .get(first)
            .filter(|_| !self.is_known_finished(submission));
        Ok(fence.map(|fence| (fence.submission, fence.event.clone())))
    }

    pub fn note_finished(&self, submission: SubmissionId) {
        self.finished.fetch_max(submission.0, AcqRel);
        let mut released = Released::default();
        self.release_finished(&mut lock(&self.state), &mut released);
    }

    pub fn poll(&self, submission: SubmissionId) -> Result<bool> {
        let Some((fenced, event)) = self.fence(submission)? else {
            return Ok(true);
        };
        let done = event.is_done()?;
        drop(event);
        if done {
            self.note_finished(fenced);
        }
        Ok(done)
    }

    pub fn wait(&self, submission: SubmissionId) -> Result<()> {
        let Some((fenced, event)) = self.fence(submission)? else {
            return Ok(());
        };
        event.synchronize()?;
        drop(event);
        self.note_finished(fenced);
        Ok(())
    }

    /// An event that follows `submission`, or `None` if that has finished.
    pub fn event_after(&self, submission: SubmissionId) -> Result<Option<Arc<Event>>> {
        if self.poll(submission)? {
            return Ok(None);
        }
        Ok(self.fence(submission)?.map(|(_, event)| event))
    }

    /// Makes `stream` wait for `submission`, without blocking the host. The stream may be of
    /// another context, and its own is current afterwards.
    pub fn order_before(&self, submission: SubmissionId, stream: &Stream) -> Result<()> {
        let event = self.event_after(submission)?;
        let waited = (stream.context().bind())
            .and_then(|()| event.map_or(Ok(()), |event| stream.wait(&event)));
        // Dropping the event may have bound its context.
        waited.and_then(|()| stream.context().bind())
    }

    /// Call before the stream is made to wait for other work, which must stay out of the latest
    /// submission's fence.
    pub fn fence_before_waiting(&self) -> Result<()> {
        self.fence(self.latest())?;
        // What the fence has released may have bound another context.
        (self.stream.iter()).try_for_each(|stream| stream.context().bind())
    }

    /// A launch that submitted nothing leaves the watch as it is.
    pub fn watch(&self, submission: SubmissionId) {
        if submission != SubmissionId::default() {
            self.watched.store(submission.0, Relaxed);
        }
    }

    /// Losing a race with `watch` only makes one wait longer than it needs to be.
    pub fn unwatch(&self, submission: SubmissionId) {
        if self.watched.load(Relaxed) == submission.0 {
            self.watched.store(0, Relaxed);
        }
    }

    /// Has a later wait report `outcome`, if nothing else has by then.
    pub fn track(&self, submission: SubmissionId, outcome: Arc<Outcome>) {
        let mut outcomes = lock(&self.outcomes);
        // Of the finished launches only the first failure is kept, so the list stays bounded.
        let mut first = true;
        outcomes.retain(|(submission, outcome)| {
            !self.is_known_finished(*submission)
                || (outcome.is_unreported() && std::mem::take(&mut first))
        });
        outcomes.push((submission, outcome));
    }

    /// Fails the submissions that are not known to have finished, with the one that is being issued.
    /// It does not lock `state`, which that one holds.
    pub fn fail_unfinished(&self, error: Error) {
        let first = SubmissionId(self.finished.load(Acquire) + 1);
        let last = SubmissionId(self.begun.load(Acquire));
        let outcome = Arc::<Outcome>::default();
        outcome.fail(error);
        lock(&self.spoiled).push((first..=last, outcome.clone()));
        self.track(first, outcome);
    }

    /// Reports a failure that hit `submission`, or one before it that no one has seen yet.
    pub(super) fn report_spoiled(&self, submission: SubmissionId) -> Result<()> {
        let spoiled = lock(&self.spoiled);
        let failed = spoiled.iter().find(|(hit, outcome)| {
            hit.contains(&submission) || (*hit.start() <= submission && outcome.is_unreported())
        });
        failed.map_or(Ok(()), |(_, outcome)| outcome.report())
    }

    /// Waits for `submission`, then reports a callback's panic up to there that no one has seen yet.
    pub fn wait_and_report(&self, submission: SubmissionId) -> Result<()> {
        self.wait(submission)?;
        let outcomes = lock(&self.outcomes);
        let failed = outcomes
            .iter()
            .find(|(at, outcome)| *at <= submission && outcome.is_unreported());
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
