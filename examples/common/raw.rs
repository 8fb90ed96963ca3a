//! What the baselines are made of: one driver call for each method, and no checks.
//!
//! Every baseline passes the kernels the arguments that their declarations require, over buffers
//! that outlive it, and the stream is drained before anything else touches them. That is
//! what each `unsafe` here relies on, and why this module is no general wrapper.
#![allow(dead_code, reason = "each example uses a part")]

use crate::Result;
use graph_runtime::cudarc::cublas::{self, CudaBlas, GemmConfig};
use graph_runtime::cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaStream, DevicePtr, result, sys,
};
use graph_runtime::cudarc::nvrtc::Ptx;
use graph_runtime::{Buffer, Device, Module, Plain, Slice, bf16};
use std::any::Any;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// Calls the driver, under the promise in this module's description.
macro_rules! driver {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: see the module's description.
        unsafe { sys::$function($($argument),*) }.result()?
    };
}

pub fn stream_of(device: &Device) -> Result<Arc<CudaStream>> {
    Ok(device.cuda_stream().ok_or("this case needs a GPU")?.clone())
}

/// Another context on the same GPU. Buffers come from the GPU's pool, so it can use them too.
pub fn new_context(device: &Device) -> Result<Arc<CudaContext>> {
    type Create = unsafe extern "C" fn(*mut sys::CUcontext, u32, sys::CUdevice) -> sys::CUresult;
    let stream = stream_of(device)?;
    let (ordinal, gpu) = (stream.context().ordinal(), stream.context().cu_device());
    // No one form of this function is in cudarc's bindings for every CUDA version.
    let (name, mut address, mut context) = (c"cuCtxCreate".as_ptr(), null_mut(), null_mut());
    driver!(cuGetProcAddress_v2(name, &mut address, 3020, 0, null_mut()));
    // SAFETY: this is its signature in CUDA 3.2, and nothing else owns the new context.
    unsafe {
        let create = std::mem::transmute::<*mut c_void, Option<Create>>(address);
        create.ok_or("the driver has no cuCtxCreate")?(&mut context, 0, gpu).result()?;
        Ok(CudaContext::from_raw_context(ordinal, gpu, context)?)
    }
}

/// Loads kernels as NVRTC compiled them, with nothing added.
pub fn load<const N: usize>(
    stream: &CudaStream,
    module: &Module,
    names: [&str; N],
) -> Result<[CudaFunction; N]> {
    let (major, minor) = stream.context().compute_capability()?;
    let ptx = module.ptx((major * 10 + minor) as u32)?;
    let module = stream.context().load_module(Ptx::from_src(&ptx))?;
    let functions = names
        .iter()
        .map(|name| module.load_function(mangled(&ptx, name).unwrap_or(name)))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    Ok(functions
        .try_into()
        .expect("there is one function for each name"))
}

/// The symbol of a kernel that is not `extern "C"`.
fn mangled<'a>(ptx: &'a str, name: &str) -> Option<&'a str> {
    let start = ptx.find(&format!(".entry _Z{}{name}", name.len()))?;
    ptx[start..].split([' ', '(']).nth(1)
}

pub fn address<T: Plain>(device: &Device, slice: &Slice<T>) -> Result<u64> {
    let stream = stream_of(device)?;
    device.lend(|scope| Ok(scope.view(slice)?.device_ptr(&stream).0))
}

pub fn addresses<T: Plain>(device: &Device, buffers: &[Buffer<T>]) -> Result<Vec<u64>> {
    buffers.iter().map(|it| address(device, it)).collect()
}

const MAX_ARGUMENTS: usize = 6;

/// A kernel launch. Each argument sits in the low bytes of a word, and unused words are ignored.
#[derive(Clone, Copy)]
pub struct Call {
    function: sys::CUfunction,
    grid: u32,
    block: u32,
    arguments: [u64; MAX_ARGUMENTS],
}

impl Call {
    pub fn new(function: &CudaFunction, grid: u32, block: u32, given: &[u64]) -> Self {
        let mut arguments = [0; MAX_ARGUMENTS];
        arguments[..given.len()].copy_from_slice(given);
        Self {
            function: function.cu_function(),
            grid,
            block,
            arguments,
        }
    }

