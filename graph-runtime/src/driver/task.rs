//! One piece of GPU work, in the driver's terms: added to a graph, patched, or issued to a stream.

use super::{Event, Function, Stream, call};
use crate::error::Result;
use crate::ptx::CONTROL_WORDS;
use cudarc::driver::sys;
use smallvec::SmallVec;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

#[derive(Clone, Copy)]
pub(crate) enum Task<'a> {
    Empty,
    Kernel(KernelTask<'a>),
    Copy(CopyTask),
    Memset(MemsetTask),
    Host(unsafe extern "C" fn(*mut c_void), *mut c_void),
    Record(&'a Event),
}

#[derive(Clone, Copy)]
pub(crate) struct KernelTask<'a> {
    pub function: &'a Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Zeros for no clusters.
    pub cluster: [u8; 3],
    pub cooperative: bool,
    /// Without one, it has that of the stream. The driver clamps it to the GPU's range.
    pub priority: Option<i32>,
    /// The sizes that the driver reports for the function's parameters.
    pub sizes: &'a [usize],
    /// The arguments, each starting on a new word.
    pub arguments: &'a [u64],
    /// The further argument of a variant, which `sizes` leaves out.
    pub control: Option<[u64; CONTROL_WORDS]>,
}

/// `planes` planes of `rows` rows of `width` bytes, between any two kinds of memory.
#[derive(Clone, Copy)]
pub(crate) struct CopyTask {
    pub to: u64,
    pub to_pitch: usize,
    pub from: u64,
    pub from_pitch: usize,
    pub width: usize,
    pub rows: usize,
    pub planes: usize,
    /// How many rows apart the destination's and the source's planes are.
    pub heights: [usize; 2],
    /// The handles of the destination's and the source's contexts, or zeros if both are the stream's.
    pub contexts: [usize; 2],
    /// Whether the destination and the source are in pinned host memory.
    pub are_pinned: [bool; 2],
}

/// Sets `count` elements of `width` bytes, which is 1, 2 or 4.
#[derive(Clone, Copy)]
pub(crate) struct MemsetTask {
    pub to: u64,
    pub value: u32,
    pub width: u32,
    pub count: usize,
}

pub(super) type Pointers = SmallVec<[*mut c_void; 24]>;

impl Task<'_> {
    /// Only a kernel can have one.
    #[inline]
    pub fn with_priority(mut self, priority: Option<i32>) -> Self {
        if let Self::Kernel(kernel) = &mut self {
            kernel.priority = priority;
        }
        self
    }
}

impl KernelTask<'_> {
    /// The word at which each argument starts.
    #[inline]
    pub(super) fn offsets(&self) -> impl Iterator<Item = usize> {
        let mut end = 0;
        self.sizes.iter().map(move |size| {
            let start = end;
            end += size.div_ceil(8);
            assert!(end <= self.arguments.len(), "a kernel lacks an argument");
            start
        })
    }

    /// The driver copies each argument from its pointer, and writes through none.
    pub(super) fn point_at_arguments(&self, pointers: &mut Pointers) {
        for offset in self.offsets() {
            pointers.push(self.arguments[offset..].as_ptr().cast_mut().cast());
        }
        if let Some(control) = &self.control {
            pointers.push(control.as_ptr().cast_mut().cast());
        }
    }

    pub(super) fn node_params(&self, pointers: &mut [*mut c_void]) -> sys::CUDA_KERNEL_NODE_PARAMS {
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.raw,
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: self.grid[2],
            blockDimX: self.block[0],
            blockDimY: self.block[1],
            blockDimZ: self.block[2],
            sharedMemBytes: self.shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }

    pub(super) fn attributes(&self) -> SmallVec<[sys::CUlaunchAttribute; 2]> {
        use sys::CUlaunchAttributeID::*;
        let blank = |id| sys::CUlaunchAttribute {
            id,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { pad: [0; 64] },
        };
        let mut attributes = SmallVec::new();
        if self.cooperative {
            let mut attribute = blank(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
            attribute.value.cooperative = 1;
            attributes.push(attribute);
        }
        if let Some(priority) = self.priority {
            let mut attribute = blank(CU_LAUNCH_ATTRIBUTE_PRIORITY);
            attribute.value.priority = priority;
            attributes.push(attribute);
        }
        if self.cluster != [0; 3] {
            let mut attribute = blank(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            let [x, y, z] = self.cluster.map(u32::from);
            attribute.value.clusterDim =
                sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
            attributes.push(attribute);
        }
        attributes
    }
}

impl MemsetTask {
    pub(super) fn node_params(&self) -> sys::CUDA_MEMSET_NODE_PARAMS {
        sys::CUDA_MEMSET_NODE_PARAMS {
            dst: self.to,
            pitch: 0,
            value: self.value,
            elementSize: self.width,
            width: self.count,
            height: 1,
        }
    }
}

impl CopyTask {
    fn is_flat(&self) -> bool {
        self.rows * self.planes == 1
    }

    pub(super) fn node_params(&self) -> sys::CUDA_MEMCPY3D {
        // A pitch has an upper limit that the length of a one-row copy does not have.
        let pitch = |pitch| if self.is_flat() { 0 } else { pitch };
        // A lent slice may be managed memory, which a node must not call unified if any GPU lacks
        // concurrent managed access.
        let [to_type, from_type] = self.are_pinned.map(|is_pinned| match is_pinned {
            true => sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            false => sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
        });
        sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from_type,
            srcHost: null(),
            srcDevice: self.from,
            srcArray: null_mut(),
            reserved0: null_mut(),
            srcPitch: pitch(self.from_pitch),
            srcHeight: pitch(self.heights[1]),
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to_type,
            dstHost: null_mut(),
            dstDevice: self.to,
            dstArray: null_mut(),
            reserved1: null_mut(),
            dstPitch: pitch(self.to_pitch),
            dstHeight: pitch(self.heights[0]),
            WidthInBytes: self.width,
            Height: self.rows,
            Depth: self.planes,
        }
    }

    fn peer_params(&self) -> sys::CUDA_MEMCPY3D_PEER {
        // SAFETY: the two structs have one layout, with contexts in place of the reserved pointers.
        let same: sys::CUDA_MEMCPY3D_PEER = unsafe { std::mem::transmute(self.node_params()) };
        sys::CUDA_MEMCPY3D_PEER {
            dstContext: self.contexts[0] as sys::CUcontext,
            srcContext: self.contexts[1] as sys::CUcontext,
            ..same
        }
    }
}

