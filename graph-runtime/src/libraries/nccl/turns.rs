//! What the communicators of one process must know of each other to avoid deadlock.
//!
//! Two collectives that run unordered on one GPU can start in another order on each rank, and then
//! wait for each other. So the communicators of a GPU take turns, in the order of their calls.

use super::lock;
use cudarc::driver::{CudaEvent, CudaStream, DriverError};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

/// The event that follows the latest call on one GPU.
type Latest = Mutex<Option<Arc<CudaEvent>>>;

static BY_ORDINAL: Mutex<BTreeMap<usize, Weak<Latest>>> = Mutex::new(BTreeMap::new());

/// One communicator's place among those of its GPU.
pub(super) struct Turns {
    latest: Arc<Latest>,
    own: Arc<CudaEvent>,
}

impl Turns {
    pub fn join(stream: &CudaStream) -> Result<Self, DriverError> {
        let own = Arc::new(stream.context().new_event(None)?);
        let mut all = lock(&BY_ORDINAL);
        let known = all.entry(stream.context().ordinal()).or_default();
        let latest = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&latest);
        Ok(Self { latest, own })
    }

    /// Has what `issue` puts on `stream` follow the calls of the GPU's other communicators.
    pub fn take<R>(
        &self,
        stream: &CudaStream,
        issue: impl FnOnce() -> R,
    ) -> Result<R, DriverError> {
        use cudarc::driver::sys::{cuEventRecord, cuStreamWaitEvent};
        let mut latest = lock(&self.latest);
        // cudarc's safe calls would unbind a green context.
        if let Some(other) = latest.as_ref().filter(|it| !Arc::ptr_eq(it, &self.own)) {
            // SAFETY: the stream and the event are alive.
            unsafe { cuStreamWaitEvent(stream.cu_stream(), other.cu_event(), 0) }.result()?;
        }
        let issued = issue();
        // SAFETY: as above.
        unsafe { cuEventRecord(self.own.cu_event(), stream.cu_stream()) }.result()?;
        *latest = Some(self.own.clone());
        Ok(issued)
    }
}

/// Whether several GPUs have communicators, so that a collective may wait for another thread.
pub(super) fn ranks_share_the_process() -> bool {
    let all = lock(&BY_ORDINAL);
    all.values().filter(|it| it.strong_count() > 0).count() > 1
}
