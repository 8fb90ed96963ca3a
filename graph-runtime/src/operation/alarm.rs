//! Failures that a library finds out about after its calls have been issued.

use crate::context::Queue;
use crate::error::{Error, Result};
use crate::memory::table::Use;
use crate::sync::lock;
use std::sync::{Arc, Mutex, Weak};

/// Lets any thread declare that a [`Library`](crate::Library) has failed, as a watchdog does before
/// it aborts the library's kernels. It does not keep the handle alive.
#[derive(Clone)]
pub struct Alarm(Arc<Mutex<State>>);

struct State {
    error: Option<Error>,
    /// The queues that calls of the library have been recorded for.
    queues: Vec<Weak<Queue>>,
}

impl Alarm {
    /// `uses` are those of the library's handle so far.
    pub(super) fn new(uses: &[Use]) -> Self {
        Self(Arc::new(Mutex::new(State {
            error: None,
            queues: uses.iter().map(|it| Arc::downgrade(&it.queue)).collect(),
        })))
    }

    /// Makes `error` the result of every later call of the library. The streams that have called it
    /// report it for their launches that no one has waited for yet, as they do a callback's panic.
    /// Only the first error counts.
    pub fn raise(&self, error: Error) {
        let mut state = lock(&self.0);
        state.error.get_or_insert_with(|| error.clone());
        let queues = Vec::from_iter(state.queues.drain(..).filter_map(|it| it.upgrade()));
        // Under the lock, so that a second caller does not return before the queues know.
        for queue in &queues {
            queue.fail_unfinished(error.clone());
        }
        drop(state);
    }

    /// Notes a call on `queue`, unless the alarm has been raised.
    pub(super) fn admit(&self, queue: &Arc<Queue>) -> Result<()> {
        let State { error, queues } = &mut *lock(&self.0);
        if let Some(error) = error {
            return Err(error.clone());
        }
        if !queues.iter().any(|it| it.as_ptr() == Arc::as_ptr(queue)) {
            queues.retain(|it| it.strong_count() > 0);
            queues.push(Arc::downgrade(queue));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Alarm").field(&lock(&self.0).error).finish()
    }
}
