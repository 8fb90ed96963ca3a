//! Choosing when each variant lets its dependents start.
//!
//! Dependents that have started sit on multiprocessors until their turn. That hides their launch,
//! but keeps other streams off the GPU, and no timing of this graph would show the harm. So they may
//! take more than a small part of it only behind kernels that were seen to be short, and they never
//! start behind a kernel that may be waiting for another stream.
//!
//! Triggers are parameters. When a patch changes a node's [`Load`], they are chosen again.

use super::ir::{Body, Ir, Node, NodeId, Op};
use super::transfers::transfer_bytes;
use super::{Input, Target};
use crate::kernel::Kernels;
use crate::memory::Mode;
use crate::plan::{Edges, KernelHeader, Kind, PackNode, Plan};
use crate::ptx::Trigger;

/// Loads are counted in 1,024ths of the GPU.
const WHOLE: u32 = 1024;
/// What may wait behind a kernel of unknown length: in a chain, and among several branches, where
/// waiting blocks also crowd the running ones together.
const SMALL: u32 = WHOLE / 8;
const SMALL_AMONG_BRANCHES: u32 = WHOLE * 3 / 32;
/// The longest that more than this may wait, in nanoseconds.
const SHORT: u64 = 50_000;

/// A way to run one graph. None of them changes a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    /// Only where the dependents are small do they start early. This needs no measurement.
    Cautious,
    /// No programmatic edges, and so another IR.
    PlainEdges,
    /// Dependents start as a kernel's last block ends.
    WaitOnly,
    /// Short kernels trigger as their turn comes.
    AfterWait,
    /// Small ones among them trigger even before that.
    BeforeWait,
    /// The same, and kernels fetch their read-only arguments while they wait.
    Prefetch,
}

impl Strategy {
    pub const ALL: [Self; 6] = [
        Self::Cautious,
        Self::PlainEdges,
        Self::WaitOnly,
        Self::AfterWait,
        Self::BeforeWait,
        Self::Prefetch,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cautious => "cautious",
            Self::PlainEdges => "plain edges",
            Self::WaitOnly => "wait only",
            Self::AfterWait => "trigger after the wait",
            Self::BeforeWait => "trigger before the wait",
            Self::Prefetch => "prefetch",
        }
    }
}

/// What a node asks of the GPU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    /// A kernel with its geometry.
    pub header: Option<KernelHeader>,
    /// Rounded up to a power of two, so that few patches change it.
    share: u32,
    /// It has atomic or raw parameters, through which another stream could signal to it.
    may_poll: bool,
    /// At most how long it took when it was timed, and its share then.
    timed: Option<(u64, u32)>,
}

#[inline(always)]
fn may_poll(plan: &Plan, node: usize) -> bool {
    let is_signal = |mode| matches!(mode, Mode::Atomic | Mode::RawRead | Mode::RawWrite);
    (plan.accesses_of(node).iter()).any(|it| it.address != 0 && is_signal(it.mode))
}

impl Load {
    /// Whether it is a kernel's, and [`update_load`] would leave it as it is.
    #[inline(always)]
    pub fn is_current(&self, plan: &Plan, node: usize) -> bool {
        self.header.is_some()
            && self.header == plan.kernel_header(node)
            && self.may_poll == may_poll(plan, node)
    }

    fn nanoseconds(&self) -> u64 {
        let grown = |(time, share): (u64, u32)| {
            time.saturating_mul(self.share.div_ceil(share.max(1)).into())
        };
        self.timed.map_or(u64::MAX, grown)
    }
}

/// Reads the node's load from its plan, and says whether that has changed.
#[inline]
pub(crate) fn update_load(
    node: &mut Node,
    plans: &[Plan],
    kernels: &Kernels,
    target: &Target,
) -> bool {
    let Op::Work(at) = node.op else {
        return false;
    };
    let (plan, old) = (&plans[at.pass], node.load);
    let (header, may_poll) = (plan.kernel_header(at.node), may_poll(plan, at.node));
    let is_same_kernel = header.map(|it| it.kernel()) == old.header.map(|it| it.kernel());
    node.load = Load {
        header,
        share: share(node, plan, at.node, kernels, target),
        may_poll,
        timed: old.timed.filter(|_| is_same_kernel),
    };
    !is_same_kernel || (node.load.share, may_poll) != (old.share, old.may_poll)
}

fn share(node: &Node, plan: &Plan, index: usize, kernels: &Kernels, target: &Target) -> u32 {
    /// What one multiprocessor holds.
    const REGISTERS: u64 = 65_536;
    const BLOCKS: u64 = 32;
    let per_thread = |threads: u64| {
        (threads * u64::from(WHOLE)).div_ceil(target.threads_per_multiprocessor.into())
    };
    // In 1,024ths of one multiprocessor.
    let taken = match (plan.kernel_header(index), plan.kind(index)) {
        (Some(header), _) => {
            let (geometry, limits) = (header.geometry(), &kernels.entry(header.kernel()).limits);
            let (threads, whole) = (geometry.block_threads(), u64::from(WHOLE));
            let shared = u64::from(geometry.shared_bytes + limits.static_shared_bytes);
            let block = (per_thread(threads).max(whole / BLOCKS))
                .max(threads * u64::from(limits.registers) * whole / REGISTERS)
                .max(shared * whole / u64::from(target.shared_bytes_per_block));
            block.saturating_mul(geometry.blocks())
        }
        _ if node.is_transfer => per_thread(transfer_bytes(plan, index).unwrap_or(0) as u64 / 4),
        // What these launch is not known, so they count as filling the GPU.
        (None, Kind::Library { .. } | Kind::Fill) => u64::MAX,
        (None, _) => 0,
    };
    let share = taken.div_ceil(target.multiprocessors.into());
    (share.min((WHOLE << 10).into()) as u32).next_power_of_two()
}

