//! Failures that come to light after a launch has returned, and which wait reports them.

use super::queue::{Queue, SubmissionId};
use crate::error::{Error, Result};
use crate::sync::lock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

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

/// What has gone wrong, or still may, from submission `first` on.
pub(super) struct Failure {
    first: SubmissionId,
    /// Where a library failed: the last of the submissions that have no valid results.
    last_spoiled: Option<SubmissionId>,
    outcome: Arc<Outcome>,
}

impl Queue {
    /// Has a later wait report `outcome`, if nothing else has by then.
    pub fn track(&self, submission: SubmissionId, outcome: Arc<Outcome>) {
        let mut failures = lock(&self.failures);
        // Of the finished launches' panics only the first is kept, so the list stays bounded.
        let mut is_first = true;
        failures.retain(|it| {
            it.last_spoiled.is_some()
                || !self.is_known_finished(it.first)
                || (it.outcome.is_unreported() && std::mem::take(&mut is_first))
        });
        failures.push(Failure {
            first: submission,
            last_spoiled: None,
            outcome,
        });
    }

    /// Fails the submissions that are not known to have finished.
    pub fn fail_unfinished(&self, error: Error) {
        let (first, last) = self.unfinished().into_inner();
        let outcome = Arc::<Outcome>::default();
        outcome.fail(error);
        lock(&self.failures).push(Failure {
            first,
            last_spoiled: Some(last),
            outcome,
        });
    }

    /// Reports a library's failure that hit `submission`, or an earlier one that no one has seen.
    pub(super) fn report_spoiled(&self, submission: SubmissionId) -> Result<()> {
        self.report_up_to(submission, |it| {
            let matters = |last| submission <= last || it.outcome.is_unreported();
            it.last_spoiled.is_some_and(matters)
        })
    }

    /// Waits for `submission`, then reports a failure up to there that no one has seen yet.
    pub fn wait_and_report(&self, submission: SubmissionId) -> Result<()> {
        self.wait(submission)?;
        self.report_up_to(submission, |it| it.outcome.is_unreported())
    }

    fn report_up_to(&self, last: SubmissionId, matters: impl Fn(&Failure) -> bool) -> Result<()> {
        let failures = lock(&self.failures);
        let failure = failures.iter().find(|it| it.first <= last && matters(it));
        failure.map_or(Ok(()), |it| it.outcome.report())
    }
}
