//! From a pack of plans to the CUDA nodes and edges that run it, as plain data and with no GPU.

mod assumptions;
mod direct;
mod flatten;
mod guards;
mod ir;
mod occupancy;
mod overlap;
mod split;
mod transfers;
mod triggers;
mod variants;
mod verify;
mod wide_ends;
mod workarounds;

pub(crate) use guards::{Guard, nodes_in_arms};
pub(crate) use ir::{BodyId, ConditionId, ConditionalKind, FlagTest, Ir, Node, NodeId, Op};
pub(crate) use triggers::Candidate;
pub(crate) use variants::KernelGroup;

use crate::check::Section;
use crate::error::{Result, error};
use crate::plan::{Edges, KernelFacts, Kind, PackNode, Plan};
use occupancy::Occupancy;

/// What the passes know of the GPU and its driver.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub shared_bytes_per_block: u32,
    /// The compute capability, such as 90.
    pub architecture: u32,
    /// As the driver gives it: 12_080 for CUDA 12.8.
    pub driver_version: i32,
}

impl Target {
    fn has_switch_nodes(&self) -> bool {
        self.driver_version >= 12_080
    }
}

/// The GPU, and the kernels that are loaded on it.
#[derive(Clone, Copy)]
pub(crate) struct Hardware<'a> {
    pub target: Target,
    /// By `KernelId`.
    pub kernels: &'a [KernelFacts],
}

/// A captured library call that may be at the ends of programmatic edges.
#[derive(Clone, Copy)]
pub(crate) struct CallFacts {
    pub at: PackNode,
    /// Its first nodes are kernels that asked for a programmatic launch.
    pub waits: bool,
    pub ends_in_kernels: bool,
}

/// Plans of one shape that are to run one after another.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub plans: &'a [Plan],
    /// The steps of each plan.
    pub steps: &'a Section,
    pub hardware: Hardware<'a>,
    /// Whether variants may be used at all, for programmatic edges and for guards.
    pub overlaps: bool,
    /// In order, the kernels that read something before their wait which the launch writes.
    pub held_back: &'a [PackNode],
    /// The kernels whose variants need a trial and have passed it.
    pub proven: &'a [KernelGroup],
    /// In order.
    pub calls: &'a [CallFacts],
}

impl Input<'_> {
    fn kind(&self, at: PackNode) -> Kind {
        self.plans[at.pass].kind(at.node)
    }

    fn edges(&self, at: PackNode) -> Edges {
        let plan = &self.plans[at.pass];
        let on_trial = self.hardware.kernel_on_trial(plan, at.node);
        let is_unproven = on_trial.is_some_and(|kernel| {
            let share = Occupancy::of(plan, at.node, false, self.hardware).share;
            !self.proven.contains(&KernelGroup { kernel, share })
        });
        match self.kind(at) {
            Kind::Kernel(kind) if self.overlaps && !is_unproven => kind.edges(),
            _ => Edges::Plain,
        }
    }

    fn call(&self, node: &Node) -> Option<CallFacts> {
        let at = node.op.source()?;
        let index = self.calls.binary_search_by_key(&at, |call| call.at);
        Some(self.calls[index.ok()?])
    }

    fn has_variant(&self, at: PackNode) -> bool {
        matches!(self.edges(at), Edges::Variant | Edges::VariantReadingEarly)
    }
}

const PASSES: [fn(&mut Ir, &Input<'_>); 7] = [
    workarounds::avoid_driver_faults,
    wide_ends::gather,
    transfers::use_kernels,
    overlap::choose_edges,
    triggers::start_cautiously,
    split::split,
    direct::cut_at_direct_nodes,
];

pub(crate) fn lower(input: &Input<'_>) -> Result<Ir> {
    // Only the plans' kernels show that this GPU has variants, and that they are not switched off.
    let mut nodes = (0..input.plans[0].len()).map(|node| PackNode { pass: 0, node });
    let overlaps = nodes.any(|at| input.edges(at) != Edges::Plain);
    let input = &Input { overlaps, ..*input };
    let mut ir = flatten::flatten(input);
    PASSES.iter().for_each(|pass| pass(&mut ir, input));
    for (index, node) in ir.nodes_mut().enumerate() {
        node.index = index;
    }
    log::trace!("lowered to\n{}", ir.to_text(input.plans));
    match verify::verify(&ir, input) {
        Ok(()) => Ok(ir),
        Err(fault) => Err(error!(
            Unsupported,
            "the graph that begins with {} was built wrongly: {fault}. This is a bug in \
             graph-runtime; `GRAPH_RUNTIME_EXECUTOR=streams` avoids it",
            input.plans[0].label(0)
        )),
    }
}

#[cfg(test)]
#[path = "../../tests/unit/lower.rs"]
mod tests;
