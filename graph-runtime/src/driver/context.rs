//! Finding the driver, and the context with its device's properties.

use super::{call, is_present};
use crate::error::{Result, error};
use crate::sync::forbid_in_node;
use cudarc::driver::{CudaContext, sys};
use std::sync::Arc;

const OLDEST_DRIVER: i32 = 12_040;

/// Opens the primary context of a device, or says what to install.
pub(crate) fn open(ordinal: usize) -> Result<Arc<CudaContext>> {
    forbid_in_node()?;
    driver_version()?;
    let mut count = 0;
    // SAFETY: the driver is present, and `count` is a valid output.
    unsafe {
        call!(cuInit(0))?;
        call!(cuDeviceGetCount(&mut count))?;
    }
    if ordinal >= count as usize {
        return Err(error!(
            Unavailable,
            "there is no CUDA device {ordinal}: the driver sees {count}, numbered from 0; \
             check `nvidia-smi` and `CUDA_VISIBLE_DEVICES`"
        ));
    }
    Ok(CudaContext::new(ordinal)?)
}

fn driver_version() -> Result<i32> {
    const INSTALL: &str = "install the NVIDIA driver, version 550 (CUDA 12.4) or later";
    if !is_present!(cudarc::driver::sys) {
        return Err(error!(
            Unavailable,
            "the CUDA driver (libcuda) was not found; {INSTALL}"
        ));
    }
    let mut version = 0;
    // SAFETY: the library is present, every version has this function, and the output is valid.
    unsafe { call!(cuDriverGetVersion(&mut version)) }?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(error!(
            Unavailable,
            "the driver only supports CUDA {major}.{minor}; {INSTALL}"
        ));
    }
    Ok(version)
}

/// A context that lives until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Context(&'static Arc<CudaContext>);

pub(crate) struct Properties {
    pub name: String,
    pub driver_version: i32,
    /// The compute capability, such as 90.
    pub architecture: u32,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub shared_bytes_per_block: u32,
}

impl Context {
    /// Keeps `context` for good, so call this once for each.
    pub fn retain(context: &Arc<CudaContext>) -> Result<Self> {
        driver_version()?;
        Ok(Self(Box::leak(Box::new(context.clone()))))
    }

    pub fn is(self, other: &CudaContext) -> bool {
        self.raw() == other.cu_ctx()
    }

    pub fn cudarc(self) -> &'static Arc<CudaContext> {
        self.0
    }

    pub(super) fn raw(self) -> sys::CUcontext {
        self.0.cu_ctx()
    }

    /// Makes the context current on this thread.
    pub fn bind(self) -> Result<()> {
        forbid_in_node()?;
        let mut current = std::ptr::null_mut();
        // SAFETY: the output is valid, and the context is alive.
        unsafe {
            call!(cuCtxGetCurrent(&mut current))?;
            if current != self.raw() {
                call!(cuCtxSetCurrent(self.raw()))?;
            }
        }
        Ok(())
    }

    /// Runs a destructor's driver call. A failure leaks the resource, which is all one can do.
    pub(super) fn destroy(self, destroy: impl FnOnce() -> Result<()>) {
        if let Err(error) = self.bind().and_then(|()| destroy()) {
            log::debug!("a driver resource was not released: {error}");
        }
    }

    pub fn properties(self) -> Result<Properties> {
        use sys::CUdevice_attribute::*;
        let get = |attribute| self.0.attribute(attribute).map(|value| value as u32);
        Ok(Properties {
            name: self.0.name()?,
            driver_version: driver_version()?,
            architecture: get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
                + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads_per_multiprocessor: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            shared_bytes_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        })
    }

    pub fn set_pending_launch_limit(self, launches: usize) -> Result<()> {
        self.bind()?;
        let limit = sys::CUlimit::CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT;
        // SAFETY: takes plain values only.
        unsafe { call!(cuCtxSetLimit(limit, launches)) }
    }
}
