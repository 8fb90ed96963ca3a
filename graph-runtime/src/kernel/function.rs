//! A loaded kernel, with what the runtime needs to know to launch it.

use crate::driver;
use crate::error::Result;
use crate::gpu::Gpu;

pub(crate) struct Function {
    pub plain: driver::Function,
    /// The variants for programmatic edges, in the order of [`crate::ptx::VARIANTS`].
    pub variants: Option<[driver::Function; 3]>,
    pub sizes: Vec<usize>,
    pub limits: Limits,
    pub launches_kernels: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub threads: u32,
    pub shared_bytes: u32,
    pub required_cluster: [u32; 3],
}

impl Limits {
    /// The host refuses what an H100 would, so that such mistakes show without a GPU.
    pub const HOST: Self = Self {
        threads: 1024,
        shared_bytes: 227 * 1024,
        required_cluster: [0; 3],
    };
}

impl Function {
    pub fn new(
        gpu: &Gpu,
        plain: driver::Function,
        launches_kernels: bool,
        parameters: Option<usize>,
    ) -> Result<Self> {
        let has_clusters = gpu.properties.architecture >= 90;
        let limits = Limits {
            threads: plain.max_threads()?,
            shared_bytes: plain.allow_shared_memory(gpu.properties.shared_bytes_per_block)?,
            required_cluster: if has_clusters {
                plain.required_cluster()?
            } else {
                [0; 3]
            },
        };
        Ok(Self {
            sizes: plain.parameter_sizes(parameters)?,
            plain,
            variants: None,
            limits,
            launches_kernels,
        })
    }

    /// Takes the variants if they accept every launch that the original does.
    pub fn offer_variants(&mut self, gpu: &Gpu, variants: [driver::Function; 3]) -> Result<()> {
        for variant in &variants {
            let shared_bytes =
                variant.allow_shared_memory(gpu.properties.shared_bytes_per_block)?;
            if variant.max_threads()? < self.limits.threads
                || shared_bytes < self.limits.shared_bytes
            {
                return Ok(());
            }
        }
        self.variants = Some(variants);
        Ok(())
    }
}