/// Notes the loads that a survey is about to time. Patches may come before its times do.
pub(crate) fn begin_survey(body: &mut Body) {
    (body.nodes.iter_mut()).for_each(|node| node.load.timed = Some((u64::MAX, node.load.share)));
}

/// Takes the time at which each node's turn came, or 0 for the nodes that noted none. A node ran
/// after the times noted before it, and had ended by those noted after it.
pub(crate) fn note_start_times(body: &mut Body, times: &[u64]) {
    let mut ended_by = vec![u64::MAX; times.len()];
    for (id, node) in body.iter().rev() {
        let bound = Some(times[id.0])
            .filter(|&time| time > 0)
            .unwrap_or(ended_by[id.0]);
        (node.after.iter()).for_each(|it| ended_by[it.0] = ended_by[it.0].min(bound));
    }
    let mut started = Vec::<u64>::new();
    for ((node, &time), end) in body.nodes.iter_mut().zip(times).zip(ended_by) {
        let start = node
            .after
            .iter()
            .map(|id| started[id.0])
            .fold(time, u64::max);
        let is_known = start > 0 && end < u64::MAX;
        let surveyed = node.load.timed.filter(|_| is_known);
        node.load.timed = surveyed.map(|(_, share)| (end.saturating_sub(start), share));
        started.push(start);
    }
}

pub(super) fn start_cautiously(ir: &mut Ir, input: &Input<'_>) {
    for body in &mut ir.bodies {
        for node in &mut body.nodes {
            update_load(node, input.plans, input.kernels, &input.target);
        }
        let triggers = choose_triggers(body, input.plans, Strategy::Cautious);
        (body.nodes.iter_mut().zip(triggers)).for_each(|(node, trigger)| node.trigger = trigger);
    }
}

/// The trigger of each node under a strategy.
pub(crate) fn choose_triggers(body: &Body, plans: &[Plan], strategy: Strategy) -> Vec<Trigger> {
    use Strategy::*;
    let (depths, len) = (body.depths(), body.nodes.len());
    // How many nodes each depth has, and their load.
    let mut levels = vec![(0, 0u32); len];
    for (node, &depth) in body.nodes.iter().zip(&depths) {
        levels[depth] = (
            levels[depth].0 + 1,
            levels[depth].1.saturating_add(node.load.share),
        );
    }
    let is_small = |(nodes, share): (u32, u32)| {
        share
            <= if nodes > 1 {
                SMALL_AMONG_BRANCHES
            } else {
                SMALL
            }
    };
    // Whether a node has dependents that start early, and whether all of them are small.
    let mut dependents = vec![None; len];
    for (id, node) in body.iter().filter(|(_, node)| node.starts_early) {
        for earlier in &node.after {
            *dependents[earlier.0].get_or_insert(true) &= is_small(levels[depths[id.0]]);
        }
    }
    // For each node, how long its dependents may have to wait after its trigger.
    let mut holds = Vec::<u64>::with_capacity(len);
    let choose = |(id, node): (NodeId, &Node)| {
        let level = levels[depths[id.0]];
        let is_cautious = dependents[id.0] == Some(true)
            && (is_small(level) || level.0 == 1 && level.1 <= WHOLE / 2);
        let early = node.after.iter().filter(|_| node.starts_early);
        let own_wait = early.map(|id| holds[id.0]).max().unwrap_or(0);
        let (after, before) = (
            node.load.nanoseconds(),
            node.load.nanoseconds().saturating_add(own_wait),
        );
        let trigger = match strategy {
            _ if !node.is_variant || node.load.may_poll || dependents[id.0].is_none() => {
                Trigger::AtEnd
            }
            PlainEdges | WaitOnly => Trigger::AtEnd,
            BeforeWait | Prefetch if node.load.share <= SMALL && before <= SHORT => {
                Trigger::BeforeWait
            }
            AfterWait | BeforeWait | Prefetch if after <= SHORT => Trigger::AfterWait,
            _ if is_cautious => Trigger::AfterWait,
            _ => Trigger::AtEnd,
        };
        let has_own_trigger = |at: PackNode| matches!(plans[at.pass].kind(at.node), Kind::Kernel(it) if it.edges() == Edges::Own);
        holds.push(match trigger {
            _ if node.op.source().is_some_and(has_own_trigger) => before,
            Trigger::BeforeWait => before,
            Trigger::AfterWait => after,
            Trigger::AtEnd => 0,
        });
        trigger
    };
    body.iter().map(choose).collect()
}

/// Whether programmatic edges are likelier to cost than to gain, so that they must win a trial first.
///
/// That is so if most variants have more blocks than the GPU holds at once: each wave of blocks pays
/// for the wait, and only the first gains by it. It is also so if library calls, which break the
/// chains, are as many as the kernels that start early.
pub(crate) fn is_overlap_doubtful(ir: &Ir, plans: &[Plan]) -> bool {
    let count = |is_counted: &dyn Fn(&Node) -> bool| {
        let nodes = ir.bodies.iter().flat_map(|body| &body.nodes);
        nodes.filter(|node| is_counted(node)).count()
    };
    let is_library = |at: PackNode| matches!(plans[at.pass].kind(at.node), Kind::Library { .. });
    let calls = count(&|it| it.op.source().is_some_and(is_library));
    2 * count(&|it| it.is_variant && it.load.share > WHOLE) > count(&|it| it.is_variant)
        || (1..=calls).contains(&count(&|it| it.starts_early))
}
