//! What the runtime keeps for each CUDA context.

use super::releases::Releases;
use crate::driver::{Context, DeviceBlock, Properties, Stream};
use crate::error::{ErrorKind, Result};
use crate::sync::{forbid_in_node, lock};
use cudarc::driver::CudaContext;
use std::sync::{Arc, Mutex};

/// This record is never freed, so its address names one context for good. It does not keep that
/// context alive.
pub(crate) struct Gpu {
    pub context: Context,
    pub properties: Properties,
    /// For allocation and host access, which must not queue behind unrelated launches.
    pub transfers: Stream,
    pub releases: Releases,
}

impl Gpu {
    pub fn of(context: &Arc<CudaContext>) -> Result<&'static Self> {
        static ALL: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        forbid_in_node()?;
        let mut all = lock(&ALL);
        all.retain(|gpu| gpu.context.is_alive());
        if let Some(gpu) = all.iter().find(|gpu| gpu.context.is(context)) {
            return Ok(gpu);
        }
        let context = Context::new(context)?;
        context.bind()?;
        let gpu = Box::leak(Box::new(Self {
            context,
            properties: context.properties()?,
            transfers: Stream::internal(context)?,
            releases: Releases::new(context)?,
        }));
        all.push(gpu);
        Ok(gpu)
    }

    /// The block is ready once `transfers` has been synchronized.
    pub fn allocate(&self, bytes: usize) -> Result<DeviceBlock> {
        self.context.bind()?;
        self.releases.hand_back(&self.transfers)?;
        match DeviceBlock::allocate(&self.transfers, bytes) {
            // Dropped buffers may still be waiting for their last launch.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.releases.synchronize()?;
                DeviceBlock::allocate(&self.transfers, bytes)
            }
            allocated => allocated,
        }
    }
}

/// Where memory lives. Buffers and graphs work together when their places are equal.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Host(u64),
    Gpu(&'static Gpu),
}

impl Place {
    pub fn gpu(self) -> Option<&'static Gpu> {
        match self {
            Self::Host(_) => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }

    /// The value that keeps a GPU's context alive.
    pub fn owner(self) -> Option<Arc<CudaContext>> {
        self.gpu()?.context.owner().ok()
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Host(a), Self::Host(b)) => a == b,
            (Self::Gpu(a), Self::Gpu(b)) => std::ptr::eq(a, b),
            _ => false,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Host(id) => write!(f, "host device {id}"),
            Self::Gpu(gpu) => write!(f, "CUDA device {}", gpu.context.cudarc().ordinal()),
        }
    }
}