    fn pointers(&self) -> [*mut c_void; MAX_ARGUMENTS] {
        self.arguments
            .each_ref()
            .map(|argument| std::ptr::from_ref(argument).cast_mut().cast())
    }

    fn node_params(
        &self,
        pointers: &mut [*mut c_void; MAX_ARGUMENTS],
    ) -> sys::CUDA_KERNEL_NODE_PARAMS {
        // SAFETY: the struct is integers and pointers, for which zero is valid.
        let blank = unsafe { std::mem::zeroed() };
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function,
            gridDimX: self.grid,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.block,
            blockDimY: 1,
            blockDimZ: 1,
            kernelParams: pointers.as_mut_ptr(),
            ..blank
        }
    }

    pub fn launch(&self, stream: &CudaStream) -> Result<()> {
        let (mut pointers, stream) = (self.pointers(), stream.cu_stream());
        driver!(cuLaunchKernel(
            self.function,
            self.grid,
            1,
            1,
            self.block,
            1,
            1,
            0,
            stream,
            pointers.as_mut_ptr(),
            null_mut()
        ));
        Ok(())
    }
}

/// A kernel's arguments. An integer may be wider than its parameter.
pub type Arguments<'a> = [&'a dyn Any];

/// Launches enough blocks for so many `threads`. It is slower than a [`Call`], so it is for captures.
pub fn launch(
    function: &CudaFunction,
    threads: [usize; 2],
    block: [u32; 2],
    arguments: &Arguments,
    stream: &CudaStream,
) -> Result<()> {
    launch_with(&mut [], function, threads, block, arguments, stream)
}

/// As [`launch`], for a kernel with its own `griddepcontrol.wait`, which may start before the kernel
/// ahead of it has ended. That takes compute capability 9.0.
pub fn launch_programmatic(
    function: &CudaFunction,
    threads: [usize; 2],
    block: [u32; 2],
    arguments: &Arguments,
    stream: &CudaStream,
) -> Result<()> {
    // SAFETY: zero is a valid attribute id, and the rest is padding and a union.
    let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
    attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
    launch_with(
        &mut [attribute],
        function,
        threads,
        block,
        arguments,
        stream,
    )
}

fn launch_with(
    attributes: &mut [sys::CUlaunchAttribute],
    function: &CudaFunction,
    threads: [usize; 2],
    block: [u32; 2],
    arguments: &Arguments,
    stream: &CudaStream,
) -> Result<()> {
    let pointer = |&argument: &&dyn Any| std::ptr::from_ref(argument).cast_mut().cast();
    let mut pointers: Vec<*mut c_void> = arguments.iter().map(pointer).collect();
    let [x, y] = [0, 1].map(|axis| (threads[axis] as u32).div_ceil(block[axis]));
    let config = sys::CUlaunchConfig {
        gridDimX: x,
        gridDimY: y,
        gridDimZ: 1,
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: stream.cu_stream(),
        attrs: attributes.as_mut_ptr(),
        numAttrs: attributes.len() as u32,
    };
    driver!(cuLaunchKernelEx(
        &config,
        function.cu_function(),
        pointers.as_mut_ptr(),
        null_mut()
    ));
    Ok(())
}

/// A cuBLAS handle on a device's stream, with the workspace that NVIDIA recommends for Hopper.
pub struct RawBlas {
    blas: CudaBlas,
    _workspace: Buffer<u8>,
}

impl RawBlas {
    pub fn new(device: &Device) -> Result<Self> {
        let (blas, workspace) = (CudaBlas::new(stream_of(device)?)?, device.zeros(32 << 20)?);
        let start = address(device, &workspace)? as *mut c_void;
        // SAFETY: the workspace lives as long as the handle.
        unsafe { cublas::sys::cublasSetWorkspace_v2(*blas.handle(), start, workspace.len()) }
            .result()?;
        // Sums are in `f32` throughout, as ours are. The mode is part of what cuBLAS learns of a size.
        let mode = cublas::sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is alive.
        unsafe { cublas::sys::cublasSetMathMode(*blas.handle(), mode) }.result()?;
        Ok(Self {
            blas,
            _workspace: workspace,
        })
    }

