//! What `graph-trace` stands on: kernels that are known only by their handles and parameter bytes.

#![allow(unsafe_code, reason = "a raw call is a promise")]

use crate::device::Device;
use crate::driver::{self, KernelTask, Task};
use crate::error::Result;
use crate::graph::Graph;
use crate::kernel::builtin::Builtin;
use crate::kernel::{Function, Kernels, Request};
use crate::plan::Kind;
use crate::record::{Hook, Node, Operation, Writer};
use cudarc::driver::{CudaStream, sys};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Arc;

/// A stream of the application's, which may be the per-thread stream.
#[allow(missing_docs, reason = "basic.ptx describes the kernels")]
pub struct RawStream {
    pub graph: Graph,
    pub fill: sys::CUfunction,
    pub transfer: sys::CUfunction,
    pub nothing: sys::CUfunction,
    device: Device,
    /// `None` for a handle that the driver would not describe.
    functions: HashMap<sys::CUfunction, Option<Arc<Function>>>,
}

/// How a kernel is launched. A `cluster` of zeros means none.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs, reason = "these are CUDA's names")]
pub struct RawConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: [u8; 3],
    pub cooperative: bool,
}

/// One launch of a kernel, with a copy of its arguments.
#[derive(Clone)]
pub struct RawCall {
    function: Arc<Function>,
    /// Its geometry.
    pub config: RawConfig,
    arguments: Arc<[u64]>,
}

impl RawStream {
    /// # Safety
    /// If it is the per-thread stream, its work has finished before another thread uses this value.
    pub unsafe fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let device = Device::from_any_stream(stream)?;
        let gpu = device.place.gpu().expect("it was made from a stream");
        Ok(Self {
            graph: Graph::new(&device),
            fill: Builtin::Fill.on(gpu)?.plain.handle(),
            transfer: Builtin::Transfer.on(gpu)?.plain.handle(),
            nothing: Builtin::Nothing.on(gpu)?.plain.handle(),
            device,
            functions: HashMap::new(),
        })
    }

    /// Drops all that names a kernel, since a handle may come back after its module is unloaded.
    pub fn forget_kernels(&mut self) {
        self.graph = Graph::new(&self.device);
        self.functions.clear();
    }

    /// `None` if the launch is empty or past the kernel's limits, or an argument is missing.
    ///
    /// # Safety
    /// - The stream's context is current. The kernel stays loaded until it is forgotten.
    /// - `argument` gives, for the index of a parameter, a pointer to its bytes.
    pub unsafe fn call(
        &mut self,
        kernel: sys::CUfunction,
        config: RawConfig,
        argument: impl Fn(usize) -> Option<*const c_void>,
    ) -> Option<RawCall> {
        let describe = || {
            // SAFETY: by the caller's promise.
            let kernel = unsafe { driver::Function::borrow(kernel) };
            let function = Function::new(self.device.place.gpu()?, kernel, false, None);
            function.ok().map(Arc::new)
        };
        let known = self.functions.entry(kernel).or_insert_with(describe);
        let function = known.clone()?;
        let request = config.request();
        if request.is_empty() || request.check(&function.limits).is_err() {
            return None;
        }
        let mut arguments = SmallVec::<[u64; 64]>::new();
        for (index, &size) in function.sizes.iter().enumerate() {
            let start = arguments.len();
            arguments.resize(start + size.div_ceil(8), 0);
            let room = arguments[start..].as_mut_ptr().cast::<u8>();
            // SAFETY: by the caller's promise, and the room has just been made.
            unsafe { room.copy_from_nonoverlapping(argument(index)?.cast(), size) };
        }
        Some(RawCall {
            function,
            config,
            arguments: arguments[..].into(),
        })
    }

    /// Launches one call with no graph.
    ///
    /// # Safety
    /// The call is sound at this point of the stream, whose context is current.
    pub unsafe fn issue(&self, call: &RawCall) -> Result<()> {
        let stream = self.device.queue.stream().expect("it was made from one");
        let task = KernelTask {
            function: &call.function.plain,
            grid: call.config.grid,
            block: call.config.block,
            shared_bytes: call.config.shared_bytes,
            cluster: call.config.cluster,
            cooperative: call.config.cooperative,
            priority: None,
            sizes: &call.function.sizes,
            arguments: &call.arguments,
            control: None,
        };
        // SAFETY: by the caller's promise.
        unsafe { stream.issue(&Task::Kernel(task)) }
    }

    /// Launches the calls as a chain; only chains of one `identity` share an executable. The outer
    /// error is a refusal, which has submitted nothing.
    ///
    /// # Safety
    /// The calls are sound at this point of the stream.
    pub unsafe fn launch(&mut self, identity: u64, calls: &[RawCall]) -> Result<Result<()>> {
        let before = self.device.queue.latest();
        match self.graph.launch(Chain { identity, calls }) {
            Err(refusal) if self.device.queue.latest() == before => Err(refusal),
            launched => Ok(launched.map(drop)),
        }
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

struct Chain<'a> {
    identity: u64,
    calls: &'a [RawCall],
}

impl Operation for Chain<'_> {
    fn record(self, mut hook: Hook<'_>) -> Node {
        let place = hook.device().place;
        let mut previous = None;
        for call in self.calls {
            let write = |writer: &mut Writer, kernels: &mut Kernels| {
                let shape = &mut writer.plan.shape;
                if previous.is_none() {
                    shape.pin(self.identity);
                }
                let index = kernels.index_of_loaded(place, &call.function)?;
                let checked = kernels.check_call(index, &call.config.request(), shape)?;
                let (header, kind) = checked.expect("no call is empty");
                writer.value(&header);
                writer.plan.words.extend_from_slice(&call.arguments);
                Ok(kind)
            };
            previous = Some(hook.next(previous.as_ref()).emit("traced kernel", write));
        }
        previous.unwrap_or_else(|| hook.emit("traced kernel", |_, _| Ok(Kind::Join)))
    }
}
