//! Whether two captures hold the same work.

use super::{Captured, Work, function_of};
use crate::driver::check;
use crate::error::Result;
use cudarc::driver::sys;
use std::ffi::c_void;
use std::ops::Range;

/// How much of the stack a library function's frames are taken to cover.
const FUNCTION_STACK_BYTES: usize = 128 << 10;

impl Captured {
    /// Whether every node has the same parameters, byte for byte.
    ///
    /// Addresses in the function's own stack frames all count as equal. cuBLASLt leaves those of its
    /// host scalars among a kernel's arguments, and they change with the depth of our call. The frames
    /// are gone before the kernel runs, so it cannot use them.
    pub fn is_same_work_as(&self, other: &Self) -> Result<bool> {
        Ok(self.can_replace(other) && self.parameters()? == other.parameters()?)
    }

    fn parameters(&self) -> Result<Vec<u8>> {
        let frames = self.stack_top.saturating_sub(FUNCTION_STACK_BYTES)..self.stack_top;
        let mut bytes = Vec::new();
        for node in self.nodes.iter().chain(&self.nested) {
            let words: &[usize] = match &node.work {
                Work::Empty | Work::Child(_) | Work::Other => &[],
                Work::Kernel(it) => {
                    // SAFETY: the parameters are those of a node of our graph.
                    unsafe { append_arguments(it, &frames, &mut bytes) }?;
                    let grid = [it.gridDimX, it.gridDimY, it.gridDimZ];
                    let block = [it.blockDimX, it.blockDimY, it.blockDimZ];
                    bytes.extend(grid.into_iter().chain(block).flat_map(u32::to_ne_bytes));
                    &[function_of(it).addr(), it.sharedMemBytes as usize]
                }
                Work::Copy(it) => &[
                    it.srcHost.addr(),
                    it.srcDevice as usize,
                    it.srcArray.addr(),
                    it.srcXInBytes + it.srcPitch * (it.srcY + it.srcHeight * it.srcZ),
                    it.dstHost.addr(),
                    it.dstDevice as usize,
                    it.dstArray.addr(),
                    it.dstXInBytes + it.dstPitch * (it.dstY + it.dstHeight * it.dstZ),
                    it.srcPitch,
                    it.dstPitch,
                    it.WidthInBytes,
                    it.Height,
                    it.Depth,
                ],
                Work::Memset(it) => &[
                    it.dst as usize,
                    it.pitch,
                    it.value as usize,
                    it.elementSize as usize,
                    it.width,
                    it.height,
                ],
            };
            bytes.extend(words.iter().flat_map(|word| word.to_ne_bytes()));
        }
        Ok(bytes)
    }
}

/// # Safety
/// `kernel` was read from a node that is alive.
unsafe fn append_arguments(
    kernel: &sys::CUDA_KERNEL_NODE_PARAMS,
    frames: &Range<usize>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    // SAFETY: the node owns either a pointer for each of the kernel's parameters, or a list of keys
    // and values that ends in a null. The driver has copied the arguments into it.
    unsafe {
        let mut append = |start: *mut c_void, len| {
            for word in std::slice::from_raw_parts(start.cast::<u8>(), len).chunks(8) {
                let address = word.try_into().map(usize::from_ne_bytes);
                let is_on_stack = address.is_ok_and(|address| frames.contains(&address));
                bytes.extend(if is_on_stack { b"on stack" } else { word });
            }
        };
        if !kernel.kernelParams.is_null() {
            for index in 0.. {
                let mut offset = 0;
                let mut size = 0;
                let asked = match kernel.func.is_null() {
                    true => sys::cuKernelGetParamInfo(kernel.kern, index, &mut offset, &mut size),
                    false => sys::cuFuncGetParamInfo(kernel.func, index, &mut offset, &mut size),
                };
                // The driver has no count; it refuses the index past the last parameter.
                if asked == sys::CUresult::CUDA_ERROR_INVALID_VALUE {
                    break;
                }
                check(asked, "cuFuncGetParamInfo")?;
                append(*kernel.kernelParams.add(index), size);
            }
        } else if !kernel.extra.is_null() {
            let item = |at| *kernel.extra.add(at);
            let value_of = |key| {
                let mut keys = (0..).step_by(2).take_while(|&at| !item(at).is_null());
                keys.find(|&at| item(at).addr() == key)
                    .map(|at| item(at + 1))
            };
            if let Some((buffer, size)) = value_of(BUFFER_POINTER).zip(value_of(BUFFER_SIZE)) {
                append(buffer, *size.cast::<usize>());
            }
        }
    }
    Ok(())
}
