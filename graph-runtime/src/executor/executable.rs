//! An executable, with the parameters that it holds and what they keep alive.

use super::changes::HeldParameters;
use super::graph::GraphExecutable;
use super::pack::Pack;
use crate::context::{Queue, SubmissionId};
use crate::resources::{LibraryHandle, Timestamp};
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

impl Executable {
    pub fn new(graph: Option<GraphExecutable>, pack: &Pack<'_>) -> Self {
        Self {
            graph,
            held: HeldParameters::of(pack.plans()),
            last_submission: SubmissionId::default(),
            timestamps: pack
                .resources()
                .iter()
                .flat_map(|it| &it.timestamps)
                .cloned()
                .collect(),
            _libraries: pack.resources()[0].libraries.clone(),
        }
    }

    pub fn passes(&self) -> usize {
        self.held.passes()
    }

    /// How many plans' nodes the driver keeps for it.
    #[inline]
    pub fn plans_held(&self) -> usize {
        self.passes() * self.graph.as_ref().map_or(1, GraphExecutable::alternates)
    }

    pub fn hold(&mut self, pack: &Pack<'_>, queue: &Queue) {
        self.held.hold(pack.plans());
        let timestamps = pack.resources().iter().flat_map(|plan| &plan.timestamps);
        if !(timestamps.clone().map(|it| it.id)).eq(self.timestamps.iter().map(|it| it.id)) {
            // Launches in flight may still record the old events.
            let old = std::mem::replace(&mut self.timestamps, timestamps.cloned().collect());
            queue.keep_until(self.last_submission, Box::new(old));
        }
    }

    /// Drops it once its launches have finished.
    pub fn retire(mut self, queue: &Queue) {
        (self.graph.iter_mut()).for_each(GraphExecutable::destroy_early);
        queue.keep_until(self.last_submission, Box::new(self));
    }
}
