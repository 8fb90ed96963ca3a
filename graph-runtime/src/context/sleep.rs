//! Waiting for a submission without spinning, for a thread or for an asynchronous task.
//!
//! The driver spins on an ordinary event, and sleeps on one that raises an interrupt. A launch does
//! not pay for that interrupt: whoever wants to sleep has a side stream follow the launch's fence,
//! and raise it. For tasks, one thread for each queue sleeps from fence to fence.

use super::queue::{Queue, SubmissionId};
use crate::driver::{Event, Stream};
use crate::error::{Error, Result, error};
use crate::sync::lock;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::Waker;
use std::time::Duration;

/// How long the thread outlives the last task, so that a loop of launches starts only one.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Sleepers {
    /// Each serves one sleeper at a time, who would otherwise queue behind the others.
    spare_alarms: Mutex<Vec<(Stream, Event)>>,
    tasks: Arc<(Mutex<Tasks>, Condvar)>,
}

#[derive(Default)]
struct Tasks {
    waiting: Vec<(SubmissionId, Waker)>,
    has_thread: bool,
    /// Why the thread could not wait, until a task has been told.
    failure: Option<Error>,
}

impl Queue {
    /// As [`Queue::wait`], with the thread asleep.
    pub fn sleep(&self, submission: SubmissionId) -> Result<()> {
        let (Some((fenced, fence)), Some(main)) = (self.fence(submission)?, self.stream()) else {
            return Ok(());
        };
        if !fence.is_done()? {
            let spare = lock(&self.sleepers.spare_alarms).pop();
            let (stream, alarm) = match spare {
                Some(spare) => spare,
                None => (main.sibling()?, Event::for_sleeping(main.context())?),
            };
            stream.wait(&fence)?;
            stream.record(&alarm)?;
            alarm.synchronize()?;
            lock(&self.sleepers.spare_alarms).push((stream, alarm));
        }
        drop(fence);
        self.note_finished(fenced);
        Ok(())
    }

    /// Has `waker` woken once `submission` has finished or cannot be waited for.
    pub fn wake_after(self: &Arc<Self>, submission: SubmissionId, waker: &Waker) -> Result<()> {
        let (tasks, arrival) = &*self.sleepers.tasks;
        let mut tasks = lock(tasks);
        tasks.failure.take().map_or(Ok(()), Err)?;
        if !tasks.has_thread {
            let (queue, shared) = (Arc::downgrade(self), self.sleepers.tasks.clone());
            let thread = std::thread::Builder::new().name("cuda-graph-waker".to_owned());
            (thread.spawn(move || wake_tasks(&queue, &shared.0, &shared.1))).map_err(|reason| {
                error!(
                    Limit,
                    "no thread could be started to await the launch ({reason}); use `wait`"
                )
            })?;
            tasks.has_thread = true;
        }
        let is_same = |(at, known): &(_, Waker)| *at == submission && known.will_wake(waker);
        if !tasks.waiting.iter().any(is_same) {
            tasks.waiting.push((submission, waker.clone()));
        }
        drop(tasks);
        arrival.notify_one();
        Ok(())
    }
}

/// The thread's loop. It holds the queue only while a task waits, so an idle device can be dropped.
fn wake_tasks(queue: &Weak<Queue>, tasks: &Mutex<Tasks>, arrival: &Condvar) {
    loop {
        let arrived = arrival.wait_timeout_while(lock(tasks), LINGER, |it| it.waiting.is_empty());
        let (mut locked, _) = arrived.unwrap_or_else(PoisonError::into_inner);
        let earliest = locked.waiting.iter().map(|&(at, _)| at).min();
        let Some((earliest, queue)) = earliest.zip(queue.upgrade()) else {
            locked.has_thread = false;
            return;
        };
        drop(locked);
        // A task may yet come for an earlier submission, so this goes one fence at a time.
        let failure = queue.sleep(earliest.min(queue.first_unfinished())).err();
        let mut locked = lock(tasks);
        let is_due = |&mut (at, _): &mut _| failure.is_some() || queue.is_known_finished(at);
        let due: Vec<_> = locked.waiting.extract_if(.., is_due).collect();
        locked.failure = failure;
        drop((locked, queue));
        for (_, waker) in due {
            // One task's panic must not leave the others waiting.
            let _ = std::panic::catch_unwind(|| waker.wake());
        }
    }
}
