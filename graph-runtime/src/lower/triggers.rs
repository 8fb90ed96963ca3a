//! Choosing when each variant lets its dependents start.
//!
//! Dependents that have started sit on multiprocessors until their turn. That hides their launch,
//! but keeps other streams off the GPU, and no timing of this graph would show the harm. So they may
//! take more than a small part of it only behind kernels that were seen to be short, and they never
//! start behind a kernel that may be waiting for another stream.
//!
//! Triggers are parameters. When a patch changes a node's [`Occupancy`], they are chosen again.

use super::ir::{Body, Ir, Node, NodeId, Op};
use super::occupancy::{Occupancy, WHOLE};
use super::{Input, KernelGroup};
use crate::plan::{Edges, Kind, Plan};
use crate::ptx::Trigger;

/// The share of the GPU that may wait behind a kernel of unknown length: in a chain, and among
/// several branches, where waiting blocks also crowd the running ones together.
const SMALL: u32 = WHOLE / 8;
const SMALL_AMONG_BRANCHES: u32 = WHOLE * 3 / 32;
/// The longest that a larger share may wait, in nanoseconds.
const SHORT: u64 = 50_000;

/// A way to run one graph. None of them changes a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Candidate {
    /// Only where the dependents are small do they start early. This needs no measurement.
    Cautious,
    /// No programmatic edges, and so another IR.
    PlainEdges,
    /// Dependents start as a kernel's last block ends.
    WaitOnly,
    /// Short kernels trigger as their turn comes.
    AfterWait,
    /// As `AfterWait`, and even before that if they are also small.
    BeforeWait,
    /// As `BeforeWait`, and kernels fetch their read-only arguments while they wait.
    Prefetch,
    /// As `PlainEdges`, but this group runs as its variant. It is only timed, and never chosen.
    VariantTrial(KernelGroup),
}

impl Candidate {
    /// Those that can be chosen.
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
            Self::VariantTrial(_) => "trial of a variant",
        }
    }

    pub fn has_plain_edges(self) -> bool {
        matches!(self, Self::PlainEdges | Self::VariantTrial(_))
    }
}

/// The nodes at one depth of a body, which are taken to run side by side.
#[derive(Clone, Copy, Default)]
struct Level {
    nodes: u32,
    share: u32,
}

impl Level {
    fn is_small(self) -> bool {
        match self.nodes {
            0 | 1 => self.share <= SMALL,
            _ => self.share <= SMALL_AMONG_BRANCHES,
        }
    }

    /// Whether small dependents fit on the GPU beside it.
    fn leaves_room(self) -> bool {
        self.is_small() || self.nodes == 1 && self.share <= WHOLE / 2
    }
}

pub(super) fn start_cautiously(ir: &mut Ir, input: &Input<'_>) {
    for node in ir.nodes_mut() {
        if let Op::Work(at) = node.op {
            let plan = &input.plans[at.pass];
            node.occupancy = Occupancy::of(plan, at.node, node.is_transfer, input.hardware);
        }
    }
    let triggers = ir.triggers(input.plans, Candidate::Cautious);
    for (node, trigger) in ir.nodes_mut().zip(triggers) {
        node.trigger = trigger;
    }
}

impl Ir {
    /// The trigger of each of [`Ir::nodes`] under a candidate.
    pub fn triggers(&self, plans: &[Plan], candidate: Candidate) -> Vec<Trigger> {
        let of_body = |body| choose_triggers(body, plans, candidate);
        self.bodies.iter().flat_map(of_body).collect()
    }

    /// Whether programmatic edges are likelier to cost than to gain, so that they must win a trial
    /// first.
    ///
    /// That is so if most variants have more blocks than the GPU holds at once: each wave of blocks
    /// pays for the wait, and only the first gains by it. It is also so if the library calls that break
    /// the chains are as many as the kernels that start early.
    pub fn is_overlap_doubtful(&self, plans: &[Plan]) -> bool {
        let count = |is_counted: &dyn Fn(&Node) -> bool| {
            self.nodes().filter(|node| is_counted(node)).count()
        };
        let calls = count(&|node| is_call(node, plans) && !node.starts_early);
        let large_variants = count(&|node| node.is_variant && node.occupancy.share > WHOLE);
        2 * large_variants > count(&|node| node.is_variant)
            || (1..=calls).contains(&count(&|node| node.starts_early))
    }
}

fn is_call(node: &Node, plans: &[Plan]) -> bool {
    matches!(node.op.kind(plans), Some(Kind::Library { .. }))
}

fn choose_triggers(body: &Body, plans: &[Plan], candidate: Candidate) -> Vec<Trigger> {
    use Candidate::*;
    let len = body.nodes.len();
    let depths = body.depths();
    let mut levels = vec![Level::default(); len];
    for (node, &depth) in body.nodes.iter().zip(&depths) {
        levels[depth].nodes += 1;
        levels[depth].share = levels[depth].share.saturating_add(node.occupancy.share);
    }
    // For each node, whether all its dependents that start early are small; `None` without any.
    let mut are_dependents_small = vec![None; len];
    // A library may read before its wait, counting on the kernel before it not to trigger.
    let mut precedes_call = vec![false; len];
    for (id, node) in body.iter().filter(|(_, node)| node.starts_early) {
        for earlier in &node.after {
            precedes_call[earlier.0] |= is_call(node, plans);
            *are_dependents_small[earlier.0].get_or_insert(true) &= levels[depths[id.0]].is_small();
        }
    }
    // For each node, how long its dependents may have to wait after its trigger.
    let mut waits_behind = Vec::<u64>::with_capacity(len);
    let choose = |(id, node): (NodeId, &Node)| {
        let awaited = node.after.iter().filter(|_| node.starts_early);
        let own_wait = awaited.map(|id| waits_behind[id.0]).max().unwrap_or(0);
        let run = node.op.source().map_or(0, |_| node.occupancy.nanoseconds());
        let wait_and_run = run.saturating_add(own_wait);
        let may_trigger = node.is_variant && !node.occupancy.may_poll && !precedes_call[id.0];
        let is_small_and_short = node.occupancy.share <= SMALL && wait_and_run <= SHORT;
        let trigger = match (candidate, are_dependents_small[id.0]) {
            _ if !may_trigger => Trigger::AtEnd,
            // A spacer is never patched, and keeps nothing waiting.
            _ if matches!(node.op, Op::Spacer) => Trigger::AfterWait,
            (PlainEdges | WaitOnly, _) | (_, None) => Trigger::AtEnd,
            (BeforeWait | Prefetch, _) if is_small_and_short => Trigger::BeforeWait,
            (AfterWait | BeforeWait | Prefetch, _) if run <= SHORT => Trigger::AfterWait,
            (_, Some(true)) if levels[depths[id.0]].leaves_room() => Trigger::AfterWait,
            _ => Trigger::AtEnd,
        };
        let has_own_trigger = is_call(node, plans)
            || matches!(node.op.kind(plans), Some(Kind::Kernel(kind)) if kind.edges() == Edges::Own);
        waits_behind.push(match trigger {
            _ if has_own_trigger => wait_and_run,
            Trigger::BeforeWait => wait_and_run,
            Trigger::AfterWait => run,
            Trigger::AtEnd => 0,
        });
        trigger
    };
    body.iter().map(choose).collect()
}
