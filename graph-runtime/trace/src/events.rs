//! cudarc's event tracking, which would cost more than all the rest of a step.
//!
//! cudarc makes two events for each allocation. Once a context has created a stream, it also waits
//! for and records them around each use. A session recycles the events that were never recorded,
//! skips the waits that cannot order anything, and records each event once, at its segment's end.

use crate::registry::lock;
use graph_runtime::cudarc::driver::sys::{self, CUevent};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The flags of cudarc's own events.
pub const PLAIN: u32 = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;

/// Counts the events that were created or recorded outside a session, which may falsify what a
/// session knows of a handle.
static FOREIGN_USES: AtomicUsize = AtomicUsize::new(0);
/// Whether any session has ever put off the recording of an event.
pub static MAY_BE_PENDING: AtomicBool = AtomicBool::new(false);
/// The events with other flags, such as those that are timed. They are recorded where they stand.
static SPECIAL: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn note_foreign_use() {
    FOREIGN_USES.fetch_add(1, Relaxed);
}

pub fn note_flags(event: CUevent, flags: u32) {
    match flags {
        PLAIN => lock(&SPECIAL).remove(&event.addr()),
        _ => lock(&SPECIAL).insert(event.addr()),
    };
}

pub fn is_special(event: CUevent) -> bool {
    lock(&SPECIAL).contains(&event.addr())
}

#[derive(Default)]
pub struct Events {
    /// Handed out in this run, and never recorded.
    unused: FxHashSet<CUevent>,
    /// Events that hold no work but what the stream already follows.
    passed: FxHashSet<CUevent>,
    /// To be recorded when the segment has been launched.
    pub pending: FxHashSet<CUevent>,
    spare: Vec<CUevent>,
    foreign_uses: usize,
}

impl Events {
    pub fn start_run(&mut self) {
        self.unused.clear();
        self.passed.clear();
    }

    fn forget_if_stale(&mut self) {
        let uses = FOREIGN_USES.load(Relaxed);
        if std::mem::replace(&mut self.foreign_uses, uses) != uses {
            self.start_run();
        }
    }

    /// A plain event that has not been recorded. `create` asks the driver for one.
    pub fn take(&mut self, create: impl FnOnce() -> Option<CUevent>) -> Option<CUevent> {
        self.forget_if_stale();
        let event = self.spare.pop().or_else(create)?;
        self.unused.insert(event);
        Some(event)
    }

    /// Keeps an event instead of having it destroyed, if it is as good as new.
    pub fn recycle(&mut self, event: CUevent) -> Option<()> {
        self.forget_if_stale();
        self.unused.take(&event).map(|event| self.spare.push(event))
    }

    /// Whether the stream must really wait for the event. It is taken to do so.
    pub fn needs_wait(&mut self, event: CUevent) -> bool {
        self.forget_if_stale();
        !self.unused.contains(&event) && !self.pending.contains(&event) && self.passed.insert(event)
    }

    pub fn record_later(&mut self, event: CUevent) {
        MAY_BE_PENDING.store(true, Relaxed);
        self.unused.remove(&event);
        self.passed.insert(event);
        self.pending.insert(event);
    }

    pub fn record_pending(&mut self, stream: sys::CUstream) -> crate::Result<()> {
        // SAFETY: an event is cancelled before it is destroyed, and the session keeps the stream.
        let record = |event| unsafe { sys::cuEventRecord(event, stream) }.result();
        Ok(self.pending.drain().map(record).fold(Ok(()), Result::and)?)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for &event in &self.spare {
            // SAFETY: the program has given these up.
            unsafe { sys::cuEventDestroy_v2(event) };
        }
    }
}
