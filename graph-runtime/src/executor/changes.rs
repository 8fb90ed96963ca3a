//! The parameters that an executable holds, for which the driver has no getter, and how a pack
//! differs from them.

use crate::plan::{Access, KernelHeader, Kind, PackNode, Plan, same, span};

pub(super) struct HeldParameters {
    plans: Vec<HeldPlan>,
    /// The nodes that a refused patch may have left with other parameters than these.
    unknown: Vec<PackNode>,
}

#[derive(Default)]
struct HeldPlan {
    words: Vec<u64>,
    ends: Vec<[u32; 2]>,
    accesses: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Changes {
    /// The nodes whose parameters differ from those held, in order.
    pub nodes: Vec<PackNode>,
    /// Set unless they are all kernels that keep their code, their geometry and their slices.
    pub exceed_scalars: bool,
}

impl Changes {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.exceed_scalars = false;
    }

    /// Adds nodes that need a whole patch, whatever their words are.
    pub fn add(&mut self, nodes: impl Iterator<Item = PackNode>) {
        let before = self.nodes.len();
        self.nodes.extend(nodes);
        if self.nodes.len() > before {
            self.nodes.sort_unstable();
            self.nodes.dedup();
            self.exceed_scalars = true;
        }
    }
}

impl HeldParameters {
    pub fn of(plans: &[Plan]) -> Self {
        let mut held = Self {
            plans: plans.iter().map(|_| HeldPlan::default()).collect(),
            unknown: Vec::new(),
        };
        held.hold(plans);
        held
    }

    pub fn hold(&mut self, plans: &[Plan]) {
        self.unknown.clear();
        for (held, plan) in self.plans.iter_mut().zip(plans) {
            held.words.clone_from(&plan.words);
            held.ends.clone_from(&plan.ends);
            Access::as_words(&plan.accesses).clone_into(&mut held.accesses);
        }
    }

    /// Makes `nodes` count as changed until the next [`HeldParameters::hold`].
    pub fn forget(&mut self, nodes: impl IntoIterator<Item = PackNode>) {
        self.unknown.extend(nodes);
        self.unknown.sort_unstable();
        self.unknown.dedup();
    }

    pub fn find_changes(&self, plans: &[Plan], changes: &mut Changes) {
        changes.clear();
        for (pass, (held, plan)) in self.plans.iter().zip(plans).enumerate() {
            if held.words == plan.words && held.ends == plan.ends {
                continue;
            }
            let mut only_scalars =
                held.ends == plan.ends && same(&held.accesses, Access::as_words(&plan.accesses));
            for node in 0..plan.len() {
                let old = &held.words[span(node, |node| held.ends[node][0])];
                let new = plan.words_of(node);
                if old != new {
                    changes.nodes.push(PackNode { pass, node });
                    only_scalars = only_scalars
                        && matches!(plan.kind(node), Kind::Kernel(_))
                        && old.first_chunk::<{ KernelHeader::WORDS }>() == new.first_chunk();
                }
            }
            changes.exceed_scalars |= !only_scalars;
        }
        changes.add(self.unknown.iter().copied());
    }
}
