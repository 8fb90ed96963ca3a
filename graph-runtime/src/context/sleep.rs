//! Waiting for a submission without spinning, for a thread or for an asynchronous task.
//!
//! Both sleep on a timer and ask the driver in between. The driver's own blocking wait was measured
//! to wake 150 us late, where this is some 40 us late and takes no more processor time. For tasks,
//! one thread for each queue does the asking.
//!
//! A thread that has been idle for a millisecond takes some 100 us to wake, and one that ran a moment
//! ago far less. So tasks are also woken a few times when their launch is likely to be about to end.

use super::queue::{Queue, SubmissionId};
use crate::error::{Result, error};
use crate::sync::lock;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

/// How long the thread outlives the last task, so that a loop of launches starts only one.
const LINGER: Duration = Duration::from_secs(1);

/// When tasks are woken early, in microseconds before the time that the previous wait took.
const EARLY_WAKES: [i64; 5] = [350, 250, 150, 50, -50];

/// The time until the next look, which stays a small share of the time waited so far.
fn nap_since(start: Instant) -> Duration {
    (start.elapsed() / 64).clamp(Duration::from_micros(10), Duration::from_millis(2))
}

/// The waiting tasks of a queue, and what tells its thread of a new one.
pub(super) type Sleepers = Arc<(Mutex<Tasks>, Condvar)>;

#[derive(Default)]
pub(super) struct Tasks {
    waiting: Vec<(SubmissionId, Waker)>,
    has_thread: bool,
}

impl Queue {
    /// As [`Queue::wait`], with the thread asleep.
    pub fn sleep(&self, submission: SubmissionId) -> Result<()> {
        let start = Instant::now();
        while !self.poll(submission)? {
            std::thread::sleep(nap_since(start));
        }
        Ok(())
    }

    /// Has `waker` woken once `submission` has finished or cannot be waited for.
    pub fn wake_after(self: &Arc<Self>, submission: SubmissionId, waker: &Waker) -> Result<()> {
        let (tasks, arrival) = &*self.sleepers;
        let mut tasks = lock(tasks);
        if !tasks.has_thread {
            let queue = Arc::downgrade(self);
            let shared = self.sleepers.clone();
            let thread = std::thread::Builder::new().name("cuda-graph-waker".to_owned());
            let started = thread.spawn(move || wake_tasks(&queue, &shared.0, &shared.1));
            started.map_err(|reason| {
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
    let mut awaited = SubmissionId::default();
    let mut since = Instant::now();
    // How many microseconds the previous wait took.
    let mut expected = 0;
    let mut early_wakes = 0;
    loop {
        let arrived = arrival.wait_timeout_while(lock(tasks), LINGER, |it| it.waiting.is_empty());
        let (mut locked, _) = arrived.unwrap_or_else(PoisonError::into_inner);
        let earliest = locked.waiting.iter().map(|&(at, _)| at).min();
        let Some((earliest, queue)) = earliest.zip(queue.upgrade()) else {
            locked.has_thread = false;
            return;
        };
        drop(locked);
        if awaited != earliest {
            awaited = earliest;
            since = Instant::now();
            early_wakes = 0;
        }
        // A task that is woken for an error meets it when it polls its launch.
        let has_failed = queue.poll(earliest).is_err();
        let is_due = |&mut (at, _): &mut _| has_failed || queue.is_known_finished(at);
        let due: Vec<_> = lock(tasks).waiting.extract_if(.., is_due).collect();
        drop(queue);
        let waited = since.elapsed().as_micros() as i64;
        if !due.is_empty() {
            expected = waited;
            wake(due);
            continue;
        }
        let passed = EARLY_WAKES.partition_point(|&ahead| waited >= expected - ahead);
        if std::mem::replace(&mut early_wakes, passed) < passed && expected > EARLY_WAKES[0] {
            let mut next = lock(tasks).waiting.clone();
            next.retain(|&(at, _)| at == earliest);
            wake(next);
        }
        std::thread::sleep(nap_since(since));
    }
}

fn wake(tasks: Vec<(SubmissionId, Waker)>) {
    for (_, waker) in tasks {
        // One task's panic must not leave the others waiting.
        let _ = std::panic::catch_unwind(|| waker.wake());
    }
}
