//! What the runtime keeps for each CUDA context.

use super::releases::Releases;
use crate::driver::{Context, DeviceBlock, Properties, Stream};
use crate::error::{ErrorKind, Result};
use crate::sync::{forbid_in_node, lock};
use cudarc::driver::CudaContext;
use std::sync::{Arc, Mutex};

/// Lives until the process ends, so kernels are compiled once and no handle outlives its context.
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
        if let Some(gpu) = all.iter().find(|gpu| gpu.context.is(context)) {
            return Ok(gpu);
        }
        let context = Context::retain(context)?;
        context.bind()?;
        let gpu = Box::leak(Box::new(Self {
            context,
            properties: context.properties()?,
            transfers: Stream::new(context)?,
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
