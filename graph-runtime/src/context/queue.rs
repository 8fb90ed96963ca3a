//! A device's stream, with a number for every submission.
//!
//! An event between two launches costs as much as a small kernel, so events are recorded lazily. A
//! submission gets one, its fence, when someone asks whether it has finished. It also gets one just
//! before unrelated work follows it, so that a later wait for it does not wait for that work too.
//!
//! A submission can block for as long as the GPU takes, so nothing that only asks takes its lock.

use super::failures::Failure;
use super::fences::{self, Fence, Fences, Keep};
use super::sleep::Sleepers;
use crate::driver::{Event, Stream};
use crate::error::Result;
use crate::sync::{
    forbid_in_node, here_if, in_node, in_poll, lock, on_another_thread, thread_key, without_waiting,
};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, TryLockError};

/// How many fences may be pending before a submission waits, which bounds what they keep alive.
const MAX_FENCES: usize = 1024;

/// Counts the submissions to one queue from 1. `NONE`, the default, precedes them all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SubmissionId(pub(super) u64);

impl SubmissionId {
    pub const NONE: Self = Self(0);
}

pub(crate) struct Queue {
    /// Declared before the stream, which keeps the context alive.
    fences: Mutex<Fences>,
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
    /// Held while a submission is issued, so that they reach the stream one by one.
    issuer: Mutex<Issuer>,
    pub(super) failures: Mutex<Vec<Failure>>,
    pub(super) sleepers: Sleepers,
}

/// The thread that made the latest submission, and how many buffers that used.
#[derive(Default)]
struct Issuer {
    thread: usize,
    buffers: usize,
}

/// How many threads are issuing to any GPU. A launch that waits for room in the driver's queue
/// blocks the calls that destroy graphs, events and streams.
static ISSUING: AtomicUsize = AtomicUsize::new(0);

