//! The net under the hooks.
//!
//! C++ code reaches the driver without them, and its kernels would overtake the deferred work. So the
//! stream is capturing whenever work is deferred, and what turns up is read back in order.

use crate::{Error, ErrorKind, Result, hooks, transfers};
use graph_runtime::__private::{RawCall, RawConfig, RawStream};
use graph_runtime::cudarc::driver::sys;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;
use sys::{
    CUgraphNodeType::*, CUlaunchAttributeID::*, CUmemorytype::*, cudaError_enum::CUDA_SUCCESS,
};

const BLOCK_TAG: usize = sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize;

pub fn begin(stream: sys::CUstream) -> Result<()> {
    // Relaxed mode lets libraries set themselves up, and any thread end the capture.
    let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: sessions keep their streams alive.
    Ok(unsafe { sys::cuStreamBeginCapture_v2(stream, mode) }.result()?)
}

/// Whether the stream is capturing, unharmed, and has been given nothing.
pub fn is_empty(stream: sys::CUstream) -> bool {
    type Unused = *mut c_void;
    type Info =
        unsafe extern "C" fn(sys::CUstream, *mut u32, Unused, Unused, Unused, *mut usize) -> u32;
    // Every driver has this function, but cudarc's bindings for CUDA 13 do not.
    // SAFETY: the type is `cuda.h`'s.
    static INFO: LazyLock<Option<Info>> =
        LazyLock::new(|| unsafe { hooks::find("cuStreamGetCaptureInfo_v2\0") });
    let mut status = 0;
    let mut ends = 0;
    let none = null_mut();
    // SAFETY: the stream is alive, and each output is valid or may be null.
    let asked = INFO.map(|ask| unsafe { ask(stream, &mut status, none, none, none, &mut ends) });
    let is_active = status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE as u32;
    asked == Some(hooks::SUCCESS) && is_active && ends == 0
}

pub fn end(stream: sys::CUstream) -> Result<Catch> {
    let mut graph = null_mut();
    // SAFETY: the stream is alive, and the output is valid.
    match unsafe { sys::cuStreamEndCapture(stream, &mut graph) } {
        CUDA_SUCCESS => Ok(Catch(graph)),
        _ => Err(refusal("waited for the GPU or used the default stream")),
    }
}

fn refusal(deed: &str) -> Error {
    let message = format!(
        "code that goes round the tracer's hooks, such as C++ code, {deed}, so its work did not \
         run; wrap its call in `graph_trace::untraced`"
    );
    Error::new(ErrorKind::Unsupported, message)
}

/// A captured graph. It may own memory that its kernels use.
pub struct Catch(sys::CUgraph);

impl Catch {
    /// The work in order; `None` unless it is a chain of kernels, or of what can become kernels.
    pub fn calls(&self, stream: &mut RawStream) -> Result<Option<Vec<RawCall>>> {
        let mut count = 0;
        // SAFETY: the graph and so its nodes are alive, and the list has room for the count.
        unsafe {
            sys::cuGraphGetNodes(self.0, null_mut(), &mut count).result()?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                sys::cuGraphGetNodes(self.0, nodes.as_mut_ptr(), &mut count).result()?;
            }
            let mut own_memory = Vec::new();
            let read = |&node| read(node, stream, &mut own_memory);
            let calls = nodes.iter().map(read).collect::<Result<Vec<_>>>()?;
            let is_chain = count < 2 || self.is_chain(&nodes)?;
            Ok(Option::from_iter(calls).filter(|_| is_chain))
        }
    }

    fn is_chain(&self, nodes: &[sys::CUgraphNode]) -> Result<bool> {
        let mut count = nodes.len();
        let mut from = vec![null_mut(); count];
        let mut to = from.clone();
        let mut kinds = vec![0u64; count];
        let (sources, targets) = (from.as_mut_ptr(), to.as_mut_ptr());
        let kinds = kinds.as_mut_ptr().cast();
        // SAFETY: the graph is alive, each list has room for the count, and a kind has eight bytes.
        unsafe { sys::cuGraphGetEdges_v2(self.0, sources, targets, kinds, &mut count) }.result()?;
        let has_edge = |pair: &[_]| (0..count).any(|edge| [from[edge], to[edge]] == pair);
        Ok(nodes.windows(2).all(has_edge))
    }

    /// Launches the graph as it is.
    ///
    /// # Safety
    /// Its work is sound at this point of the stream.
    pub unsafe fn launch(&self, stream: sys::CUstream) -> Result<()> {
        let mut executable = null_mut();
        // SAFETY: by the caller's promise. The driver keeps a destroyed executable until it has run.
        unsafe {
            sys::cuGraphInstantiateWithFlags(&mut executable, self.0, 0).result()?;
            let launched = sys::cuGraphLaunch(executable, stream).result();
            Ok(launched.and(sys::cuGraphExecDestroy(executable).result())?)
        }
    }
}

