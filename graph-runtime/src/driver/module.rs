//! Modules, their functions, and linking with the device runtime.

use super::{Context, call, code};
use crate::error::{ErrorKind, Result, error};
use cudarc::driver::{CudaFunction, sys};
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use sys::CUfunction_attribute::*;
use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};

/// A module, which is unloaded once this and all its functions have been dropped.
pub(crate) struct Module {
    raw: sys::CUmodule,
    owner: Arc<Unloader>,
}

// SAFETY: the driver's functions on a `CUmodule` may be called from any thread.
unsafe impl Send for Module {}
// SAFETY: as above, also concurrently.
unsafe impl Sync for Module {}

/// Runs `work` with JIT options that collect the error log, and adds the log to its error.
fn with_log<T>(
    work: impl FnOnce(*mut sys::CUjit_option, *mut *mut c_void) -> Result<T>,
) -> Result<T> {
    let mut log = vec![0u8; 1 << 14];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), log.len() as *mut c_void];
    work(options.as_mut_ptr(), values.as_mut_ptr()).map_err(|mut error| {
        if error.driver_code().is_some_and(code::means_bad_module) {
            error = error.with_kind(ErrorKind::Compile);
        }
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        match log.to_string_lossy().trim() {
            "" => error,
            log => error.at(log),
        }
    })
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|cause| error!(Compile, "{cause} of a kernel's text; remove it"))
}

impl Module {
    fn own(context: Context, raw: sys::CUmodule) -> Self {
        let handle = raw.expose_provenance();
        // SAFETY: no function of the module is left by then, and so no launch of one.
        let unload = move || _ = unsafe { call!(cuModuleUnload(handle as sys::CUmodule)) };
        let unload = Some(Box::new(unload) as _);
        let owner = Arc::new(Unloader { context, unload });
        Self { raw, owner }
    }

    /// Loads PTX or a cubin. The driver takes no length, so `image` must be complete.
    pub fn load(context: Context, image: &[u8]) -> Result<Self> {
        // PTX needs a terminator, and a cubin needs to be aligned.
        let mut copy = vec![0u64; image.len() / 8 + 1];
        let mut raw = null_mut();
        // SAFETY: `copy` is longer than `image`, and the options are the two that are counted.
        with_log(|options, values| unsafe {
            let start = copy.as_mut_ptr().cast::<c_void>();
            start.copy_from(image.as_ptr().cast(), image.len());
            call!(cuModuleLoadDataEx(&mut raw, start, 2, options, values))
        })?;
        Ok(Self::own(context, raw))
    }

    /// Links relocatable PTX with the contents of a static library, and loads the result.
    pub fn link(context: Context, ptx: &str, library: &[u8]) -> Result<Self> {
        use sys::CUjitInputType::{CU_JIT_INPUT_LIBRARY, CU_JIT_INPUT_PTX};
        let ptx = c_string(ptx)?;
        let inputs = [
            (CU_JIT_INPUT_PTX, ptx.as_bytes_with_nul()),
            (CU_JIT_INPUT_LIBRARY, library),
        ];
        // SAFETY: the inputs and the log outlive the link state, which owns the cubin and is
        // destroyed after the cubin has been loaded. The driver only reads the inputs.
        with_log(|options, values| unsafe {
            let mut state = null_mut();
            let mut cubin = null_mut();
            let mut size = 0;
            let mut raw = null_mut();
            call!(cuLinkCreate_v2(2, options, values, &mut state))?;
            let add = |(kind, bytes): (_, &[u8])| {
                let data = bytes.as_ptr().cast_mut().cast();
                let name = c"input".as_ptr();
                let len = bytes.len();
                let result =
                    sys::cuLinkAddData_v2(state, kind, data, len, name, 0, null_mut(), null_mut());
                super::check(result, "cuLinkAddData_v2")
            };
            let linked = inputs
                .into_iter()
                .try_for_each(add)
                .and_then(|()| call!(cuLinkComplete(state, &mut cubin, &mut size)))
                .and_then(|()| call!(cuModuleLoadData(&mut raw, cubin)));
            let destroyed = call!(cuLinkDestroy(state));
            linked.and(destroyed).map(|()| Self::own(context, raw))
        })
    }

    pub fn function(&self, name: &str) -> Result<Function> {
        let name = c_string(name)?;
        let mut raw = null_mut();
        // SAFETY: the module is loaded, and the name and the output are valid.
        unsafe {
            call!(cuModuleGetFunction(&mut raw, self.raw, name.as_ptr()))?;
            call!(cuFuncLoad(raw))?;
        }
        Ok(Function {
            raw,
            _owner: Some(self.owner.clone()),
        })
    }

    /// The linker names of the module's kernels.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut count = 0;
        // SAFETY: the module is loaded, the array has the length that the driver reported, and each
        // name is a C string that the module owns.
        unsafe {
            call!(cuModuleGetFunctionCount(&mut count, self.raw))?;
            let mut functions = vec![null_mut(); count as usize];
            if count > 0 {
                let list = functions.as_mut_ptr();
                call!(cuModuleEnumerateFunctions(list, count, self.raw))?;
            }
            let name_of = |function| {
                let mut name = std::ptr::null();
                call!(cuFuncGetName(&mut name, function))?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            functions.into_iter().map(name_of).collect()
        }
    }

