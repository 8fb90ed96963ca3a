//! How much of the GPU a node takes, and for how long.

use super::ir::{Body, Ir};
use super::transfers::transfer_bytes;
use super::{Hardware, KernelGroup, Target};
use crate::memory::Mode;
use crate::plan::{KernelHeader, Kind, Plan};

/// Shares are counted in 1,024ths of the GPU.
pub(super) const WHOLE: u32 = 1024;

/// What one multiprocessor holds.
const REGISTERS: u64 = 65_536;
const BLOCKS: u64 = 32;

#[derive(Clone, Copy, Default)]
pub(crate) struct Occupancy {
    /// A kernel with its geometry.
    pub header: Option<KernelHeader>,
    /// Rounded up to a power of two, so that few patches change it.
    pub(super) share: u32,
    /// The kernel has atomic or raw parameters, through which another stream could signal to it.
    pub(super) may_poll: bool,
    /// `None` unless the kernel's variant needs a trial.
    pub trial_group: Option<KernelGroup>,
    pub(super) timing: Option<Timing>,
}

/// What a survey found for a node.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// An upper bound.
    nanoseconds: u64,
    /// The node's share when it was timed.
    share: u32,
}

impl Occupancy {
    /// With `is_transfer`, a kernel of the runtime does the node's copy or fill.
    pub(super) fn of(plan: &Plan, node: usize, is_transfer: bool, hardware: Hardware<'_>) -> Self {
        let Hardware { target, kernels } = hardware;
        let whole = u64::from(WHOLE);
        let of_threads =
            |threads: u64| (threads * whole).div_ceil(target.threads_per_multiprocessor.into());
        let header = plan.kernel_header(node);
        // In 1,024ths of one multiprocessor.
        let taken = match (header, plan.kind(node)) {
            (Some(header), _) => {
                let geometry = header.geometry();
                let kernel = kernels[header.kernel().0 as usize];
                let threads = geometry.block_threads();
                let shared_bytes = u64::from(geometry.shared_bytes + kernel.static_shared_bytes);
                let block = of_threads(threads)
                    .max(whole / BLOCKS)
                    .max(threads * u64::from(kernel.registers) * whole / REGISTERS)
                    .max(shared_bytes * whole / u64::from(target.shared_bytes_per_block));
                block.saturating_mul(geometry.blocks())
            }
            _ if is_transfer => of_threads(transfer_bytes(plan, node).unwrap_or(0) as u64 / 4),
            // What these launch is not known, so they count as filling the GPU.
            (None, Kind::Library { .. } | Kind::Fill) => u64::MAX,
            (None, _) => 0,
        };
        let share = taken.div_ceil(target.multiprocessors.into());
        let share = (share.min(whole << 10) as u32).next_power_of_two();
        let on_trial = hardware.kernel_on_trial(plan, node);
        Self {
            header,
            share,
            trial_group: on_trial.map(|kernel| KernelGroup { kernel, share }),
            may_poll: may_poll(plan, node),
            timing: None,
        }
    }

    /// Whether it is a kernel's, and the plan still has that kernel with the same geometry.
    #[inline(always)]
    pub(super) fn is_current(&self, plan: &Plan, node: usize) -> bool {
        self.header.is_some()
            && self.header == plan.kernel_header(node)
            && self.may_poll == may_poll(plan, node)
    }

    /// The longest that the node is expected to run, allowing for its growth since the survey.
    pub(super) fn nanoseconds(&self) -> u64 {
        self.timing.map_or(u64::MAX, |timing| {
            let growth = self.share.div_ceil(timing.share.max(1));
            timing.nanoseconds.saturating_mul(growth.into())
        })
    }

    /// How many small kernels are skipped in the time that skipping this one takes. Every block has
    /// to start to read its guard. Up to four blocks for each multiprocessor, and half of the GPU,
    /// take no longer than one block.
    pub(super) fn skip_cost(&self, target: &Target) -> u64 {
        let blocks = self.header.map_or(1, |header| header.geometry().blocks());
        let by_blocks = blocks.div_ceil(4 * u64::from(target.multiprocessors));
        by_blocks.max(self.share.div_ceil(WHOLE / 2).into())
    }
}

#[inline(always)]
fn may_poll(plan: &Plan, node: usize) -> bool {
    let is_signal = |mode| matches!(mode, Mode::Atomic | Mode::RawRead | Mode::RawWrite);
    let mut accesses = plan.accesses_of(node).iter();
    accesses.any(|access| access.address != 0 && is_signal(access.mode))
}

impl Ir {
    /// Notes the shares that a survey is about to time. Patches may come before its times do.
    pub fn begin_survey(&mut self) {
        for node in self.nodes_mut() {
            node.occupancy.timing = Some(Timing {
                nanoseconds: u64::MAX,
                share: node.occupancy.share,
            });
        }
    }

    /// Takes the time at which each node's turn came, by [`Node::index`](super::Node::index), or 0
    /// for the nodes that noted none.
    pub fn end_survey(&mut self, times: &[u64]) {
        for body in &mut self.bodies {
            bound_durations(body, times);
        }
    }
}

/// A node ran after the times that were noted before it, and had ended by those noted after it.
fn bound_durations(body: &mut Body, times: &[u64]) {
    let mut ended_by = vec![u64::MAX; body.nodes.len()];
    for (id, node) in body.iter().rev() {
        let started_by = match times[node.index] {
            0 => ended_by[id.0],
            time => time,
        };
        for earlier in &node.after {
            ended_by[earlier.0] = ended_by[earlier.0].min(started_by);
        }
    }
    let mut started = Vec::<u64>::new();
    for (node, end) in body.nodes.iter_mut().zip(ended_by) {
        let earlier = node.after.iter().map(|id| started[id.0]);
        let start = earlier.fold(times[node.index], u64::max);
        // A guarded kernel may have been skipped, which says nothing of how long it runs.
        let is_known = start > 0 && end < u64::MAX && node.guard.is_none();
        let surveyed = node.occupancy.timing.filter(|_| is_known);
        node.occupancy.timing = surveyed.map(|timing| Timing {
            nanoseconds: end.saturating_sub(start),
            ..timing
        });
        started.push(start);
    }
}
