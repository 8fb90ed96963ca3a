//! An executable, with a copy of the parameters that it holds. The driver has no getter for them.

use super::graph::GraphExecutable;
use crate::context::{Queue, SubmissionId};
use crate::plan::{LibraryHandle, PackNode, Plan, Timestamp, span};
use std::sync::Arc;

pub(super) struct Executable {
    /// Only the graph backend builds one. Declared first because a library may wait, when its
    /// handle is dropped, for the graphs that use it to be destroyed.
    pub graph: Option<GraphExecutable>,
    pub held: HeldParameters,
    pub last_submission: SubmissionId,
    timestamps: Vec<Arc<Timestamp>>,
    /// They are part of the shape, so they never change.
    _libraries: Vec<LibraryHandle>,
}

/// For each plan of the pack, its words and where each node's end. Clones share them, so that
/// parking an alternate copies nothing before the launch.
#[derive(Clone)]
pub(super) struct HeldParameters(Arc<[HeldPlan]>);

type HeldPlan = (Vec<u64>, Vec<[u32; 2]>);

impl HeldParameters {
    pub fn of(plans: &[Plan]) -> Self {
        Self(
            plans
                .iter()
                .map(|it| (it.words.clone(), it.ends.clone()))
                .collect(),
        )
    }

    /// Lists the nodes whose parameters differ from those held, in order.
    pub fn find_changes(&self, plans: &[Plan], changed: &mut Vec<PackNode>) {
        changed.clear();
        for (pass, ((words, ends), plan)) in self.0.iter().zip(plans).enumerate() {
            if *words != plan.words || *ends != plan.ends {
                let held = |node| &words[span(node, |node| ends[node][0])];
                let differing = (0..plan.len()).filter(|&node| held(node) != plan.words_of(node));
                changed.extend(differing.map(|node| PackNode { pass, node }));
            }
        }
    }
}

impl Executable {
    pub fn new(graph: Option<GraphExecutable>, plans: &[Plan]) -> Self {
        Self {
            graph,
            held: HeldParameters::of(plans),
            last_submission: SubmissionId::default(),
            timestamps: plans
                .iter()
                .flat_map(|it| &it.timestamps)
                .cloned()
                .collect(),
            _libraries: plans[0].libraries.clone(),
        }
    }

    pub fn passes(&self) -> usize {
        self.held.0.len()
    }

    /// How many plans' nodes the driver keeps for it.
    #[inline]
    pub fn plans_held(&self) -> usize {
        self.passes() * self.graph.as_ref().map_or(1, GraphExecutable::alternates)
    }

    pub fn hold(&mut self, plans: &[Plan], queue: &Queue) {
        match Arc::get_mut(&mut self.held.0) {
            None => self.held = HeldParameters::of(plans),
            Some(held) => {
                for ((words, ends), plan) in held.iter_mut().zip(plans) {
                    words.clone_from(&plan.words);
                    ends.clone_from(&plan.ends);
                }
            }
        }
        let timestamps = plans.iter().flat_map(|plan| &plan.timestamps);
        if !(timestamps.clone().map(|it| it.id)).eq(self.timestamps.iter().map(|it| it.id)) {
            // Launches in flight may still record the old events.
            let old = std::mem::replace(&mut self.timestamps, timestamps.cloned().collect());
            queue.keep_until(self.last_submission, Box::new(old));
        }
    }

    /// Drops it once its launches have finished.
    pub fn retire(self, queue: &Queue) {
        queue.keep_until(self.last_submission, Box::new(self));
    }
}
