//! An executable, with a copy of the parameters that it holds. The driver has no getter for them.

use super::At;
use super::cuda_graph::Built;
use crate::operation::Shared;
use crate::plan::{Plan, span};

pub(super) struct Executable {
    /// `None` for the host and streams executors. Declared first because a library may wait, when
    /// its handle is dropped, for the graphs that use it to be destroyed.
    pub built: Option<Built>,
    held: Vec<Held>,
    /// The latest submission that ran it.
    pub ticket: u64,
}

#[derive(Default)]
struct Held {
    words: Vec<u64>,
    ends: Vec<[u32; 2]>,
    shared: Vec<Shared>,
}

impl Held {
    #[inline]
    fn words_of(&self, node: usize) -> &[u64] {
        &self.words[span(node, |node| self.ends[node][0])]
    }
}

impl Executable {
    pub fn new(built: Option<Built>, plans: &[Plan]) -> Self {
        let mut executable = Self {
            built,
            held: plans.iter().map(|_| Held::default()).collect(),
            ticket: 0,
        };
        executable.hold(plans);
        executable
    }

    pub fn passes(&self) -> usize {
        self.held.len()
    }

    pub fn held_words(&self, at: At) -> &[u64] {
        self.held[at.pass].words_of(at.node)
    }

    /// Lists the nodes whose parameters differ from those held, in order.
    pub fn find_changes(&self, plans: &[Plan], changed: &mut Vec<At>) {
        changed.clear();
        for (pass, (held, plan)) in self.held.iter().zip(plans).enumerate() {
            if held.words != plan.words || held.ends != plan.ends {
                let differs = |&node: &usize| held.words_of(node) != plan.words_of(node);
                changed.extend(
                    (0..plan.len())
                        .filter(differs)
                        .map(|node| At { pass, node }),
                );
            }
        }
    }

    /// Returns the handles and events that it let go of, which launches in flight may still use.
    pub fn hold(&mut self, plans: &[Plan]) -> Vec<Shared> {
        let mut replaced = Vec::new();
        for (held, plan) in self.held.iter_mut().zip(plans) {
            held.words.clone_from(&plan.words);
            held.ends.clone_from(&plan.ends);
            if !held
                .shared
                .iter()
                .map(Shared::address)
                .eq(plan.shared.iter().map(Shared::address))
            {
                replaced.extend(std::mem::replace(&mut held.shared, plan.shared.clone()));
            }
        }
        replaced
    }
}
