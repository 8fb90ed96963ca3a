//! The parameters that an executable holds, for which the driver has no getter, and how a pack
//! differs from them.

use crate::plan::{Access, KernelHeader, Kind, PackNode, Plan, same, span};
use std::sync::Arc;

/// Clones share them, so that parking an alternate copies nothing before the launch.
#[derive(Clone)]
pub(super) struct HeldParameters(Arc<[HeldPlan]>);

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
}

impl HeldPlan {
    fn copy(&mut self, plan: &Plan) {
        self.words.clone_from(&plan.words);
        self.ends.clone_from(&plan.ends);
        Access::as_words(&plan.accesses).clone_into(&mut self.accesses);
    }
}

impl HeldParameters {
    pub fn of(plans: &[Plan]) -> Self {
        let mut held = Self(plans.iter().map(|_| HeldPlan::default()).collect());
        held.hold(plans);
        held
    }

    pub fn passes(&self) -> usize {
        self.0.len()
    }

    pub fn hold(&mut self, plans: &[Plan]) {
        match Arc::get_mut(&mut self.0) {
            Some(held) => (held.iter_mut().zip(plans)).for_each(|(held, plan)| held.copy(plan)),
            None => *self = Self::of(plans),
        }
    }

    pub fn find_changes(&self, plans: &[Plan], changes: &mut Changes) {
        changes.clear();
        for (pass, (held, plan)) in self.0.iter().zip(plans).enumerate() {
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
    }
}
