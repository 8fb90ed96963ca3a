//! From a pack of plans to the CUDA nodes and edges that run it, as plain data and with no GPU.

mod direct;
mod flatten;
mod ir;
mod overlap;
mod split;
mod transfers;
mod triggers;
mod unroll;
mod verify;
mod wide_ends;
mod workarounds;

pub(crate) use ir::{BodyId, ConditionId, ConditionalKind, FlagTest, Ir, Node, NodeId, Op};
pub(crate) use transfers::{MAX_TRANSFER_BYTES, transfer_bytes};
pub(crate) use triggers::{
    Strategy, begin_survey, choose_triggers, is_overlap_doubtful, note_start_times, update_load,
};

use crate::check::Section;
use crate::error::{Result, error};
use crate::kernel::Kernels;
use crate::plan::{Edges, Kind, PackNode, Plan};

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

/// Plans of one shape that are to run one after another.
pub(crate) struct Input<'a> {
    pub plans: &'a [Plan],
    /// The steps of each.
    pub steps: &'a Section,
    pub kernels: &'a Kernels,
    pub target: Target,
    /// Whether edges may be programmatic at all.
    pub overlaps: bool,
    /// In order, the kernels that read something before their wait which the launch writes.
    pub held_back: &'a [PackNode],
}

impl Input<'_> {
    fn kind(&self, at: PackNode) -> Kind {
        self.plans[at.pass].kind(at.node)
    }

    fn edges(&self, at: PackNode) -> Edges {
        match self.kind(at) {
            Kind::Kernel(kind) if self.overlaps => kind.edges(),
            _ => Edges::Plain,
        }
    }
}

const PASSES: [fn(&mut Ir, &Input<'_>); 8] = [
    unroll::unroll,
    workarounds::avoid_driver_faults,
    wide_ends::gather,
    transfers::use_kernels,
    overlap::choose_edges,
    triggers::start_cautiously,
    split::split,
    direct::cut_at_direct_nodes,
];

pub(crate) fn lower(input: &Input<'_>) -> Result<Ir> {
    let mut ir = flatten::flatten(input);
    PASSES.iter().for_each(|pass| pass(&mut ir, input));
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
