//! cudarc's event tracking, which would cost more than all the rest of a step.
//!
//! cudarc makes two events for each allocation. Once a context has created a stream, it also waits
//! for and records them around each use. A session recycles the events that were never recorded,
//! skips the waits that cannot order anything, and records each event once, at its segment's end.

use crate::hooks::{SUCCESS, Status};
use crate::registry::lock;
use graph_runtime::cudarc::driver::sys;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The flags of cudarc's own events.
pub const PLAIN: u32 = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;

/// Counts the events that were created or recorded outside a session, which may falsify what a
/// session knows of a handle.
static FOREIGN_USES: AtomicUsize = AtomicUsize::new(0);
/// How many sessions have events to record.
static SESSIONS_WITH_PENDING: AtomicUsize = AtomicUsize::new(0);
/// The events with other flags, such as those that are timed. They are recorded where they stand.
static SPECIAL: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn note_foreign_use() {
    FOREIGN_USES.fetch_add(1, SeqCst);
}

pub fn note_flags(event: sys::CUevent, flags: u32) {
    match flags {
        PLAIN => lock(&SPECIAL).remove(&event.addr()),
        _ => lock(&SPECIAL).insert(event.addr()),
    };
}

pub fn is_special(event: sys::CUevent) -> bool {
    lock(&SPECIAL).contains(&event.addr())
}

pub fn any_are_pending() -> bool {
    SESSIONS_WITH_PENDING.load(SeqCst) > 0
}

#[derive(Default)]
pub struct Events {
    /// Handed out in this run, and never recorded.
    unused: FxHashSet<usize>,
    /// Events that hold no work but what the stream already follows.
    passed: FxHashSet<usize>,
    pending: FxHashSet<usize>,
    is_counted: bool,
    spare: Vec<usize>,
    foreign_uses: usize,
}

impl Events {
    pub fn start_run(&mut self) {
        self.unused.clear();
        self.passed.clear();
    }

    fn forget_if_stale(&mut self) {
        let uses = FOREIGN_USES.load(SeqCst);
        if std::mem::replace(&mut self.foreign_uses, uses) != uses {
            self.start_run();
        }
    }

    /// Gives a plain event that has not been recorded. `create` has the driver write one to `output`.
    ///
    /// # Safety
    /// The output is valid.
    pub unsafe fn take(
        &mut self,
        output: *mut sys::CUevent,
        create: impl FnOnce() -> Status,
    ) -> Status {
        self.forget_if_stale();
        // SAFETY: by the caller's promise.
        unsafe {
            let reused = self
                .spare
                .pop()
                .map(|event| output.write(event as sys::CUevent));
            let status = reused.map_or_else(create, |()| SUCCESS);
            self.unused
                .extend((status == SUCCESS).then(|| output.read().addr()));
            status
        }
    }

    /// Keeps an event instead of having it destroyed, if it is as good as new.
    pub fn recycle(&mut self, event: sys::CUevent) -> Option<()> {
        self.forget_if_stale();
        self.unused
            .take(&event.addr())
            .map(|event| self.spare.push(event))
    }

    /// Whether the stream must really wait for the event. It is taken to do so.
    pub fn needs_wait(&mut self, event: sys::CUevent) -> bool {
        self.forget_if_stale();
        let event = event.addr();
        !self.unused.contains(&event) && !self.pending.contains(&event) && self.passed.insert(event)
    }

    pub fn record_later(&mut self, event: sys::CUevent) {
        if !std::mem::replace(&mut self.is_counted, true) {
            SESSIONS_WITH_PENDING.fetch_add(1, SeqCst);
        }
        self.unused.remove(&event.addr());
        self.passed.insert(event.addr());
        self.pending.insert(event.addr());
    }

    pub fn is_pending(&self, event: sys::CUevent) -> bool {
        self.pending.contains(&event.addr())
    }

    pub fn cancel(&mut self, event: sys::CUevent) {
        self.pending.remove(&event.addr());
    }

    pub fn record_pending(&mut self, stream: sys::CUstream) -> crate::Result<()> {
        // SAFETY: an event is cancelled before it is destroyed, and the session keeps the stream.
        let record = |event| unsafe { sys::cuEventRecord(event as sys::CUevent, stream) }.result();
        let recorded = self.pending.drain().map(record).fold(Ok(()), Result::and);
        if std::mem::take(&mut self.is_counted) {
            SESSIONS_WITH_PENDING.fetch_sub(1, SeqCst);
        }
        Ok(recorded?)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for &event in &self.spare {
            // SAFETY: the program has given these up.
            unsafe { sys::cuEventDestroy_v2(event as sys::CUevent) };
        }
    }
}