impl Stream {
    /// # Safety
    /// - A kernel's arguments suit it, and a host function is sound to call with its data.
    /// - All memory, events and data that the task names stay alive until it has run.
    /// - No conflicting access to that memory is unordered with the task.
    pub unsafe fn issue(&self, task: &Task<'_>) -> Result<()> {
        let stream = self.raw();
        // SAFETY: by the caller's promise; the structs and arrays made here outlive each call.
        unsafe {
            match *task {
                Task::Empty => Ok(()),
                Task::Kernel(ref kernel) => {
                    let mut attributes = kernel.attributes();
                    let mut pointers = Pointers::new();
                    kernel.point_at_arguments(&mut pointers);
                    let config = sys::CUlaunchConfig {
                        gridDimX: kernel.grid[0],
                        gridDimY: kernel.grid[1],
                        gridDimZ: kernel.grid[2],
                        blockDimX: kernel.block[0],
                        blockDimY: kernel.block[1],
                        blockDimZ: kernel.block[2],
                        sharedMemBytes: kernel.shared_bytes,
                        hStream: stream,
                        attrs: attributes.as_mut_ptr(),
                        numAttrs: attributes.len() as u32,
                    };
                    let function = kernel.function.raw;
                    let arguments = pointers.as_mut_ptr();
                    call!(cuLaunchKernelEx(&config, function, arguments, null_mut()))
                }
                // Only these calls reach the pool of a GPU to which there is no peer access.
                Task::Copy(copy) if copy.contexts != [0; 2] => {
                    let [to, from] = copy.contexts.map(|handle| handle as sys::CUcontext);
                    match copy.is_flat() {
                        true => call!(cuMemcpyPeerAsync(
                            copy.to, to, copy.from, from, copy.width, stream
                        )),
                        false => call!(cuMemcpy3DPeerAsync(&copy.peer_params(), stream)),
                    }
                }
                Task::Copy(copy) if copy.is_flat() => {
                    call!(cuMemcpyAsync(copy.to, copy.from, copy.width, stream))
                }
                Task::Copy(copy) => call!(cuMemcpy3DAsync_v2(&copy.node_params(), stream)),
                Task::Memset(set @ MemsetTask { to, count, .. }) => match set.width {
                    1 => call!(cuMemsetD8Async(to, set.value as u8, count, stream)),
                    2 => call!(cuMemsetD16Async(to, set.value as u16, count, stream)),
                    _ => call!(cuMemsetD32Async(to, set.value, count, stream)),
                },
                Task::Host(function, data) => call!(cuLaunchHostFunc(stream, Some(function), data)),
                Task::Record(event) => self.record(event),
            }
        }
    }
}
