//! Timing between two points of a body.

use super::{Operation, Shared, operation};
use crate::Device;
use crate::driver::{Event, code};
use crate::error::{Result, error};
use crate::memory::{Mode, Registration, Storage, Visit, table};
use crate::plan::Kind;
use crate::record::Writer;
use crate::sync::lock;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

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
        let registration = Registration::new(device.place, Storage::Borrowed(0), "timer")?;
        Ok(Self {
            registration,
            start: Timestamp::new(device)?,
            stop: Timestamp::new(device)?,
        })
    }

    /// The operation that starts the timer.
    pub fn start(&self) -> impl Operation + '_ {
        self.stamp("start", &self.start)
    }

    /// The operation that stops the timer.
    pub fn stop(&self) -> impl Operation + '_ {
        self.stamp("stop", &self.stop)
    }

    fn stamp<'a>(
        &'a self,
        name: &'static str,
        timestamp: &'a Arc<Timestamp>,
    ) -> impl Operation + 'a {
        operation(move |hook| {
            hook.emit(name, |writer, _| {
                writer.access_object(self.registration.slot(), Mode::RawWrite);
                timestamp.write(writer);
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

/// A moment that a node notes: with an event on a GPU, and from the clock on the host.
pub(crate) struct Timestamp {
    id: u64,
    pub event: Option<Event>,
    instant: Mutex<Option<Instant>>,
}

impl Timestamp {
    pub fn new(device: &Device) -> Result<Arc<Self>> {
        let event = device.place.gpu().map(|gpu| {
            gpu.context
                .bind()
                .and_then(|()| Event::with_timing(gpu.context))
        });
        Ok(Arc::new(Self {
            id: table::unique_id(),
            event: event.transpose()?,
            instant: Mutex::new(None),
        }))
    }

    pub fn write(self: &Arc<Self>, writer: &mut Writer) {
        writer.value(&[writer.plan.shared.len() as u64, self.id]);
        writer.plan.shared.push(Shared::Timestamp(self.clone()));
    }

    pub fn note_now(&self) {
        *lock(&self.instant) = Some(Instant::now());
    }

    /// `None` unless both have been noted, `earlier` first. Their launches must have finished.
    pub fn since(&self, earlier: &Self) -> Result<Option<Duration>> {
        let (Some(start), Some(stop)) = (&earlier.event, &self.event) else {
            let start = *lock(&earlier.instant);
            return Ok(lock(&self.instant)
                .zip(start)
                .and_then(|(stop, start)| stop.checked_duration_since(start)));
        };
        match start.milliseconds_until(stop) {
            Ok(milliseconds) => Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok()),
            // One of the events has never been recorded.
            Err(error) if error.driver_code() == Some(code::INVALID_HANDLE) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
