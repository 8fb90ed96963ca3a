//! What a backend adds to the submission that it is issuing.

use crate::context::{Keep, Outcome};
use crate::plan::PackNode;
use std::sync::Arc;

pub(super) struct Submission<'a> {
    /// Receives the panics of callbacks. It is present if the pack has any.
    pub outcome: Option<&'a Arc<Outcome>>,
    /// Lives until the submission has finished.
    pub keep: &'a mut Vec<Keep>,
    pub issued: &'a mut Issued,
}

/// How much of a pack has been issued. A backend that fails leaves the exact answer here.
#[derive(Default)]
pub(super) struct Issued {
    /// How many whole plans.
    pub plans: usize,
    /// How often each node of the next plan. Nodes past the end of the list were not issued.
    pub nodes: Vec<u64>,
}

impl Issued {
    pub fn set_to_plans(&mut self, plans: usize) {
        self.plans = plans;
        self.nodes.clear();
    }

    /// Notes that a node of the next plan has been issued once more.
    #[inline]
    pub fn count(&mut self, node: usize) {
        while self.nodes.len() <= node {
            self.nodes.push(0);
        }
        self.nodes[node] += 1;
    }

    pub fn set_to_all_before(&mut self, at: PackNode) {
        self.set_to_plans(at.pass);
        self.nodes.resize(at.node, 1);
    }
}
