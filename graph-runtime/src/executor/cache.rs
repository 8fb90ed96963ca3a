//! The shapes that a graph has seen lately, each with its analysis and its executables.

use super::executable::Executable;
use crate::check::{Layout, RaceCheck};
use crate::error::Result;
use crate::plan::{Plan, Shape};
use std::collections::HashMap;

/// Unless the user has set a size, the cache holds so many nodes, and so many shapes at least.
const MAX_NODES: usize = 1 << 16;
const LEAST_SHAPES: usize = 16;
/// What the driver keeps for any executable, in nodes.
const LEAST_NODES: usize = 128;
/// How many shapes that were turned away are remembered.
const MAX_WAITING: usize = 4096;

/// A place in the cache, which holds until [`Cache::trim`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ShapeId(usize);

#[derive(Default)]
pub(super) struct Cache {
    /// The number of shapes that the user asked for.
    size: Option<usize>,
    entries: Vec<Entry>,
    /// The sum of the entries' weights.
    weight: usize,
    /// When each shape that was turned away was last seen, by its hash.
    waiting: HashMap<u64, u64>,
    latest: usize,
    clock: u64,
}

pub(super) struct Entry {
    shape: Shape,
    hash: u64,
    pub layout: Layout,
    /// One for each pack size in use.
    pub executables: Vec<Executable>,
    races: RaceCheck,
    last_used: u64,
    /// In nodes: its share of the cache, and the part of that which is not its executables'.
    weight: usize,
    own_weight: usize,
}

impl Cache {
    pub fn new(size: Option<usize>) -> Self {
        Self {
            size,
            ..Self::default()
        }
    }

    /// Checks `plan` for races, and finds or adds its shape.
    pub fn check(&mut self, plan: &Plan) -> Result<ShapeId> {
        if !(self.entries.get(self.latest)).is_some_and(|entry| entry.shape == plan.shape) {
            self.latest = self.find_or_add(plan)?;
        }
        let entry = &mut self.entries[self.latest];
        entry.races.check(plan, &entry.layout.order)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Ok(ShapeId(self.latest))
    }

    fn find_or_add(&mut self, plan: &Plan) -> Result<usize> {
        let hash = plan.shape.hash();
        let has_shape = |entry: &Entry| entry.hash == hash && entry.shape == plan.shape;
        if let Some(index) = self.entries.iter().position(has_shape) {
            return Ok(index);
        }
        // An executable keeps its library handles alive, and each may own much memory.
        let is_known = |id| (self.entries.iter()).any(|it| it.shape.pinned().any(|old| old == id));
        let own_weight = match plan.shape.pinned().all(is_known) {
            true => plan.len().max(LEAST_NODES),
            false => plan.len().max(MAX_NODES / LEAST_SHAPES),
        };
        self.entries.push(Entry {
            shape: plan.shape.clone(),
            hash,
            layout: Layout::of(plan)?,
            executables: Vec::new(),
            races: RaceCheck::default(),
            last_used: 0,
            weight: own_weight,
            own_weight,
        });
        self.weight += own_weight;
        Ok(self.entries.len() - 1)
    }

    /// The executables of the shape that was used last.
    pub fn latest_executables(&self) -> &[Executable] {
        let latest = self.entries.iter().max_by_key(|entry| entry.last_used);
        latest.map_or(&[], |entry| &entry.executables)
    }

    pub fn entry(&mut self, shape: ShapeId) -> &mut Entry {
        &mut self.entries[shape.0]
    }

    /// Notes that the shape's executables may have changed.
    #[inline]
    pub fn weigh(&mut self, ShapeId(index): ShapeId) {
        let entry = &mut self.entries[index];
        let plans: usize = entry.executables.iter().map(Executable::plans_held).sum();
        let weight = entry.own_weight + plans.saturating_sub(1) * entry.shape.len();
        self.weight = self.weight - std::mem::replace(&mut entry.weight, weight) + weight;
    }

    fn is_too_full(&self) -> bool {
        match self.size {
            Some(size) => self.entries.len() > size,
            None => self.entries.len() > LEAST_SHAPES && self.weight > MAX_NODES,
        }
    }

    /// Whether the shape deserves an executable. In a full cache it must have come back sooner than
    /// the shape that it would evict, or a long cycle would build at every launch.
    pub fn admits(&mut self, ShapeId(index): ShapeId) -> bool {
        let entry = &self.entries[index];
        if self.size.is_some() || !self.is_too_full() || !entry.executables.is_empty() {
            return true;
        }
        let built = self.entries.iter().filter(|it| !it.executables.is_empty());
        let oldest = built.map(|it| it.last_used).min();
        if self.waiting.len() == MAX_WAITING {
            self.waiting.clear();
        }
        self.waiting.insert(entry.hash, entry.last_used) >= oldest
    }

    /// Evicts what is too much. Shapes that never ran go first, so a refusal evicts nothing.
    #[inline]
    pub fn trim(&mut self, mut retire: impl FnMut(Executable)) {
        while self.is_too_full() {
            let worth = |&index: &usize| {
                let entry = &self.entries[index];
                (!entry.executables.is_empty(), entry.last_used)
            };
            let least = (0..self.entries.len()).min_by_key(worth).unwrap_or(0);
            let evicted = self.entries.swap_remove(least);
            self.weight -= evicted.weight;
            evicted.executables.into_iter().for_each(&mut retire);
        }
    }

    /// Makes the next [`Cache::trim`] evict everything.
    pub fn close(&mut self) {
        self.size = Some(0);
    }

    /// The other shape with an executable that was used last, to explain a build by.
    pub fn nearest_to(&self, ShapeId(index): ShapeId) -> Option<&Shape> {
        let others = self
            .entries
            .iter()
            .enumerate()
            .filter(|&(at, entry)| at != index && !entry.executables.is_empty());
        others
            .max_by_key(|(_, entry)| entry.last_used)
            .map(|(_, entry)| &entry.shape)
    }
}