    /// Sums in `f32`, with the algorithm that cuBLAS chooses.
    pub fn gemm(&self, config: GemmConfig<bf16>, matrices: [u64; 3]) -> Result<()> {
        let [a, b, c] = matrices.map(|address| address as *mut c_void);
        let [alpha, beta] = [config.alpha, config.beta].map(f32::from);
        let element = cublas::sys::cudaDataType::CUDA_R_16BF;
        // SAFETY: see the module's description.
        Ok(unsafe {
            cublas::result::gemm_ex(
                *self.blas.handle(),
                config.transa,
                config.transb,
                config.m,
                config.n,
                config.k,
                (&raw const alpha).cast(),
                a,
                element,
                config.lda,
                b,
                element,
                config.ldb,
                (&raw const beta).cast(),
                c,
                element,
                config.ldc,
                cublas::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?)
    }
}

/// Orders `later` after what `earlier` holds.
pub fn order(event: &CudaEvent, earlier: &CudaStream, later: &CudaStream) -> Result<()> {
    driver!(cuEventRecord(event.cu_event(), earlier.cu_stream()));
    driver!(cuStreamWaitEvent(later.cu_stream(), event.cu_event(), 0));
    Ok(())
}

pub fn copy(to: u64, from: u64, bytes: usize, stream: &CudaStream) -> Result<()> {
    driver!(cuMemcpyAsync(to, from, bytes, stream.cu_stream()));
    Ok(())
}

/// Each side is an address and a pitch. Pitches and the width are in bytes.
pub fn copy_2d(
    to: (u64, usize),
    from: (u64, usize),
    width: usize,
    rows: usize,
    stream: &CudaStream,
) -> Result<()> {
    let copy = rectangle(to, from, width, rows);
    driver!(cuMemcpy2DAsync_v2(&copy, stream.cu_stream()));
    Ok(())
}

/// As [`copy_2d`], from pinned memory whose rows have no gaps.
pub fn upload_2d(
    to: (u64, usize),
    from: *const c_void,
    width: usize,
    rows: usize,
    stream: &CudaStream,
) -> Result<()> {
    let copy = sys::CUDA_MEMCPY2D {
        srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_HOST,
        srcHost: from,
        ..rectangle(to, (0, width), width, rows)
    };
    driver!(cuMemcpy2DAsync_v2(&copy, stream.cu_stream()));
    Ok(())
}

fn rectangle(
    to: (u64, usize),
    from: (u64, usize),
    width: usize,
    rows: usize,
) -> sys::CUDA_MEMCPY2D {
    sys::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcHost: null(),
        srcDevice: from.0,
        srcArray: null_mut(),
        srcPitch: from.1,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstHost: null_mut(),
        dstDevice: to.0,
        dstArray: null_mut(),
        dstPitch: to.1,
        WidthInBytes: width,
        Height: rows,
    }
}

pub fn fill(to: u64, value: u32, words: usize, stream: &CudaStream) -> Result<()> {
    driver!(cuMemsetD32Async(to, value, words, stream.cu_stream()));
    Ok(())
}

pub fn synchronize(stream: &CudaStream) -> Result<()> {
    driver!(cuStreamSynchronize(stream.cu_stream()));
    Ok(())
}

/// A word of page-locked memory, for reading a device's word back on one stream.
pub struct PinnedWord(*mut c_void, Arc<CudaStream>);

impl PinnedWord {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let mut pointer = null_mut();
        driver!(cuMemHostAlloc(&mut pointer, 4, 0));
        Ok(Self(pointer, stream.clone()))
    }

    pub fn address(&self) -> u64 {
        self.0 as u64
    }

    pub fn fetch(&self, from: u64) -> Result<u32> {
        driver!(cuMemcpyDtoHAsync_v2(self.0, from, 4, self.1.cu_stream()));
        synchronize(&self.1)?;
        // SAFETY: the word is alive, and the copy to it has finished.
        Ok(unsafe { self.0.cast::<u32>().read_volatile() })
    }
}

impl Drop for PinnedWord {
    fn drop(&mut self) {
        // SAFETY: we own the word, and `fetch` has waited for every copy.
        unsafe { sys::cuMemFreeHost(self.0) };
    }
}

pub struct RawGraph(sys::CUgraph);

/// The driver takes no pointer to an empty list.
fn dependencies(after: &[sys::CUgraphNode]) -> *const sys::CUgraphNode {
    if after.is_empty() {
        null()
    } else {
        after.as_ptr()
    }
}

