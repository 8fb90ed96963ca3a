//! Turning a plan's nodes into driver tasks, for both CUDA executors.

use crate::driver::{KernelTask, Task, code};
use crate::error::{Error, ErrorKind, Result, error};
use crate::gpu::Gpu;
use crate::kernel::builtin::{Builtin, PATTERN_BYTES};
use crate::kernel::{Function, Geometry, KernelNode, Kernels};
use crate::operation::{FillNode, Shared, decode_copy};
use crate::plan::{Kind, Plan};
use crate::ptx::guard_argument;

/// How a kernel node relates to programmatic edges.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Overlap {
    /// It has none, and runs as it was written.
    #[default]
    None,
    /// It has some, and runs as a variant.
    Linked {
        /// How many blocks of other kernels may run beside it.
        beside: u64,
        /// The address of a word that is 0 when the kernel is to be skipped.
        guard: Option<u64>,
    },
}

impl Overlap {
    pub fn guarded_by(self, guard: u64) -> Self {
        let beside = match self {
            Self::None => 0,
            Self::Linked { beside, .. } => beside,
        };
        Self::Linked {
            beside,
            guard: Some(guard),
        }
    }
}

/// Whether a kernel should let its dependents start as soon as it runs, rather than as it ends.
///
/// Started dependents sit on multiprocessors until they may go on. That hides their launch latency
/// on a GPU with room to spare, and costs up to half the speed on a full one. Beside other branches
/// they also crowd the running blocks together, so the bar is higher there.
pub(super) fn triggers_early(gpu: &Gpu, geometry: &Geometry, beside: u64) -> bool {
    let multiprocessors = u64::from(gpu.properties.multiprocessors);
    let capacity = multiprocessors * u64::from(gpu.properties.threads_per_multiprocessor);
    match beside {
        0 => geometry.blocks() <= 4 * multiprocessors && geometry.threads() <= capacity / 2,
        _ => geometry.blocks().saturating_add(beside) <= multiprocessors * 3 / 4,
    }
}

fn kernel_task<'a>(
    gpu: &Gpu,
    function: &'a Function,
    geometry: Geometry,
    arguments: &'a [u64],
    overlap: Overlap,
) -> KernelTask<'a> {
    let (variant, guard) = match (overlap, &function.variants) {
        (Overlap::Linked { beside, guard }, Some([wait, trigger, guarded])) => {
            match (guard, triggers_early(gpu, &geometry, beside)) {
                (None, false) => (wait, None),
                (None, true) => (trigger, None),
                (Some(address), early) => (guarded, Some(guard_argument(address, early))),
            }
        }
        _ => (&function.plain, None),
    };
    let Geometry {
        grid,
        block,
        shared_bytes,
    } = geometry;
    KernelTask {
        function: variant,
        grid,
        block,
        shared_bytes,
        cluster: [0; 3],
        cooperative: false,
        sizes: &function.sizes,
        arguments,
        guard,
    }
}

/// One of the runtime's kernels, on one thread.
pub(super) fn builtin_task<'a>(
    gpu: &'static Gpu,
    kernel: Builtin,
    arguments: &'a [u64],
    overlap: Overlap,
) -> Result<Task<'a>> {
    let geometry = Geometry {
        grid: [1; 3],
        block: [1; 3],
        shared_bytes: 0,
    };
    Ok(Task::Kernel(kernel_task(
        gpu,
        kernel.on(gpu)?,
        geometry,
        arguments,
        overlap,
    )))
}

/// Calls `apply` with the task of a node that is no callback, library call or conditional.
#[inline]
pub(super) fn with_task<R>(
    gpu: &'static Gpu,
    kernels: &Kernels,
    plan: &Plan,
    node: usize,
    overlap: Overlap,
    apply: impl FnOnce(&Task<'_>) -> Result<R>,
) -> Result<R> {
    let (words, mut fill_arguments);
    words = plan.words_of(node);
    let task = match plan.kind(node) {
        Kind::Kernel(kind) => {
            let KernelNode {
                kernel,
                geometry,
                arguments,
            } = KernelNode::decode(words);
            let function = kernels.entry(kernel).function.as_deref();
            let function = function
                .ok_or_else(|| error!(Unsupported, "the kernel is not loaded on this device"))?;
            let task = kernel_task(gpu, function, geometry, arguments, overlap);
            Task::Kernel(KernelTask {
                cluster: kind.cluster(),
                cooperative: kind.is_cooperative(),
                ..task
            })
        }
        Kind::Copy { .. } => Task::Copy(decode_copy(words)),
        Kind::Memset { .. } => {
            let FillNode {
                to,
                count,
                stride,
                pattern,
                ..
            } = FillNode::decode(words);
            let value = pattern
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u32::from(byte));
            Task::Memset {
                to,
                value,
                width: stride as u32,
                count,
            }
        }
        Kind::Fill => {
            let fill = FillNode::decode(words);
            fill_arguments = [0; 4 + PATTERN_BYTES / 8];
            fill_arguments[..fill.arguments.len()].copy_from_slice(fill.arguments);
            let blocks = (fill.count * fill.pattern.len())
                .div_ceil(1024)
                .min(8 * gpu.properties.multiprocessors as usize);
            let geometry = Geometry {
                grid: [blocks as u32, 1, 1],
                block: [256, 1, 1],
                shared_bytes: 0,
            };
            Task::Kernel(kernel_task(
                gpu,
                Builtin::Fill.on(gpu)?,
                geometry,
                &fill_arguments,
                Overlap::None,
            ))
        }
        Kind::Timestamp => match plan.shared_of(node) {
            Shared::Timestamp(timestamp) => {
                timestamp.event.as_ref().map_or(Task::Empty, Task::Record)
            }
            Shared::Library(_) => Task::Empty,
        },
        _ => Task::Empty,
    };
    apply(&task).map_err(|error| explain_refusal(&task, error))
}

/// The rules of a kernel from a cubin or from cudarc are only known to the driver.
#[cold]
fn explain_refusal(task: &Task<'_>, error: Error) -> Error {
    let rule = match error.driver_code() {
        Some(code::INVALID_VALUE) => "the block that `__block_size__` or `.reqntid` gives it",
        Some(code::INVALID_CLUSTER_SIZE) => "smaller clusters",
        Some(code::LAUNCH_OUT_OF_RESOURCES) => "a smaller block",
        Some(code::COOPERATIVE_LAUNCH_TOO_LARGE) => "a smaller grid",
        _ => return error,
    };
    let Task::Kernel(KernelTask { grid, block, .. }) = task else {
        return error;
    };
    error.with_kind(ErrorKind::InvalidArgument).at(format_args!(
        "the kernel does not take a grid of {grid:?} with blocks of {block:?}; launch it with {rule}"
    ))
}
