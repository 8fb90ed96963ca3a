//! Whether two captures hold the same work.

use super::{Captured, Work, function_of};
use crate::driver::check;
use crate::error::Result;
use cudarc::driver::sys;
use std::ffi::c_void;

impl Captured {
    /// Whether every node has the same parameters, byte for byte.
    pub fn is_same_work_as(&self, other: &Self) -> Result<bool> {
        Ok(self.can_replace(other) && self.parameters()? == other.parameters()?)
    }

    fn parameters(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for node in self.nodes.iter().chain(&self.nested) {
            let words: &[usize] = match &node.work {
                Work::Empty | Work::Child(_) | Work::Other => &[],
                Work::Kernel(it) => {
                    // SAFETY: the parameters are those of a node of our graph.
                    unsafe { append_arguments(it, &mut bytes) }?;
                    let grid = [it.gridDimX, it.gridDimY, it.gridDimZ];
                    let block = [it.blockDimX, it.blockDimY, it.blockDimZ];
                    bytes.extend(grid.into_iter().chain(block).flat_map(u32::to_ne_bytes));
                    &[function_of(it).addr(), it.sharedMemBytes as usize]
                }
                Work::Copy(it) => &[
                    it.srcHost.addr() ^ it.srcDevice as usize ^ it.srcArray.addr(),
                    it.srcXInBytes + it.srcPitch * (it.srcY + it.srcHeight * it.srcZ),
                    it.dstHost.addr() ^ it.dstDevice as usize ^ it.dstArray.addr(),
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
    bytes: &mut Vec<u8>,
) -> Result<()> {
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    // SAFETY: the node owns either a pointer for each of the kernel's parameters, or a list of keys
    // and values that ends in a null. The driver has copied the arguments into it.
    unsafe {
        let mut append = |start: *mut c_void, len| {
            bytes.extend(std::slice::from_raw_parts(start.cast::<u8>(), len))
        };
        if !kernel.kernelParams.is_null() {
            for index in 0.. {
                let (mut offset, mut size) = (0, 0);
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
            let pairs = (0..)
                .step_by(2)
                .take_while(|&at| !(*kernel.extra.add(at)).is_null());
            let value_of = |key| {
                pairs
                    .clone()
                    .find(|&at| (*kernel.extra.add(at)).addr() == key)
                    .map(|at| *kernel.extra.add(at + 1))
            };
            if let Some((buffer, size)) = value_of(BUFFER_POINTER).zip(value_of(BUFFER_SIZE)) {
                append(buffer, *size.cast::<usize>());
            }
        }
    }
    Ok(())
}