impl RawGraph {
    pub fn new() -> Result<Self> {
        let mut graph = null_mut();
        driver!(cuGraphCreate(&mut graph, 0));
        Ok(Self(graph))
    }

    pub fn capture(stream: &CudaStream, issue: impl FnOnce() -> Result<()>) -> Result<Self> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        driver!(cuStreamBeginCapture_v2(stream.cu_stream(), mode));
        issue()?;
        // SAFETY: the stream is capturing.
        Ok(Self(unsafe {
            result::stream::end_capture(stream.cu_stream())
        }?))
    }

    pub fn add(&self, call: &Call, after: &[sys::CUgraphNode]) -> Result<sys::CUgraphNode> {
        let mut node = null_mut();
        let mut pointers = call.pointers();
        let params = call.node_params(&mut pointers);
        driver!(cuGraphAddKernelNode_v2(
            &mut node,
            self.0,
            dependencies(after),
            after.len(),
            &params
        ));
        Ok(node)
    }

    /// A condition that is `default` at the start of each launch, or else is for a kernel to set.
    pub fn new_condition(&self, stream: &CudaStream, default: Option<u32>) -> Result<u64> {
        let context = stream.context().cu_ctx();
        let assigns_default = u32::from(default.is_some());
        let mut handle = 0;
        driver!(cuGraphConditionalHandleCreate(
            &mut handle,
            self.0,
            context,
            default.unwrap_or(0),
            assigns_default
        ));
        Ok(handle)
    }

    /// Adds a conditional node, whose body is what `issue` puts on the stream.
    pub fn add_conditional(
        &self,
        stream: &CudaStream,
        type_: sys::CUgraphConditionalNodeType,
        handle: u64,
        after: &[sys::CUgraphNode],
        issue: impl FnOnce() -> Result<()>,
    ) -> Result<sys::CUgraphNode> {
        // SAFETY: zero is a valid node type, and the rest is integers and a union.
        let mut params: sys::CUgraphNodeParams = unsafe { std::mem::zeroed() };
        params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
        params.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
            handle,
            type_,
            size: 1,
            phGraph_out: null_mut(),
            ctx: stream.context().cu_ctx(),
        };
        let mut node = null_mut();
        driver!(cuGraphAddNode_v2(
            &mut node,
            self.0,
            dependencies(after),
            null(),
            after.len(),
            &mut params
        ));
        // SAFETY: the driver has just pointed this at the one body.
        let mut body = unsafe { *params.__bindgen_anon_1.conditional.phGraph_out };
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        driver!(cuStreamBeginCaptureToGraph(
            stream.cu_stream(),
            body,
            null(),
            null(),
            0,
            mode
        ));
        issue()?;
        driver!(cuStreamEndCapture(stream.cu_stream(), &mut body));
        Ok(node)
    }

    pub fn instantiate(self) -> Result<RawExec> {
        let mut exec = null_mut();
        driver!(cuGraphInstantiateWithFlags(&mut exec, self.0, 0));
        Ok(RawExec {
            exec,
            _source: self,
        })
    }
}

impl Drop for RawGraph {
    fn drop(&mut self) {
        // SAFETY: we own the graph.
        unsafe { sys::cuGraphDestroy(self.0) };
    }
}

pub struct RawExec {
    exec: sys::CUgraphExec,
    _source: RawGraph,
}

impl RawExec {
    pub fn set_params(&self, node: sys::CUgraphNode, call: &Call) -> Result<()> {
        let mut pointers = call.pointers();
        let params = call.node_params(&mut pointers);
        driver!(cuGraphExecKernelNodeSetParams_v2(self.exec, node, &params));
        Ok(())
    }

    pub fn update(&self, graph: &RawGraph) -> Result<()> {
        let mut info = std::mem::MaybeUninit::uninit();
        driver!(cuGraphExecUpdate_v2(self.exec, graph.0, info.as_mut_ptr()));
        Ok(())
    }

    pub fn launch(&self, stream: &CudaStream) -> Result<()> {
        driver!(cuGraphLaunch(self.exec, stream.cu_stream()));
        Ok(())
    }
}

impl Drop for RawExec {
    fn drop(&mut self) {
        // SAFETY: we own the executable.
        unsafe { sys::cuGraphExecDestroy(self.exec) };
    }
}