impl Drop for Catch {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        unsafe { sys::cuGraphDestroy(self.0) };
    }
}

/// `own_memory` collects what the graph allocates, which looks pageable until it is launched.
///
/// # Safety
/// The node is alive.
unsafe fn read(
    node: sys::CUgraphNode,
    stream: &mut RawStream,
    own_memory: &mut Vec<Range<u64>>,
) -> Result<Option<RawCall>> {
    // An integer, because a newer driver may report a type that the bindings lack.
    let mut kind = 0u32;
    // SAFETY: by the caller's promise, and each getter fills the struct of its type of node.
    unsafe {
        sys::cuGraphNodeGetType(node, (&raw mut kind).cast()).result()?;
        if kind == CU_GRAPH_NODE_TYPE_KERNEL as u32 {
            return Ok(read_kernel(node, stream));
        }
        if kind == CU_GRAPH_NODE_TYPE_MEMSET as u32 {
            let mut fill = std::mem::zeroed();
            sys::cuGraphMemsetNodeGetParams(node, &mut fill).result()?;
            let pattern = match fill.elementSize {
                1 => (fill.value & 0xff) * 0x0101_0101,
                2 => (fill.value & 0xffff) * 0x0001_0001,
                _ => fill.value,
            };
            let bytes = fill.width * fill.elementSize as usize;
            return Ok(
                transfers::fill(stream, fill.dst, pattern, bytes).filter(|_| fill.height == 1)
            );
        }
        if kind == CU_GRAPH_NODE_TYPE_MEM_ALLOC as u32 {
            let mut allocation = MaybeUninit::zeroed();
            sys::cuGraphMemAllocNodeGetParams(node, allocation.as_mut_ptr()).result()?;
            let sys::CUDA_MEM_ALLOC_NODE_PARAMS { dptr, bytesize, .. } = allocation.assume_init();
            own_memory.push(dptr..dptr + bytesize as u64);
        }
        if kind == CU_GRAPH_NODE_TYPE_MEMCPY as u32 {
            let mut copy = MaybeUninit::zeroed();
            sys::cuGraphMemcpyNodeGetParams(node, copy.as_mut_ptr()).result()?;
            let copy = copy.assume_init();
            let is_pageable = |kind, host: *const c_void, device| {
                let address = if kind == CU_MEMORYTYPE_HOST {
                    host as u64
                } else {
                    device
                };
                let is_own = own_memory.iter().any(|it| it.contains(&address));
                kind != CU_MEMORYTYPE_ARRAY && !is_own && transfers::is_pageable(address)
            };
            if is_pageable(copy.srcMemoryType, copy.srcHost, copy.srcDevice)
                || is_pageable(copy.dstMemoryType, copy.dstHost, copy.dstDevice)
            {
                return Err(refusal("copied pageable host memory that may be gone"));
            }
        }
    }
    Ok(None)
}

/// The attributes that are left out are hints, which cannot change a result.
///
/// # Safety
/// The node is a kernel node that is alive.
unsafe fn read_kernel(node: sys::CUgraphNode, stream: &mut RawStream) -> Option<RawCall> {
    // SAFETY: by the caller's promise. The outputs are valid, and zero is valid for all of them.
    unsafe {
        let mut kernel: sys::CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
        (sys::cuGraphKernelNodeGetParams_v2(node, &mut kernel) == CUDA_SUCCESS).then_some(())?;
        // An attribute that this GPU lacks stays zero.
        let attribute = |id| {
            let mut value = sys::CUlaunchAttributeValue { pad: [0; 64] };
            sys::cuGraphKernelNodeGetAttribute(node, id, &mut value);
            value
        };
        let cluster = attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
        let config = RawConfig {
            grid: [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ],
            block: [kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ],
            shared_bytes: kernel.sharedMemBytes,
            cluster: [cluster.x as u8, cluster.y as u8, cluster.z as u8],
            cooperative: attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0,
        };
        stream.call(kernel.func, config, |index| argument(&kernel, index))
    }
}

/// A kernel has a pointer to each argument, or else has them all in one block, as cuBLAS's often do.
///
/// # Safety
/// These are the parameters of a node that is alive, and its kernel has a parameter of this index.
unsafe fn argument(kernel: &sys::CUDA_KERNEL_NODE_PARAMS, index: usize) -> Option<*const c_void> {
    // SAFETY: by the caller's promise. `extra` has pairs of a tag and a value, and then a null tag.
    unsafe {
        if !kernel.kernelParams.is_null() {
            return Some(kernel.kernelParams.add(index).read());
        }
        let mut pair = NonNull::new(kernel.extra)?;
        while NonNull::new(pair.read())?.addr().get() != BLOCK_TAG {
            pair = pair.add(2);
        }
        let mut offset = 0;
        let asked = sys::cuFuncGetParamInfo(kernel.func, index, &mut offset, &mut 0);
        (asked == CUDA_SUCCESS).then(|| pair.add(1).read().byte_add(offset).cast_const())
    }
}