    /// The address and size of a `__device__` or `__constant__` variable.
    pub fn global(&self, name: &str) -> Result<(u64, usize)> {
        let name = c_string(name)?;
        let name = name.as_ptr();
        let mut start = 0;
        let mut bytes = 0;
        // SAFETY: the module is loaded, and the name and the outputs are valid.
        unsafe { call!(cuModuleGetGlobal_v2(&mut start, &mut bytes, self.raw, name)) }?;
        Ok((start, bytes))
    }
}

/// Unloads a module when it is dropped. Whatever holds one of the module's functions keeps it.
struct Unloader {
    context: Context,
    unload: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Drop for Unloader {
    fn drop(&mut self) {
        if let Some(unload) = self.unload.take() {
            self.context.drop_apart(unload);
        }
    }
}

pub(crate) struct Function {
    pub(super) raw: sys::CUfunction,
    /// Keeps a module that would otherwise be unloaded.
    _owner: Option<Arc<Unloader>>,
}

// SAFETY: the driver's functions on a `CUfunction` may be called from any thread.
unsafe impl Send for Function {}
// SAFETY: as above, also concurrently.
unsafe impl Sync for Function {}

impl Function {
    pub fn share(context: Context, function: &CudaFunction) -> Self {
        // cudarc unloads a module with its last function.
        let kept = function.clone();
        let unload = Some(Box::new(|| drop(kept)) as _);
        Self {
            raw: function.cu_function(),
            _owner: Some(Arc::new(Unloader { context, unload })),
        }
    }

    /// # Safety
    /// The function stays loaded while the result is used.
    pub unsafe fn borrow(raw: sys::CUfunction) -> Self {
        Self { raw, _owner: None }
    }

    pub fn handle(&self) -> sys::CUfunction {
        self.raw
    }

    fn attribute(&self, attribute: sys::CUfunction_attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the function is loaded, and the output is valid.
        unsafe { call!(cuFuncGetAttribute(&mut value, attribute, self.raw)) }?;
        Ok(value as u32)
    }

    pub fn max_threads(&self) -> Result<u32> {
        self.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    }

    pub fn registers(&self) -> Result<u32> {
        self.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)
    }

    pub fn static_shared_bytes(&self) -> Result<u32> {
        self.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    }

    /// The kernel's `__cluster_dims__`, or zeros.
    pub fn required_cluster(&self) -> Result<[u32; 3]> {
        Ok([
            self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
            self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
            self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
        ])
    }

    /// Opts in to clusters of more than 8 blocks, and returns the most that the GPU can run.
    pub fn allow_large_clusters(&self, threads: u32) -> Result<u32> {
        let attribute = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        let mut blocks = 0;
        // SAFETY: the function is loaded, and zero is valid for the rest of the configuration.
        unsafe {
            let config = sys::CUlaunchConfig {
                gridDimX: 16,
                gridDimY: 16,
                gridDimZ: 16,
                blockDimX: threads,
                blockDimY: 1,
                blockDimZ: 1,
                ..std::mem::zeroed()
            };
            call!(cuFuncSetAttribute(self.raw, attribute, 1))?;
            call!(cuOccupancyMaxPotentialClusterSize(
                &mut blocks,
                self.raw,
                &config
            ))?;
        }
        Ok(blocks as u32)
    }

    /// Opts in to all the shared memory that a block can have, and returns the dynamic part.
    pub fn allow_shared_memory(&self, per_block: u32) -> Result<u32> {
        let dynamic = per_block.saturating_sub(self.static_shared_bytes()?);
        let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is loaded.
        unsafe { call!(cuFuncSetAttribute(self.raw, attribute, dynamic as i32)) }?;
        Ok(dynamic)
    }

    /// Give the `count` of parameters where it is known. Counting them here ends in a refused call,
    /// which compute-sanitizer reports.
    pub fn parameter_sizes(&self, count: Option<usize>) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        while count != Some(sizes.len()) {
            let mut offset = 0;
            let mut size = 0;
            // SAFETY: the function is loaded, and the outputs are valid.
            match unsafe { sys::cuFuncGetParamInfo(self.raw, sizes.len(), &mut offset, &mut size) }
            {
                // The driver has no count; it refuses the index past the last parameter.
                sys::CUresult::CUDA_ERROR_INVALID_VALUE => return Ok(sizes),
                result => super::check(result, "cuFuncGetParamInfo")?,
            }
            sizes.push(size);
        }
        Ok(sizes)
    }

    pub fn blocks_per_multiprocessor(
        &self,
        context: Context,
        threads: u32,
        shared: u32,
    ) -> Result<u32> {
        context.bind()?;
        let mut blocks = 0;
        // SAFETY: the function is loaded, and the output is valid.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.raw,
                threads as i32,
                shared as usize
            ))
        }?;
        Ok(blocks as u32)
    }
}
