//! A kernel node's parameters in the driver's form, kept so that new arguments cost only a copy.

use super::{KernelTask, Task};
use crate::ptx::CONTROL_WORDS;
use cudarc::driver::sys;
use std::ffi::c_void;
use std::ptr::copy_nonoverlapping;

#[derive(Default)]
pub(crate) struct KernelPatch {
    /// It points to `pointers`, and those point into `words`. Both are on the heap.
    params: Option<sys::CUDA_KERNEL_NODE_PARAMS>,
    pointers: Vec<*mut c_void>,
    /// The arguments, and then the control if there is one.
    words: Vec<u64>,
    argument_words: usize,
}

// SAFETY: it owns what it points to, except for the function, which any thread may use.
unsafe impl Send for KernelPatch {}

impl KernelPatch {
    /// Says that the node is about to change in more than its arguments.
    #[inline]
    pub fn forget(&mut self) {
        self.params = None;
    }

    /// Allocates now what a patch with `task` would.
    pub fn reserve(&mut self, task: &Task<'_>) {
        if let Task::Kernel(kernel) = task {
            self.set(kernel);
            self.forget();
        }
    }

    pub(super) fn set(&mut self, task: &KernelTask<'_>) -> &sys::CUDA_KERNEL_NODE_PARAMS {
        self.params = None;
        self.argument_words = task.arguments.len();
        self.words.clear();
        self.words.reserve(task.arguments.len() + CONTROL_WORDS);
        self.words.extend_from_slice(task.arguments);
        self.words.extend(task.control.iter().flatten());
        let control = task.control.map(|_| self.argument_words);
        let offsets = task.offsets().chain(control);
        let start = self.words.as_mut_ptr();
        self.pointers.clear();
        self.pointers
            .extend(offsets.map(|offset| start.wrapping_add(offset).cast()));
        self.params.insert(task.node_params(&mut self.pointers))
    }

    /// `None` if it has no parameters, or if those have arguments of another length.
    #[inline]
    pub(super) fn set_arguments(&mut self, words: &[u64]) -> Option<&sys::CUDA_KERNEL_NODE_PARAMS> {
        let params = self.params.as_ref()?;
        if words.len() != self.argument_words {
            return None;
        }
        // SAFETY: `set` made room for so many words. A slice of them would invalidate `pointers`.
        unsafe { copy_nonoverlapping(words.as_ptr(), self.words.as_mut_ptr(), words.len()) };
        Some(params)
    }
}
