//! What nodes need besides words and memory: closures, library handles and events.

#![allow(unsafe_code, reason = "running a node has a contract")]

use crate::context::Outcome;
use crate::device::Device;
use crate::driver::{Event, code};
use crate::error::Result;
use crate::memory::table;
use crate::plan::{KernelId, Label, LibraryWork};
use crate::sync::{lock, run_as_node};
use cudarc::driver::CudaStream;
use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// What the parameters of one plan's callbacks, library calls and timestamps refer to by index.
#[derive(Default)]
pub(crate) struct Resources {
    /// Each is taken when its node is submitted.
    pub jobs: Vec<Option<Job>>,
    pub libraries: Vec<LibraryHandle>,
    pub timestamps: Vec<Arc<Timestamp>>,
    /// The kernels that no block declares, whose modules may be dropped before the `Graph` is.
    pub undeclared_kernels: Vec<KernelId>,
}

impl Resources {
    /// Most plans have none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
            && self.libraries.is_empty()
            && self.timestamps.is_empty()
            && self.undeclared_kernels.is_empty()
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.drop_all();
        }
    }

    #[inline(never)]
    fn drop_all(&mut self) {
        self.jobs.clear();
        self.libraries.clear();
        self.timestamps.clear();
        self.undeclared_kernels.clear();
    }

    /// Issues a library call to `stream`, or runs its twin if there is no stream.
    ///
    /// # Safety
    /// `work` is a node of the plan that these resources belong to, and it is its turn.
    pub unsafe fn call(&self, work: LibraryWork<'_>, stream: Option<&CudaStream>) -> Result<()> {
        let library = &self.libraries[work.header.library];
        library.note_new_run();
        // SAFETY: by the caller's promise.
        unsafe { library.run(work, stream) }
    }
}

/// A callback's closure, with the addresses of its memory.
pub(crate) struct Job(pub Box<dyn FnOnce() + Send>);

impl Job {
    /// # Safety
    /// This is the node's turn: its memory is alive, and no conflicting access is running.
    pub unsafe fn run(self, label: &Label, outcome: &Outcome) {
        if let Err(error) = run_as_node("the callback", self.0) {
            outcome.fail(error.at(label));
        }
    }
}

/// A library's handle, whatever its type.
pub(crate) trait AnyHandle: Any + Send + Sync {
    /// No other handle ever has it.
    fn id(&self) -> u64;

    fn history(&self) -> &HandleHistory;
}

/// What has been seen of a handle's functions, by any graph.
#[derive(Default)]
pub(crate) struct HandleHistory {
    /// Set once a function has issued different work for the same arguments.
    keeps_state: AtomicBool,
    /// How many runs may have moved a state on: all but those that repeated an earlier capture.
    new_runs: AtomicU64,
}

/// A library's handle, with the function that knows its type and that of a call's arguments.
#[derive(Clone)]
pub(crate) struct LibraryHandle {
    pub handle: Arc<dyn AnyHandle>,
    pub call: LibraryRunner,
    /// Whether the call was declared to issue the same work for the same arguments.
    pub is_stateless: bool,
}

impl LibraryHandle {
    pub fn id(&self) -> u64 {
        self.handle.id()
    }

    pub fn keeps_state(&self) -> bool {
        self.handle.history().keeps_state.load(Relaxed)
    }

    pub fn note_state(&self) {
        self.handle.history().keeps_state.store(true, Relaxed);
    }

    pub fn new_runs(&self) -> u64 {
        self.handle.history().new_runs.load(Relaxed)
    }

    pub fn note_new_run(&self) {
        self.handle.history().new_runs.fetch_add(1, Relaxed);
    }

    /// Issues a call to `stream`, or runs its twin if there is no stream.
    ///
    /// # Safety
    /// `work` is a node that was recorded with this handle. The stream is capturing, or it is the
    /// node's turn.
    pub unsafe fn run(&self, work: LibraryWork<'_>, stream: Option<&CudaStream>) -> Result<()> {
        // SAFETY: by the caller's promise.
        unsafe { (self.call)(&*self.handle, &work, stream) }
    }
}

pub(crate) type LibraryRunner =
    unsafe fn(&dyn Any, &LibraryWork<'_>, Option<&CudaStream>) -> Result<()>;

/// A moment that a node notes: with an event on a GPU, and from the clock on the host.
pub(crate) struct Timestamp {
    pub id: u64,
    pub event: Option<Event>,
    instant: Mutex<Option<Instant>>,
}

impl Timestamp {
    pub fn new(device: &Device) -> Result<Arc<Self>> {
        let event = device.place.gpu().map(|gpu| {
            gpu.context.bind()?;
            Event::with_timing(gpu.context)
        });
        Ok(Arc::new(Self {
            id: table::unique_id(),
            event: event.transpose()?,
            instant: Mutex::new(None),
        }))
    }

    pub fn note_now(&self) {
        *lock(&self.instant) = Some(Instant::now());
    }

    /// `None` unless both have been noted, `earlier` first. Their launches must have finished.
    pub fn since(&self, earlier: &Self) -> Result<Option<Duration>> {
        let (Some(start), Some(stop)) = (&earlier.event, &self.event) else {
            let start = *lock(&earlier.instant);
            let both = start.zip(*lock(&self.instant));
            return Ok(both.and_then(|(start, stop)| stop.checked_duration_since(start)));
        };
        match start.milliseconds_until(stop) {
            Ok(milliseconds) => Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok()),
            // One of the events has never been recorded.
            Err(error) if error.driver_code() == Some(code::INVALID_HANDLE) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
