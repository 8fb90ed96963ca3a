//! Running checked plans: the engine that all executors share, and the three executors.

mod cache;
mod cuda_graph;
mod engine;
mod executable;
mod history;
mod host;
mod mailbox;
mod packs;
mod streams;
mod tasks;

pub(crate) use engine::Engine;

use crate::Executor;
use crate::kernel::Kernels;
use crate::plan::{Layout, Plan};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub executor: Executor,
    pub programmatic_edges: bool,
    pub cache_size: usize,
    pub host_seed: Option<u64>,
}

/// Plans of one shape that run one after another as one executable.
///
/// An executor may take these facts as given: every buffer that the plans name is claimed, belongs
/// to this device and has been waited for, and no two unordered nodes conflict.
struct Pack<'a> {
    plans: &'a mut [Plan],
    layout: &'a Layout,
    kernels: &'a Kernels,
}

/// One node of a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct At {
    pass: usize,
    node: usize,
}

/// The arm that the words of a `Kind::Select` node choose for the bits of its flag.
fn selected_arm(words: &[u64], flag: u32) -> usize {
    let flag = if words[1] != 0 {
        i64::from(flag as i32)
    } else {
        i64::from(flag)
    };
    let holds = |case: &&[u64]| (case[0] as i64..=case[1] as i64).contains(&flag);
    words[2..]
        .chunks_exact(3)
        .find(holds)
        .map_or(usize::MAX, |case| case[2] as usize)
}
