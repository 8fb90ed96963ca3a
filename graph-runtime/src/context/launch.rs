//! A submitted launch.

use super::failures::Outcome;
use super::queue::{Queue, SubmissionId};
use crate::error::Result;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// One submitted launch. Dropping it neither waits nor cancels.
///
/// It is a future on any executor: `graph.launch(..)?.await?` gives what [`wait`](Self::wait) does.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let mut x = device.zeros::<u32>(8)?;
/// let launch = Graph::new(&device).launch(fill(&mut x, 1))?;
/// launch.wait()?;
/// assert!(launch.is_done()?);
/// # Ok::<(), Error>(())
/// ```
pub struct Launch {
    queue: Arc<Queue>,
    submission: SubmissionId,
    outcome: Option<Arc<Outcome>>,
}

impl Launch {
    pub(crate) fn new(
        queue: &Arc<Queue>,
        submission: SubmissionId,
        outcome: Option<Arc<Outcome>>,
    ) -> Self {
        queue.watch(submission);
        Self {
            queue: queue.clone(),
            submission,
            outcome,
        }
    }

    /// Waits for this launch, not for later ones, and reports a fault or a callback's panic.
    /// By CUDA's default the thread spins, which is the quickest.
    pub fn wait(&self) -> Result<()> {
        self.queue.wait(self.submission)?;
        self.report()
    }

    /// As [`Launch::wait`], but the thread sleeps, and so wakes a little later.
    pub fn wait_sleeping(&self) -> Result<()> {
        self.queue.sleep(self.submission)?;
        self.report()
    }

    /// Whether the launch has finished, with the same errors as [`Launch::wait`].
    pub fn is_done(&self) -> Result<bool> {
        Ok(self.queue.poll(self.submission)? && self.report().map(|()| true)?)
    }

    fn report(&self) -> Result<()> {
        self.queue.report_spoiled(self.submission)?;
        self.outcome.as_deref().map_or(Ok(()), Outcome::report)
    }
}

impl Future for Launch {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.is_done()? {
            return Poll::Ready(Ok(()));
        }
        self.queue.wake_after(self.submission, context.waker())?;
        Poll::Pending
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.queue.unwatch(self.submission);
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Launch").field(&self.submission.0).finish()
    }
}
