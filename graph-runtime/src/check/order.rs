//! Which nodes come before which, answered in constant time.
//!
//! The nodes are split into chains, roughly one for each stream in use. A node's vector clock holds
//! the last node of every chain that precedes it.

use crate::error::{Result, error};
use crate::plan::Shape;
use std::ops::Range;

const MAX_CHAINS: usize = 4096;
const MAX_CLOCK_ENTRIES: usize = 1 << 26;

#[derive(Default)]
pub(crate) struct Order {
    /// For each node, its chain and the range of its clock in `entries`.
    chain: Vec<u32>,
    clock: Vec<Range<u32>>,
    /// Each is one more than the index of a node, so that 0 is none.
    entries: Vec<u32>,
    tails: Vec<u32>,
}

impl Order {
    pub fn of(shape: &Shape) -> Result<Self> {
        let mut order = Self::default();
        for node in 0..shape.len() {
            order.add(&shape.dependencies_of(node));
            if order.tails.len() > MAX_CHAINS || order.entries.len() > MAX_CLOCK_ENTRIES {
                return Err(error!(
                    Limit,
                    "{} streams run side by side among {node} nodes; the limit is \
                     {MAX_CHAINS} streams, and {MAX_CLOCK_ENTRIES} for streams times waits. \
                     Use fewer streams, or `#[relaunch]`",
                    order.tails.len()
                ));
            }
        }
        Ok(order)
    }

    /// Adds the next node after the nodes in `after`, and leaves there those that need an edge. Where
    /// the node would make more than `width` chains, it also follows the chain that ended earliest.
    pub fn add_within(&mut self, width: usize, after: &mut Vec<u32>) {
        self.drop_implied(after);
        let is_followed = |&tail: &u32| {
            after
                .iter()
                .any(|&it| it == tail || self.precedes(tail, it))
        };
        if self.chains() == width && !self.tails.iter().any(is_followed) {
            after.extend(self.tails.iter().min());
            self.drop_implied(after);
        }
        self.add(after);
    }

    /// Drops the nodes that precede others in the list, and puts the latest first.
    pub fn drop_implied(&self, nodes: &mut Vec<u32>) {
        nodes.sort_unstable_by(|a, b| b.cmp(a));
        nodes.dedup();
        let mut kept = 0;
        for at in 0..nodes.len() {
            let node = nodes[at];
            if !nodes[..kept].iter().any(|&it| self.precedes(node, it)) {
                nodes[kept] = node;
                kept += 1;
            }
        }
        nodes.truncate(kept);
    }

    fn add(&mut self, dependencies: &[u32]) {
        let node = self.chain.len() as u32;
        // Staying on the first dependency's chain keeps a stream on one chain.
        let continued = dependencies
            .first()
            .filter(|&&first| self.tails[self.chain_of(first)] == first);
        let continued = continued.map(|&first| self.chain_of(first));
        let clock = match (dependencies, continued) {
            (&[only], Some(_)) => self.clock[only as usize].clone(),
            _ => self.merge(dependencies),
        };
        let known = &self.entries[clock.start as usize..clock.end as usize];
        // A chain whose last node precedes this one can be used again.
        let idle = || {
            known
                .iter()
                .zip(&self.tails)
                .position(|(&known, &tail)| known > tail)
        };
        let chain = continued.or_else(idle).unwrap_or(self.tails.len());
        match self.tails.get_mut(chain) {
            Some(tail) => *tail = node,
            None => self.tails.push(node),
        }
        self.chain.push(chain as u32);
        self.clock.push(clock);
    }

    /// Adds the clock of a node that follows `dependencies`.
    fn merge(&mut self, dependencies: &[u32]) -> Range<u32> {
        let start = self.entries.len();
        let width = |&dependency: &u32| {
            self.clock[dependency as usize]
                .len()
                .max(self.chain_of(dependency) + 1)
        };
        self.entries
            .resize(start + dependencies.iter().map(width).max().unwrap_or(0), 0);
        let (earlier, merged) = self.entries.split_at_mut(start);
        for &dependency in dependencies {
            let Range { start, end } = self.clock[dependency as usize];
            for (ours, &theirs) in merged
                .iter_mut()
                .zip(&earlier[start as usize..end as usize])
            {
                *ours = theirs.max(*ours);
            }
            let own = &mut merged[self.chain[dependency as usize] as usize];
            *own = (dependency + 1).max(*own);
        }
        start as u32..self.entries.len() as u32
    }

    pub fn chains(&self) -> usize {
        self.tails.len()
    }

    /// The last node of each chain.
    pub fn tails(&self) -> &[u32] {
        &self.tails
    }

    pub fn chain_of(&self, node: u32) -> usize {
        self.chain[node as usize] as usize
    }

    pub fn precedes(&self, earlier: u32, later: u32) -> bool {
        let chain = self.chain_of(earlier);
        if chain == self.chain_of(later) {
            return earlier < later;
        }
        let clock = &self.clock[later as usize];
        chain < clock.len() && self.entries[clock.start as usize + chain] > earlier
    }
}
