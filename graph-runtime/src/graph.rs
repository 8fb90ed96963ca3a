//! [`Graph`]: what users launch operations with.

use crate::context::Launch;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::executor::Stats;
use crate::inspect::{Profile, Statement, Tuning};
use crate::options::Options;
use crate::record::{Operation, Recorder};
use crate::sync::outside_node;
use std::fmt;
use std::panic::Location;

/// Launches operations, and keeps their executables so that the next launch only patches.
///
/// It borrows no buffers between launches, so it can sit in a struct beside them. Dropping it waits
/// for its launches only if it has made library calls.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host();
/// let (mut graph, mut x) = (Graph::new(&device), device.zeros::<u32>(8)?);
/// graph.launch(fill(&mut x, 1))?;
/// graph.launch(fill(&mut x, 2))?;
/// let stats = graph.stats();
/// assert_eq!((stats.builds, stats.patches, stats.launches), (1, 1, 2));
/// # Ok::<(), Error>(())
/// ```
pub struct Graph {
    /// `None` only while it is being dropped.
    recorder: Option<Box<Recorder>>,
    /// A wrong environment variable, which every launch reports.
    misconfigured: Option<Error>,
}

impl Graph {
    /// A graph that launches on `device`'s stream.
    pub fn new(device: &Device) -> Self {
        Self::with_options(device, Options::new())
    }

    /// As [`Graph::new`], with other settings than the defaults.
    pub fn with_options(device: &Device, options: Options) -> Self {
        let overridden = options.with_environment();
        let settings = overridden.clone().unwrap_or(options.as_given());
        Self {
            recorder: Some(Box::new(Recorder::new(device, settings, None))),
            misconfigured: overridden.err(),
        }
    }

    fn recorder(&self) -> &Recorder {
        self.recorder.as_ref().expect("present until the drop")
    }

    #[inline]
    pub(crate) fn recorder_mut(&mut self) -> &mut Recorder {
        self.recorder.as_mut().expect("present until the drop")
    }

    /// Runs the operation's host code, checks the result, and submits it without waiting for it.
    ///
    /// A launch that fails has submitted nothing but what [`Error::passes_run`] and
    /// [`Error::statements_run`] say, and leaves the graph usable. So does a panic in a body, which
    /// passes through this call.
    #[track_caller]
    #[inline]
    pub fn launch(&mut self, operation: impl Operation) -> Result<Launch> {
        if let Some(error) = &self.misconfigured {
            return Err(error.clone());
        }
        self.recorder_mut().launch(operation, Location::caller())
    }

    /// Does all that [`Graph::launch`] would, but launches nothing: it runs the operation's host
    /// code, loads its modules, allocates its temporaries, and builds an executable that is kept for
    /// these sizes and buffers. Callbacks are dropped without running.
    ///
    /// A library's function runs as it would in a launch, and the next launch uses that capture.
    #[track_caller]
    pub fn prepare(&mut self, operation: impl Operation) -> Result<()> {
        self.recorder_mut().engine.is_preparing = true;
        let prepared = self.launch(operation);
        self.recorder_mut().engine.is_preparing = false;
        prepared.map(drop)
    }

    /// Ends all building and tuning for good, so that no launch takes longer for them.
    ///
    /// Later launches patch the executables that the graph has. One that fits none goes on plain
    /// streams, or is refused if it has `on_device!`, uncaptured calls or copies between devices.
    ///
    /// ```
    /// # use graph_runtime::prelude::*;
    /// let device = Device::host();
    /// let (mut graph, mut x) = (Graph::new(&device), device.zeros::<u32>(8)?);
    /// graph.prepare(fill(&mut x, 1))?;
    /// graph.freeze();
    /// graph.launch(fill(&mut x, 2))?;
    /// assert_eq!((graph.stats().builds, x.to_vec()?[0]), (1, 2));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn freeze(&mut self) {
        self.recorder_mut().engine.runner.freeze();
    }

    /// Launches the operation with events around every node, waits for it, and returns the times.
    /// It uses executables of its own, so the cache and the counts stay as they are.
    #[track_caller]
    pub fn profile(&mut self, operation: impl Operation) -> Result<Profile> {
        let engine = &self.recorder().engine;
        let mut recorder = Box::new(Recorder::new(engine.device(), engine.runner.settings, None));
        recorder.stopwatch = Some(Vec::new());
        let mut timed = Self {
            recorder: Some(recorder),
            misconfigured: self.misconfigured.clone(),
        };
        timed.launch(operation)?.wait()?;
        Profile::read(timed.recorder().stopwatch.as_deref().unwrap_or_default())
    }

    /// The counts since the graph was made.
    pub fn stats(&self) -> Stats {
        self.recorder().engine.history().stats
    }

    /// How much device memory the graph keeps for the temporaries of [`scratch!`](crate::scratch).
    pub fn scratch_bytes(&self) -> usize {
        self.recorder().temporaries.bytes()
    }

    /// Frees the memory of the temporaries after the launches that use it, without blocking. The
    /// next launch that has temporaries allocates it again.
    pub fn release_scratch(&mut self) {
        self.recorder_mut().temporaries.release();
    }

    /// The nodes that the latest launch patched. After a `#[relaunch]` loop, those of its last
    /// submission.
    pub fn last_patched(&self) -> &[Statement] {
        &self.recorder().engine.history().patched
    }

    /// How the latest shape's kernels overlap, and what each candidate measured. `None` if it is
    /// not tuned: tuning is off, or it has conditionals or no programmatic edges.
    pub fn tuning(&self) -> Option<Tuning> {
        self.recorder().engine.runner.tuning()
    }

    /// Why the latest executable was built, or `None` before the first.
    pub fn last_build_reason(&self) -> Option<&str> {
        self.recorder().engine.history().build_reason.as_deref()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(mut recorder) = self.recorder.take() {
            outside_node(move || recorder.retire());
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("device", self.recorder().engine.device())
            .field("stats", &self.stats())
            .finish()
    }
}
