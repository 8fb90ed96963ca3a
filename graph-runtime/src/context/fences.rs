//! The events that tell how far a queue has come, and what is kept alive until it has.
//!
//! This is only the bookkeeping. The queue locks it briefly, and calls the driver outside the lock.

use super::queue::SubmissionId;
use crate::driver::Event;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Something that must live until a submission has finished.
pub(crate) type Keep = Box<dyn Send>;

/// An event that follows a submission and all before it.
pub(super) type Fence = (SubmissionId, Arc<Event>);

/// Both queues are sorted by submission.
#[derive(Default)]
pub(super) struct Fences {
    pub pending: VecDeque<Fence>,
    pub kept: VecDeque<(SubmissionId, Keep)>,
    /// The events of finished fences, so that a steady launch allocates none.
    pub spare: Vec<Arc<Event>>,
}

pub(super) fn insert<T>(sorted: &mut VecDeque<(SubmissionId, T)>, item: (SubmissionId, T)) {
    sorted.insert(sorted.partition_point(|it| it.0 <= item.0), item);
}

impl Fences {
    /// The first fence at or after `submission`.
    pub fn after(&self, submission: SubmissionId) -> Option<&Fence> {
        let first = self.pending.partition_point(|it| it.0 < submission);
        self.pending.get(first)
    }

    /// Takes out what only the submissions up to `finished` needed.
    pub fn release(&mut self, finished: SubmissionId) -> Released {
        let done = self.pending.partition_point(|it| it.0 <= finished);
        let events = self.pending.drain(..done).map(|it| it.1);
        self.spare
            .extend(events.filter(|event| Arc::strong_count(event) == 1));
        let done = self.kept.partition_point(|it| it.0 <= finished);
        Released(self.kept.drain(..done).map(|it| it.1).collect())
    }
}

/// What finished launches no longer need. Drop it with no lock held, since destructors may use the
/// runtime. It stops their panics, which would lose the number of a submission.
pub(super) struct Released(pub Vec<Keep>);

impl Drop for Released {
    fn drop(&mut self) {
        for keep in self.0.drain(..) {
            if catch_unwind(AssertUnwindSafe(|| drop(keep))).is_err() {
                log::error!("the destructor of a library handle or of a callback panicked");
            }
        }
    }
}
