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
    clock: Vec<Range<usize>>,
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
        let is_followed = |&tail: &u32| after.iter().any(|&it| self.leads_to(tail, it));
        if self.chains() == width && !self.tails.iter().any(is_followed) {
            after.extend(self.tails.iter().min());
            self.drop_implied(after);
        }
        self.add(after);
    }

    /// Drops the nodes that precede others in the list, and puts the latest first.
    pub fn drop_implied(&self, nodes: &mut Vec<u32>) {
        let len = self.sift(nodes, |node| node);
        nodes.truncate(len);
    }

    /// Moves the items whose nodes precede no other's to the front, the latest first, and counts
    /// them. A larger item has a later node.
    pub fn sift(&self, items: &mut [u32], node_of: impl Fn(u32) -> u32) -> usize {
        items.sort_unstable_by(|a, b| b.cmp(a));
        let mut kept = 0;
        for at in 0..items.len() {
            let node = node_of(items[at]);
            let implies = |&later: &u32| self.leads_to(node, node_of(later));
            if !items[..kept].iter().any(implies) {
                items[kept] = items[at];
                kept += 1;
            }
        }
        kept
    }

    fn leads_to(&self, earlier: u32, later: u32) -> bool {
        earlier == later || self.precedes(earlier, later)
    }

    fn add(&mut self, dependencies: &[u32]) {
        let node = self.chain.len() as u32;
        // Staying on the first dependency's chain keeps a stream on one chain.
        let continued = match *dependencies {
            [first, ..] if self.tails[self.chain_of(first)] == first => Some(self.chain_of(first)),
            _ => None,
        };
        let clock = match (dependencies, continued) {
            (&[only], Some(_)) => self.clock[only as usize].clone(),
            _ => self.merge(dependencies),
        };
        // A chain whose last node precedes this one can be used again.
        let mut known = self.entries[clock.clone()].iter().zip(&self.tails);
        let idle = || known.position(|(entry, tail)| entry > tail);
        let chain = continued.or_else(idle).unwrap_or(self.tails.len());
        match self.tails.get_mut(chain) {
            Some(tail) => *tail = node,
            None => self.tails.push(node),
        }
        self.chain.push(chain as u32);
        self.clock.push(clock);
    }

    /// Adds the clock of a node that follows `dependencies`.
    fn merge(&mut self, dependencies: &[u32]) -> Range<usize> {
        let start = self.entries.len();
        let width_of = |&it: &u32| self.clock[it as usize].len().max(self.chain_of(it) + 1);
        let width = dependencies.iter().map(width_of).max().unwrap_or(0);
        self.entries.resize(start + width, 0);
        let (earlier, merged) = self.entries.split_at_mut(start);
        for &dependency in dependencies {
            let clock = &earlier[self.clock[dependency as usize].clone()];
            for (ours, &theirs) in merged.iter_mut().zip(clock) {
                *ours = theirs.max(*ours);
            }
            let own = &mut merged[self.chain[dependency as usize] as usize];
            *own = (dependency + 1).max(*own);
        }
        start..start + width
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
        chain < clock.len() && self.entries[clock.start + chain] > earlier
    }
}
