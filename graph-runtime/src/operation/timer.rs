//! Timing between two points of a body.

use super::{Operation, operation};
use crate::device::Device;
use crate::error::{Result, error};
use crate::memory::{Mode, Registration, Storage, Visit};
use crate::plan::Kind;
use crate::resources::Timestamp;
use std::sync::Arc;
use std::time::Duration;

/// Measures the time between two points of a graph, with event nodes.
///
/// ```
/// # use graph_runtime::{prelude::*, Timer};
/// #[cuda_graph]
/// fn timed_clear(timer: &Timer, x: &mut Slice<f32>) {
///     timer.start();
///     fill(&mut x, 0.0);
///     timer.stop();
/// }
///
/// let device = Device::host();
/// let (timer, mut x) = (Timer::new(&device)?, device.zeros(1024)?);
/// Graph::new(&device).launch(timed_clear(&timer, &mut x))?;
/// println!("{:?}", timer.elapsed()?);
/// # Ok::<(), Error>(())
/// ```
pub struct Timer {
    registration: Registration,
    start: Arc<Timestamp>,
    stop: Arc<Timestamp>,
}

impl Timer {
    /// A timer for graphs of `device` and its forks.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            registration: Registration::new(device.place, Storage::Borrowed(0), "timer")?,
            start: Timestamp::new(device)?,
            stop: Timestamp::new(device)?,
        })
    }

    /// The operation that starts the timer.
    #[track_caller]
    pub fn start(&self) -> impl Operation + '_ {
        self.stamp("start", &self.start)
    }

    /// The operation that stops the timer.
    #[track_caller]
    pub fn stop(&self) -> impl Operation + '_ {
        self.stamp("stop", &self.stop)
    }

    #[track_caller]
    fn stamp<'a>(
        &'a self,
        name: &'static str,
        timestamp: &'a Arc<Timestamp>,
    ) -> impl Operation + 'a {
        operation(name, move |hook| {
            hook.emit(name, |writer, _| {
                writer.access_object(self.registration.slot(), Mode::RawWrite);
                writer.timestamp(timestamp);
                Ok(Kind::Timestamp)
            })
        })
    }

    /// Waits for the launches that use the timer, and returns the time from its latest start to
    /// its latest stop.
    pub fn elapsed(&self) -> Result<Duration> {
        let _visit = Visit::wait(self.registration.slot(), Mode::Read)?;
        let elapsed = self.stop.since(&self.start)?;
        elapsed.ok_or_else(|| {
            error!(
                InvalidArgument,
                "the timer has no time yet; launch its `start()` and then its `stop()`"
            )
        })
    }
}

impl std::fmt::Debug for Timer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}
