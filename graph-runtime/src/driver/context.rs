//! Finding the driver, and the context with its device's properties.

use super::event::SpareEvents;
use super::{LIBRARY, call};
use crate::error::{Result, error};
use crate::sync::forbid_in_node;
use cudarc::driver::{CudaContext, CudaStream, sys};
use std::sync::{Arc, Weak};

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
    if LIBRARY.is_none() {
        return Err(error!(
            Unavailable,
            "the CUDA driver (libcuda) was not found; {INSTALL}"
        ));
    }
    let mut version = 0;
    // SAFETY: the library is present, every version has this function, and the output is valid.
    unsafe { call!(cuDriverGetVersion(&mut version)) }?;
    if version < OLDEST_DRIVER {
        let major = version / 1000;
        let minor = version % 1000 / 10;
        return Err(error!(
            Unavailable,
            "the driver only supports CUDA {major}.{minor}; {INSTALL}"
        ));
    }
    Ok(version)
}

/// A context, or a green context within one. This is only a name for it.
///
/// A primary context lives until the process ends. cudarc destroys any other, with the modules,
/// streams and events in it, when its last [owner](Self::owner) is dropped. Devices' streams and
/// allocations are owners, so the context is alive wherever one of those is at hand.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    shared: &'static Shared,
    /// The handle of the green context, which is a partition of the GPU's multiprocessors.
    partition: Option<usize>,
}

struct Shared {
    /// A value for the context that is never dropped, and so never destroys it.
    cudarc: Arc<CudaContext>,
    owner: Weak<CudaContext>,
    spare_events: SpareEvents,
}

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
    /// Leaks a few words, so call this once for each context.
    pub fn new(owner: &Arc<CudaContext>) -> Result<Self> {
        driver_version()?;
        let cudarc = match owner.is_primary() {
            true => owner.clone(),
            // SAFETY: the context is alive, and this second value is never dropped.
            false => unsafe {
                CudaContext::from_raw_context(owner.ordinal(), owner.cu_device(), owner.cu_ctx())
            }?,
        };
        let shared = Shared {
            cudarc,
            owner: Arc::downgrade(owner),
            spare_events: SpareEvents::default(),
        };
        Ok(Self {
            shared: Box::leak(Box::new(shared)),
            partition: None,
        })
    }

    /// The value that keeps the context alive.
    pub fn owner(self) -> Result<Arc<CudaContext>> {
        let owner = self.shared.owner.upgrade();
        owner.ok_or_else(|| error!(InvalidArgument, "its CUDA context has been dropped"))
    }

    /// The handle of a context that was destroyed may be given to a new one.
    pub fn is_alive(self) -> bool {
        self.shared.owner.strong_count() > 0
    }

    pub fn is(self, other: &CudaContext) -> bool {
        self.cudarc().cu_ctx() == other.cu_ctx()
    }

    /// For asking about the context. It owns nothing, so users must not get hold of it.
    pub fn cudarc(self) -> &'static Arc<CudaContext> {
        &self.shared.cudarc
    }

    pub(super) fn spare_events(self) -> &'static SpareEvents {
        &self.shared.spare_events
    }

    pub(super) fn raw(self) -> sys::CUcontext {
        self.partition
            .map_or(self.cudarc().cu_ctx(), |handle| handle as sys::CUcontext)
    }

    /// The context that `stream` runs its kernels in. A green one lives as long as the stream does.
    pub(super) fn of_stream(self, stream: &CudaStream) -> Result<Self> {
        let mut green = std::ptr::null_mut();
        let mut raw = std::ptr::null_mut();
        self.bind()?;
        // SAFETY: the stream is alive, and the outputs are valid.
        unsafe {
            call!(cuStreamGetGreenCtx(stream.cu_stream(), &mut green))?;
            if !green.is_null() {
                call!(cuCtxFromGreenCtx(&mut raw, green))?;
            }
        }
        let partition = (!raw.is_null()).then(|| raw.expose_provenance());
        Ok(Self { partition, ..self })
    }

    /// The context that a green one is a part of.
    pub fn whole(mut self) -> Self {
        self.partition = None;
        self
    }

    pub fn is_partition(self) -> bool {
        self.partition.is_some()
    }

    /// How many multiprocessors a green context has.
    pub fn partition_size(self) -> Result<Option<u32>> {
        if !self.is_partition() {
            return Ok(None);
        }
        let kind = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
        let mut resource = std::mem::MaybeUninit::<sys::CUdevResource>::zeroed();
        // SAFETY: the context is alive, and on success the output describes multiprocessors.
        unsafe {
            call!(cuCtxGetDevResource(self.raw(), resource.as_mut_ptr(), kind))?;
            Ok(Some((*resource.as_ptr()).__bindgen_anon_1.sm.smCount))
        }
    }

    /// A kernel node runs in the context that was current when it was added, not in that of the
    /// stream, and a patch needs the same one. Loading a module may have bound the whole GPU's.
    #[inline]
    pub(super) fn enter_partition(self) -> Result<()> {
        self.partition.map_or(Ok(()), |_| self.bind())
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
        // A context that is gone has taken its resources with it.
        let Ok(_owner) = self.owner() else { return };
        if let Err(error) = self.bind().and_then(|()| destroy()) {
            log::debug!("a driver resource was not released: {error}");
        }
    }

    pub fn properties(self) -> Result<Properties> {
        use sys::CUdevice_attribute::*;
        let get = |attribute| self.cudarc().attribute(attribute).map(|value| value as u32);
        Ok(Properties {
            name: self.cudarc().name()?,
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
        let _alone = self.exclude_captures()?;
        let limit = sys::CUlimit::CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT;
        // SAFETY: takes plain values only.
        unsafe { call!(cuCtxSetLimit(limit, launches)) }
    }
}
