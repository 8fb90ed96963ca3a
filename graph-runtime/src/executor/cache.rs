//! The shapes that a graph has seen lately, each with its analysis and its executables.

use super::executable::Executable;
use crate::check::{Layout, RaceCheck};
use crate::error::Result;
use crate::plan::{Plan, Shape};

/// A place in the cache, which holds until [`Cache::trim`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ShapeId(usize);

#[derive(Default)]
pub(super) struct Cache {
    entries: Vec<Entry>,
    latest: usize,
    clock: u64,
}

pub(super) struct Entry {
    shape: Shape,
    pub layout: Layout,
    /// One for each pack size in use.
    pub executables: Vec<Executable>,
    races: RaceCheck,
    last_used: u64,
}

impl Cache {
    /// Checks `plan` for races, and finds or adds its shape.
    pub fn check(&mut self, plan: &Plan) -> Result<ShapeId> {
        let has_shape = |entry: &Entry| entry.shape == plan.shape;
        if !self.entries.get(self.latest).is_some_and(has_shape) {
            self.latest = self
                .entries
                .iter()
                .position(has_shape)
                .unwrap_or(self.entries.len());
        }
        if self.latest == self.entries.len() {
            let (shape, layout) = (plan.shape.clone(), Layout::of(plan)?);
            self.entries.push(Entry {
                shape,
                layout,
                executables: Vec::new(),
                races: RaceCheck::default(),
                last_used: 0,
            });
        }
        let entry = &mut self.entries[self.latest];
        entry.races.check(plan, &entry.layout.order)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Ok(ShapeId(self.latest))
    }

    /// The executables of the shape that was used last.
    pub fn latest_executables(&self) -> &[Executable] {
        let latest = self.entries.iter().max_by_key(|entry| entry.last_used);
        latest.map_or(&[], |entry| &entry.executables)
    }

    pub fn entry(&mut self, shape: ShapeId) -> &mut Entry {
        &mut self.entries[shape.0]
    }

    /// Evicts down to `size` shapes. Those that never ran go first, so a refusal evicts nothing.
    pub fn trim(&mut self, size: usize, mut retire: impl FnMut(Executable)) {
        while self.entries.len() > size {
            let worth = |&index: &usize| {
                (
                    !self.entries[index].executables.is_empty(),
                    self.entries[index].last_used,
                )
            };
            let least = (0..self.entries.len()).min_by_key(worth).unwrap_or(0);
            self.entries
                .swap_remove(least)
                .executables
                .into_iter()
                .for_each(&mut retire);
        }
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