fn is_anyone_issuing() -> bool {
    ISSUING.load(Relaxed) > 0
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
            issuer: Mutex::default(),
            fences: Mutex::default(),
            failures: Mutex::default(),
            sleepers: Sleepers::default(),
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
        let thread = thread_key();
        let mut issuer = lock(&self.issuer);
        let previous = self.latest();
        // Another thread may be about to watch its submission.
        let continues = reuse.previous == previous
            && reuse.in_common == issuer.buffers
            && issuer.thread == thread
            && self.watched.load(Relaxed) != previous.0;
        if !continues && let Err(error) = self.fence_in_turn() {
            return (previous, Err(error));
        }
        let submission = SubmissionId(previous.0 + 1);
        let mut keep = Vec::new();
        self.begun.store(submission.0, Release);
        let mut issued = self.while_issuing(|| issue(&mut keep));
        *issuer = Issuer {
            thread,
            buffers: reuse.buffers,
        };
        self.submitted.store(submission.0, Release);
        if self.stream.is_none() {
            self.finished.store(submission.0, Release);
        }
        let needs_fence = self.shared || !keep.is_empty();
        if needs_fence {
            let keep = keep.into_iter().map(|keep| (submission, keep));
            lock(&self.fences).kept.extend(keep);
            issued = issued.and(self.fence_in_turn());
        }
        if let Some(stream) = &self.stream {
            // Whoever then finds the pool empty meets the error.
            _ = stream.context().reserve_events();
        }
        drop(issuer);
        if needs_fence || !continues {
            self.release();
        }
        (submission, issued)
    }

    fn while_issuing<R>(&self, issue: impl FnOnce() -> R) -> R {
        if self.stream.is_none() {
            return issue();
        }
        ISSUING.fetch_add(1, Relaxed);
        let issued = issue();
        ISSUING.fetch_sub(1, Relaxed);
        issued
    }

    /// Makes a submission of whatever the stream holds now, including work that is not ours.
    pub fn mark(&self) -> Result<SubmissionId> {
        let reuse = BufferReuse {
            buffers: 1,
            ..Default::default()
        };
        let (submission, issued) = self.submit(reuse, |_| Ok(()));
        issued.map(|()| submission)
    }

    /// Allocates now the fences of a host that does not run far ahead.
    pub fn reserve(&self) -> Result<()> {
        const FENCES: usize = 32;
        while let Some(stream) = &self.stream
            && lock(&self.fences).spare.len() < FENCES
        {
            let event = Arc::new(Event::new(stream.context())?);
            lock(&self.fences).spare.push(event);
        }
        let mut fences = lock(&self.fences);
        fences.pending.reserve(FENCES);
        fences.spare.reserve(FENCES);
        Ok(())
    }

    /// Drops `keep` once everything up to `submission` has finished.
    pub fn keep_until(&self, submission: SubmissionId, keep: Keep) {
        if !matches!(self.ask(submission), Ok(true)) {
            fences::insert(&mut lock(&self.fences).kept, (submission, keep));
            // Another thread may have seen it finish meanwhile.
            self.release();
        }
    }

    /// Gives the latest submission a fence, if it needs one, and says whether it did.
    fn fence_latest(&self) -> Result<bool> {
        let submission = self.latest();
        let Some(stream) = self.stream().filter(|_| self.lacks_fence(submission)) else {
            return Ok(false);
        };
        let spare = lock(&self.fences).spare.pop();
        let event = spare.map_or_else(|| Event::new(stream.context()).map(Arc::new), Ok)?;
        self.while_issuing(|| stream.record(&event))?;
        fences::insert(&mut lock(&self.fences).pending, (submission, event));
        Ok(true)
    }

    /// As `fence_latest`, for the issuer, who also waits while too many fences are pending.
    fn fence_in_turn(&self) -> Result<()> {
        if !self.fence_latest()? {
            return Ok(());
        }
        let pending = lock(&self.fences).pending.len();
        let mut must_wait = pending >= MAX_FENCES;
        // Asking at every 16th fence keeps the driver call off most launches.
        if !must_wait && !pending.is_multiple_of(16) {
            return Ok(());
        }
        loop {
            let unfinished = *self.unfinished().start();
            let Some((submission, event)) = lock(&self.fences).after(unfinished).cloned() else {
                return Ok(());
            };
            if std::mem::take(&mut must_wait) {
                event.synchronize()?;
            } else if !event.is_done()? {
                return Ok(());
            }
            self.finished.fetch_max(submission.0, AcqRel);
        }
    }

    fn lacks_fence(&self, submission: SubmissionId) -> bool {
        lock(&self.fences).after(submission).is_none() && !self.is_known_finished(submission)
    }

    /// Whether `submission` needs a fence that could block in the driver, behind another thread's
    /// launch.
    pub fn is_behind_issuer(&self, submission: SubmissionId) -> bool {
        self.lacks_fence(submission)
            && matches!(self.issuer.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// The first fence at or after `submission`, or `None` if that is known to have finished.
    fn fence(&self, submission: SubmissionId) -> Result<Option<Fence>> {
        forbid_in_node()?;
        let is_pending = || !self.is_known_finished(submission);
        let Some(stream) = self.stream.as_ref().filter(|_| is_pending()) else {
            return Ok(None);
        };
        stream.context().bind()?;
        if self.lacks_fence(submission) {
            stream.bind()?;
            self.fence_latest()?;
        }
        let fence = lock(&self.fences).after(submission).cloned();
        Ok(fence.filter(|_| is_pending()))
    }

    pub fn note_finished(&self, submission: SubmissionId) {
        self.finished.fetch_max(submission.0, AcqRel);
        self.release();
    }

    fn release(&self) {
        let released = lock(&self.fences).release(SubmissionId(self.finished.load(Acquire)));
        let could_block = !released.0.is_empty() && in_poll() && is_anyone_issuing();
        here_if(!could_block, || drop(released));
    }

    /// Whether `submission` has finished. Neither this nor a destructor that it runs blocks.
    pub fn poll(&self, submission: SubmissionId) -> Result<bool> {
        without_waiting(|| self.ask(submission))
    }

    fn ask(&self, submission: SubmissionId) -> Result<bool> {
        // The issuer is recording the fence, or is continuing the work on the same buffers.
        if self.is_behind_issuer(submission) {
            return Ok(false);
        }
        self.finish_if(submission, Event::is_done)
    }

    pub fn wait(&self, submission: SubmissionId) -> Result<()> {
        let wait = |event: &Event| event.synchronize().map(|()| true);
        self.finish_if(submission, wait).map(drop)
    }

    fn finish_if(
        &self,
        submission: SubmissionId,
        is_done: impl FnOnce(&Event) -> Result<bool>,
    ) -> Result<bool> {
        if let Some((fenced, event)) = self.fence(submission)? {
            if !is_done(&event)? {
                return Ok(false);
            }
            drop(event);
            self.note_finished(fenced);
        }
        Ok(true)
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
        stream.context().bind()?;
        event.map_or(Ok(()), |event| stream.wait(&event))
    }

    /// Call before the stream is made to wait for other work, which must stay out of the latest
    /// submission's fence.
    pub fn fence_before_waiting(&self) -> Result<()> {
        self.fence(self.latest()).map(drop)
    }

    /// Has a fence put between `submission` and the next, if it is still the latest.
    pub fn watch(&self, submission: SubmissionId) {
        self.watched.fetch_max(submission.0, Relaxed);
    }

    pub fn unwatch(&self, submission: SubmissionId) {
        let SubmissionId(own) = submission;
        _ = self.watched.compare_exchange(own, 0, Relaxed, Relaxed);
    }

    /// The submissions that are not known to have finished, with the one that is being issued.
    pub(super) fn unfinished(&self) -> RangeInclusive<SubmissionId> {
        SubmissionId(self.finished.load(Acquire) + 1)..=SubmissionId(self.begun.load(Acquire))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let last_kept = lock(&self.fences).kept.back().map(|it| it.0);
        let is_idle = last_kept.is_none_or(|last| matches!(self.ask(last), Ok(true)));
        let could_block = !is_idle || in_node() || is_anyone_issuing();
        let Some(stream) = self.stream.take_if(|_| could_block) else {
            return;
        };
        let fences = std::mem::take(&mut *lock(&self.fences));
        // Waiting here would block the caller on work that may be waiting for the caller.
        on_another_thread(move || {
            let drain = || stream.context().bind().and_then(|()| stream.synchronize());
            if !is_idle && drain().is_err() {
                return std::mem::forget(fences);
            }
            // The stream keeps the context alive, so it goes last.
            drop(fences);
        });
    }
}
