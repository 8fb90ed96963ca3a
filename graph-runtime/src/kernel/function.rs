//! A loaded kernel, with what the runtime needs to know to launch it.

use crate::context::Gpu;
use crate::driver::{self, KernelTask, Task};
use crate::error::{Result, error};
use crate::plan::{KernelFacts, volume};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// The largest cluster that every GPU with clusters can run.
const PORTABLE_CLUSTER: u64 = 8;

/// Grows whenever functions are abandoned, so that a launch tests one word and not each function.
pub(super) static ABANDONMENTS: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Function {
    pub plain: driver::Function,
    /// A copy of the kernel with a wait, for programmatic edges.
    pub variant: Option<driver::Function>,
    /// Whether the variant may read constant memory before its wait.
    pub reads_constants: bool,
    /// It is declared `#[programmatic]`, and its code for this GPU does wait.
    pub has_own_wait: bool,
    pub sizes: Vec<usize>,
    pub limits: Limits,
    pub facts: KernelFacts,
    pub launches_kernels: bool,
    /// Its `RuntimeModule` has been dropped, so no launch can name it again.
    pub(super) is_abandoned: AtomicBool,
    largest_cluster: OnceLock<u32>,
    grid_counts_clusters: OnceLock<bool>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub threads: u32,
    pub shared_bytes: u32,
    pub required_cluster: [u32; 3],
    /// Only known for a kernel whose PTX we have seen.
    pub required_block: Option<[u32; 3]>,
}

impl Limits {
    /// The host refuses what an H100 would, so that such mistakes show without a GPU.
    pub const HOST: Self = Self {
        threads: 1024,
        shared_bytes: 227 * 1024,
        required_cluster: [0; 3],
        required_block: None,
    };
}

impl Function {
    pub fn new(
        gpu: &Gpu,
        plain: driver::Function,
        launches_kernels: bool,
        parameters: Option<usize>,
    ) -> Result<Self> {
        let limits = Limits {
            threads: plain.max_threads()?,
            shared_bytes: plain.allow_shared_memory(gpu.properties.shared_bytes_per_block)?,
            required_cluster: match gpu.properties.architecture {
                90.. => plain.required_cluster()?,
                _ => [0; 3],
            },
            required_block: None,
        };
        Ok(Self {
            facts: KernelFacts {
                registers: plain.registers()?,
                static_shared_bytes: plain.static_shared_bytes()?,
                variant_needs_trial: false,
            },
            sizes: plain.parameter_sizes(parameters)?,
            plain,
            variant: None,
            reads_constants: false,
            has_own_wait: false,
            limits,
            launches_kernels,
            is_abandoned: AtomicBool::new(false),
            largest_cluster: OnceLock::new(),
            grid_counts_clusters: OnceLock::new(),
        })
    }

    /// Tells the graphs that have launched this function to let go of it.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        ABANDONMENTS.fetch_add(1, Ordering::Release);
    }

    /// Checks that the GPU can run clusters of this size, and opts in to large ones.
    pub fn allow_cluster(&self, gpu: &Gpu, cluster: [u32; 3]) -> Result<()> {
        let blocks = volume(cluster);
        let name = &gpu.properties.name;
        if blocks > 0 && gpu.properties.architecture < 90 {
            return Err(error!(
                Unsupported,
                "clusters need compute capability 9.0, which the {name} lacks"
            ));
        }
        if blocks <= PORTABLE_CLUSTER {
            return Ok(());
        }
        gpu.context.bind()?;
        let largest = *self.largest_cluster.get_or_init(|| {
            let allowed = self.plain.allow_large_clusters(self.limits.threads);
            allowed.unwrap_or(PORTABLE_CLUSTER as u32)
        });
        if blocks > largest.into() {
            return Err(error!(
                InvalidArgument,
                "the cluster {cluster:?} has more than the {largest} blocks that the {name} can \
                 run together; use a smaller one"
            ));
        }
        Ok(())
    }

    /// Whether it has a `__block_size__`, so that its grid is a number of clusters. No attribute
    /// tells, so the driver is offered a node with a grid of 1.
    pub fn grid_counts_clusters(&self, gpu: &Gpu) -> bool {
        let offer = || {
            let task = KernelTask {
                function: &self.plain,
                grid: [1; 3],
                block: [1; 3],
                shared_bytes: 0,
                cluster: [0; 3],
                cooperative: false,
                priority: None,
                sizes: &self.sizes,
                arguments: &vec![0; self.sizes.iter().sum()],
                control: None,
            };
            gpu.context.bind()?;
            let mut graph = driver::Graph::new(gpu.context)?;
            graph.edit().add(&Task::Kernel(task)).map(drop)
        };
        let has_clusters = volume(self.limits.required_cluster) > 1;
        has_clusters && *self.grid_counts_clusters.get_or_init(|| offer().is_ok())
    }

    /// Takes the variant if it accepts every launch that the original does.
    pub fn offer_variant(&mut self, gpu: &Gpu, variant: driver::Function) -> Result<()> {
        let shared_bytes = variant.allow_shared_memory(gpu.properties.shared_bytes_per_block)?;
        if variant.max_threads()? >= self.limits.threads && shared_bytes >= self.limits.shared_bytes
        {
            self.variant = Some(variant);
        }
        Ok(())
    }
}
