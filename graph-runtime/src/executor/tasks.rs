//! Turning a plan's nodes into driver tasks, for both CUDA backends.

use crate::context::Gpu;
use crate::driver::{CopyTask, KernelTask, MemsetTask, Task, code};
use crate::error::{Error, ErrorKind, Result, error};
use crate::kernel::builtin::{Builtin, PATTERN_BYTES};
use crate::kernel::{Function, Kernels};
use crate::plan::{CopyParameters, Geometry, TaskWork, write_value};
use crate::ptx::Control;
use crate::resources::Timestamp;

/// With a `control`, the kernel runs as its variant.
#[inline(always)]
fn kernel_task<'a>(
    function: &'a Function,
    geometry: Geometry,
    arguments: &'a [u64],
    control: Option<&Control>,
) -> Result<KernelTask<'a>> {
    let problem = "the kernel cannot start early; switch programmatic edges off";
    let code = control.map_or(Some(&function.plain), |_| function.variant.as_ref());
    let code = code.ok_or_else(|| Error::new(ErrorKind::Unsupported, problem))?;
    Ok(KernelTask {
        function: code,
        grid: geometry.grid,
        block: geometry.block,
        shared_bytes: geometry.shared_bytes,
        cluster: [0; 3],
        cooperative: false,
        priority: None,
        sizes: &function.sizes,
        arguments,
        control: control.map(|control| control.words(geometry.blocks())),
    })
}

/// One of the runtime's kernels, on one thread.
pub(super) fn builtin_task<'a>(
    gpu: &'static Gpu,
    kernel: Builtin,
    arguments: &'a [u64],
    control: Option<&Control>,
) -> Result<Task<'a>> {
    kernel_task(kernel.on(gpu)?, Geometry::linear(1, 1), arguments, control).map(Task::Kernel)
}

pub(super) fn timestamp_task(timestamp: &Timestamp) -> Task<'_> {
    timestamp.event.as_ref().map_or(Task::Empty, Task::Record)
}

/// Calls `apply` with the task for `work`.
#[inline]
pub(super) fn with_task<R>(
    gpu: &'static Gpu,
    kernels: &Kernels,
    work: TaskWork<'_>,
    control: Option<&Control>,
    apply: impl FnOnce(&Task<'_>) -> Result<R>,
) -> Result<R> {
    let mut words;
    let task = match work {
        TaskWork::Kernel(kind, header, arguments) => {
            let function = kernels.entry(header.kernel()).function.as_deref();
            let function = function
                .ok_or_else(|| error!(Unsupported, "the kernel is not loaded on this device"))?;
            Task::Kernel(KernelTask {
                cluster: kind.cluster(),
                cooperative: kind.is_cooperative(),
                ..kernel_task(function, header.geometry(), arguments, control)?
            })
        }
        TaskWork::Copy(copy) => Task::Copy(CopyTask {
            to: copy.to.address,
            to_pitch: copy.to.pitch,
            from: copy.from.address,
            from_pitch: copy.from.pitch,
            width: copy.width,
            rows: copy.rows,
            planes: copy.planes,
            heights: [copy.to.height, copy.from.height],
            contexts: [copy.to.context, copy.from.context],
            are_pinned: [copy.to.is_pinned != 0, copy.from.is_pinned != 0],
        }),
        TaskWork::Memset(fill, pattern) => Task::Memset(MemsetTask {
            to: fill.to,
            value: pattern.iter().rfold(0, |it, &byte| it << 8 | byte as u32),
            width: fill.width as u32,
            count: fill.count,
        }),
        TaskWork::Fill(fill, pattern) => {
            let mut padded = [0u8; PATTERN_BYTES];
            padded[..fill.width].copy_from_slice(pattern);
            words = [0; 4 + PATTERN_BYTES / 8];
            let (sizes, rest) = words.split_at_mut(4);
            let header = [fill.to as usize, fill.count, fill.stride, fill.width];
            write_value(sizes, &header);
            write_value(rest, &padded);
            let most = 8 * gpu.properties.multiprocessors as usize;
            let blocks = (fill.count * fill.width).div_ceil(1024).min(most);
            let geometry = Geometry::linear(blocks as u32, 256);
            let function = Builtin::Fill.on(gpu)?;
            Task::Kernel(kernel_task(function, geometry, &words, control)?)
        }
    };
    apply(&task).map_err(|error| explain_refusal(&task, error))
}

/// As [`with_task`], but a kernel does a copy or a memset.
pub(super) fn with_transfer<R>(
    gpu: &'static Gpu,
    kernels: &Kernels,
    work: TaskWork<'_>,
    control: Option<&Control>,
    apply: impl FnOnce(&Task<'_>) -> Result<R>,
) -> Result<R> {
    let (sides, width, rows, value) = match work {
        TaskWork::Copy(copy @ CopyParameters { to, from, .. }) if copy.planes == 1 => {
            let sides = [to.address, from.address, to.pitch as u64, from.pitch as u64];
            (sides, copy.width, copy.rows, 0)
        }
        TaskWork::Memset(fill, pattern) => {
            let value = u32::from_ne_bytes(std::array::from_fn(|at| pattern[at % fill.width]));
            ([fill.to, 0, 0, 0], fill.count * fill.width, 1, value)
        }
        TaskWork::Copy(_) | TaskWork::Kernel(..) | TaskWork::Fill(..) => {
            return with_task(gpu, kernels, work, control, apply);
        }
    };
    let all_bits = sides.iter().fold(width as u64, |bits, word| bits | word);
    let divides_all = |&unit: &u64| all_bits.is_multiple_of(unit);
    let unit = [16, 4, 2].into_iter().find(divides_all).unwrap_or(1);
    let count = (width * rows) as u64 / unit;
    let sizes = [width as u64 / unit, count, unit, value.into()];
    let arguments = [sides, sizes];
    // No more threads than the passes have counted on.
    let most = 8 * u64::from(gpu.properties.multiprocessors);
    let blocks = (count * unit.min(4)).div_ceil(4 * 256).min(most);
    let geometry = Geometry::linear(blocks as u32, 256);
    let function = Builtin::Transfer.on(gpu)?;
    let task = kernel_task(function, geometry, arguments.as_flattened(), control)?;
    apply(&Task::Kernel(task))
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
