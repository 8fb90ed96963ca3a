//! What `graph-trace` stands on: kernels that are known only by their handles and parameter bytes.

use crate::device::Device;
use crate::driver::{self, KernelTask, Task};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::kernel::{Function, Kernels, Request};
use crate::plan::Kind;
use crate::record::{Hook, Node, Operation, Writer};
use cudarc::driver::{CudaStream, sys};
use std::sync::Arc;

/// A stream of the application's, which may be the per-thread stream.
pub struct RawStream(Device);

/// A loaded kernel that is not ours.
pub struct RawKernel(Arc<Function>);

/// How a kernel is launched.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "these are CUDA's names")]
pub struct RawConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Zeros for no clusters.
    pub cluster: [u8; 3],
    pub cooperative: bool,
}

/// One launch of a kernel.
#[allow(missing_docs, reason = "the types say it")]
pub struct RawCall<'a> {
    pub kernel: &'a RawKernel,
    pub config: RawConfig,
    /// Each argument starts on a new word.
    pub arguments: &'a [u64],
}

/// Why [`RawStream::launch`] failed.
pub enum RawFailure {
    /// Nothing was submitted.
    Refused(Error),
    /// Some of the calls may have been submitted.
    Interrupted(Error),
}

impl RawStream {
    /// # Safety
    /// If it is the per-thread stream, its work has finished before another thread uses this value.
    pub unsafe fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        Device::from_any_stream(stream).map(Self)
    }

    /// A graph that launches on this stream.
    pub fn graph(&self) -> Graph {
        Graph::new(&self.0)
    }

    /// # Safety
    /// The function is of this stream's context, which is current. It stays loaded while the
    /// result, or a graph that has launched it, is used.
    pub unsafe fn kernel(&self, function: sys::CUfunction) -> Result<RawKernel> {
        let gpu = self.0.place.gpu().expect("it was made from a stream");
        // SAFETY: by the caller's promise.
        let function = unsafe { driver::Function::borrow(function) };
        Ok(RawKernel(Arc::new(Function::new(
            gpu, function, false, None,
        )?)))
    }

    /// Launches one call with no graph. The context must be current.
    ///
    /// # Safety
    /// The call is sound at this point of the stream.
    pub unsafe fn issue(&self, call: &RawCall<'_>) -> Result<()> {
        let stream = self.0.queue.stream().expect("it was made from a stream");
        let task = KernelTask {
            function: &call.kernel.0.plain,
            grid: call.config.grid,
            block: call.config.block,
            shared_bytes: call.config.shared_bytes,
            cluster: call.config.cluster,
            cooperative: call.config.cooperative,
            priority: None,
            sizes: call.kernel.sizes(),
            arguments: call.arguments,
            control: None,
        };
        // SAFETY: by the caller's promise.
        unsafe { stream.issue(&Task::Kernel(task)) }
    }

    /// Launches the calls as a chain. Only chains of one `identity` share an executable.
    ///
    /// # Safety
    /// The graph is this stream's, and the calls are sound at this point of the stream.
    pub unsafe fn launch<'a>(
        &self,
        graph: &mut Graph,
        identity: u64,
        calls: impl Iterator<Item = RawCall<'a>>,
    ) -> Result<(), RawFailure> {
        let before = self.0.queue.latest();
        match graph.launch(Chain { identity, calls }) {
            Ok(_) => Ok(()),
            Err(error) if self.0.queue.latest() == before => Err(RawFailure::Refused(error)),
            Err(error) => Err(RawFailure::Interrupted(error)),
        }
    }
}

impl RawKernel {
    /// The size of each parameter.
    pub fn sizes(&self) -> &[usize] {
        &self.0.sizes
    }

    /// Whether the geometry has work, and is within the kernel's limits.
    pub fn accepts(&self, config: &RawConfig) -> bool {
        let request = config.request();
        !request.is_empty() && request.check(&self.0.limits).is_ok()
    }
}

impl RawConfig {
    fn request(&self) -> Request {
        Request {
            grid: self.grid.into(),
            block: self.block.into(),
            shared_bytes: self.shared_bytes as usize,
            cluster: (self.cluster != [0; 3]).then(|| self.cluster.map(u32::from).into()),
            cooperative: self.cooperative,
        }
    }
}

struct Chain<I> {
    identity: u64,
    calls: I,
}

impl<'a, I: Iterator<Item = RawCall<'a>>> Operation for Chain<I> {
    fn record(self, mut hook: Hook<'_>) -> Node {
        let place = hook.device().place;
        let mut previous = None;
        for call in self.calls {
            let write = |writer: &mut Writer, kernels: &mut Kernels| {
                let shape = &mut writer.plan.shape;
                if previous.is_none() {
                    shape.pin(self.identity);
                }
                let index = kernels.index_of_loaded(place, &call.kernel.0)?;
                let checked = kernels.check_call(index, &call.config.request(), shape)?;
                let Some((header, kind)) = checked else {
                    return Ok(Kind::Join);
                };
                writer.value(&header);
                writer.plan.words.extend(call.arguments);
                Ok(kind)
            };
            previous = Some(hook.next(previous.as_ref()).emit("traced kernel", write));
        }
        previous.unwrap_or_else(|| hook.emit("traced kernel", |_, _| Ok(Kind::Join)))
    }
}
