//! What building and capturing need to know of a device.

use crate::context::{Gpu, Queue};
use crate::device::Device;
use crate::driver::Stream;
use crate::error::Result;
use crate::lower::Target;
use crate::options::Settings;
use std::sync::Arc;

pub(in crate::executor) struct GraphBackend {
    pub gpu: &'static Gpu,
    /// The device's.
    pub stream: Stream,
    pub queue: Arc<Queue>,
    pub settings: Settings,
    pub driver_version: i32,
    /// A stream that only ever captures, so the application's streams are never in capture mode.
    pub capture_stream: Option<Stream>,
}

impl GraphBackend {
    /// `None` for a host device.
    pub fn new(device: &Device, settings: Settings) -> Option<Self> {
        let gpu = device.place.gpu()?;
        let stream = device.queue.stream()?;
        Some(Self {
            gpu,
            stream: Stream::share(stream.context(), stream.cudarc()),
            queue: device.queue.clone(),
            settings,
            driver_version: gpu.properties.driver_version,
            capture_stream: None,
        })
    }

    pub fn target(&self) -> Result<Target> {
        let gpu = &self.gpu.properties;
        let partition = self.stream.context().partition_size()?;
        Ok(Target {
            multiprocessors: partition.unwrap_or(gpu.multiprocessors),
            threads_per_multiprocessor: gpu.threads_per_multiprocessor,
            shared_bytes_per_block: gpu.shared_bytes_per_block,
            architecture: gpu.architecture,
            driver_version: self.driver_version,
        })
    }
}
