//! [`Device`]: where buffers live and graphs run.

use crate::context::{Gpu, Place, Queue};
use crate::driver::Stream;
use crate::error::Result;
use crate::memory::{Buffer, Pinned, Plain, Recycler, Registration, Signal, TRIVIAL_BYTES, Word};
use crate::sync::{forbid_in_node, in_body};
use cudarc::driver::CudaStream;
use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// A GPU with one stream that launches are ordered on, or the host as its stand-in.
///
/// Clones share the stream; [`fork`](Self::fork) makes another.
///
/// ```
/// # use graph_runtime::prelude::*;
/// let device = Device::host(); // or Device::cuda(0)?
/// let numbers = device.upload(&[1u32, 2, 3])?;
/// assert_eq!(numbers[1..].to_vec()?, [2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    pub(crate) place: Place,
    pub(crate) queue: Arc<Queue>,
    /// Present on a GPU.
    recycler: Option<Arc<Recycler>>,
    /// The kernels' variables on a host device, by the address of their declaration.
    pub(crate) host_symbols: Arc<Mutex<HashMap<usize, Registration>>>,
}

impl Device {
    /// A device that runs each kernel's Rust twin on the calling thread, and needs no CUDA.
    pub fn host() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            place: Place::Host(COUNT.fetch_add(1, Ordering::Relaxed)),
            queue: Queue::new(None, false),
            recycler: None,
            host_symbols: Arc::default(),
        }
    }

    pub(crate) fn on_stream(gpu: &'static Gpu, stream: Stream, shared: bool) -> Self {
        let queue = Queue::new(Some(stream), shared);
        Self {
            place: Place::Gpu(gpu),
            recycler: Some(Recycler::new(gpu, &queue)),
            queue,
            host_symbols: Arc::default(),
        }
    }

    /// The same device on a new stream. Launches on the two run side by side, except where they
    /// share a buffer that one of them writes.
    pub fn fork(&self) -> Result<Self> {
        forbid_in_node()?;
        match (self.place.gpu(), self.queue.stream()) {
            (Some(gpu), Some(stream)) => Ok(Self::on_stream(gpu, stream.fork()?, false)),
            _ => Ok(Self {
                queue: Queue::new(None, false),
                ..self.clone()
            }),
        }
    }

    /// The cudarc stream that launches are ordered on, or `None` on the host.
    pub fn cuda_stream(&self) -> Option<&Arc<CudaStream>> {
        self.queue.stream().map(Stream::cudarc)
    }

    /// Whether this is a [`Device::host`].
    pub fn is_host(&self) -> bool {
        self.place.gpu().is_none()
    }

    /// The name of the GPU, or `"host"`.
    pub fn name(&self) -> &str {
        self.place.gpu().map_or("host", |gpu| &gpu.properties.name)
    }

    /// How many multiprocessors its launches can use; 0 on the host.
    pub(crate) fn multiprocessors(&self) -> Result<u32> {
        let (Some(gpu), Some(stream)) = (self.place.gpu(), self.queue.stream()) else {
            return Ok(0);
        };
        let partition = stream.context().partition_size()?;
        Ok(partition.unwrap_or(gpu.properties.multiprocessors))
    }

    /// Allocates `len` elements of device memory, all zero. In the body of a graph function this
    /// does not wait for the GPU, but [`scratch!`](crate::scratch) is cheaper still.
    pub fn zeros<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        match &self.recycler {
            Some(recycler) if in_body() => recycler.zeros(len),
            _ => Buffer::zeros(self.place, len),
        }
    }

    /// Allocates device memory that holds a copy of `values`.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::zeros(self.place, values.len())?;
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    /// Allocates `len` elements of page-locked host memory, all zero.
    pub fn pinned<T: Plain>(&self, len: usize) -> Result<Pinned<T>> {
        Pinned::zeros(self.place, len)
    }

    /// Makes a word that the host and running kernels share. It starts as zero.
    pub fn signal<T: Word>(&self) -> Result<Signal<T>> {
        Signal::new(self.place)
    }

    /// Waits for everything on this device's stream, and reports a callback's panic that no other
    /// wait has reported. The memory of dropped buffers then goes back to the driver.
    pub fn synchronize(&self) -> Result<()> {
        let submission = self.queue.latest();
        if let (Some(gpu), Some(stream)) = (self.place.gpu(), self.queue.stream()) {
            stream.bind()?;
            stream.synchronize()?;
            self.queue.note_finished(submission);
            if let Some(recycler) = &self.recycler {
                recycler.free_if_above(TRIVIAL_BYTES);
            }
            gpu.releases.return_to_driver(&gpu.transfers)?;
        }
        self.queue.wait_and_report(submission)
    }

    /// Sets how many launches made by kernels may be pending at once, for the whole context.
    /// CUDA's default is 2,048. It has no effect on the host.
    pub fn set_pending_launch_limit(&self, launches: usize) -> Result<()> {
        let gpu = self.place.gpu();
        gpu.map_or(Ok(()), |gpu| gpu.context.set_pending_launch_limit(launches))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.place)
    }
}
