//! The shapes that a graph has seen lately, each with its analysis and its executables.

use super::graph::Captures;
use super::pack::ShapeId;
use super::pool::Pool;
use crate::check::{Layout, RaceCheck};
use crate::context::{Queue, SubmissionId};
use crate::error::Result;
use crate::memory::table;
use crate::plan::{KernelId, Plan, Shape};
use crate::resources::{LibraryHandle, Resources};
use std::collections::HashMap;

/// The cache holds so many nodes, and so many shapes at least, unless the user has capped those.
const MAX_NODES: usize = 1 << 16;
const LEAST_SHAPES: usize = 16;
/// What the driver keeps for any executable, in nodes.
const LEAST_NODES: usize = 128;
/// How many shapes that were turned away are remembered.
const MAX_WAITING: usize = 4096;

#[derive(Default)]
pub(super) struct Cache {
    max_shapes: usize,
    entries: Vec<Entry>,
    /// The sum of the entries' weights.
    weight: usize,
    /// When each shape that was turned away was last seen, by its hash.
    waiting: HashMap<u64, u64>,
    latest: usize,
    clock: u64,
    pub has_had_libraries: bool,
}

pub(super) struct Entry {
    shape: Shape,
    hash: u64,
    pub layout: Layout,
    races: RaceCheck,
    /// One for each size of pack in use.
    pub pools: Vec<Pool>,
    pub captures: Captures,
    /// The shape's handles, which its launches need on any route.
    libraries: Vec<LibraryHandle>,
    /// See [`Resources::undeclared_kernels`]: those of all the shape's plans so far.
    undeclared_kernels: Vec<KernelId>,
    pub last_submission: SubmissionId,
    /// A prepared shape is never evicted.
    pub is_prepared: bool,
    last_used: u64,
    /// Its share of the cache in nodes, and that share with one executable of one plan.
    weight: usize,
    least_weight: usize,
}

impl Entry {
    /// Lets go of everything once its launches have finished.
    fn retire(self, queue: &Queue) {
        self.pools.into_iter().for_each(|pool| pool.retire(queue));
        if !self.libraries.is_empty() {
            let libraries = (self.captures, self.libraries);
            queue.keep_until(self.last_submission, Box::new(libraries));
        }
    }
}

impl Cache {
    pub fn new(max_shapes: usize) -> Self {
        Self {
            max_shapes,
            ..Self::default()
        }
    }

    /// Checks `plan` for races, and finds or adds its shape.
    pub fn check(&mut self, plan: &Plan, resources: &Resources) -> Result<ShapeId> {
        let latest = self.entries.get(self.latest);
        if latest.is_none_or(|entry| entry.shape != plan.shape) {
            self.latest = self.find_or_add(plan, resources)?;
        }
        let entry = &mut self.entries[self.latest];
        let order = &entry.layout.order;
        entry.races.check(plan, order, table::describe)?;
        for &kernel in &resources.undeclared_kernels {
            let known = &mut entry.undeclared_kernels;
            if let Err(at) = known.binary_search_by_key(&kernel.0, |it| it.0) {
                known.insert(at, kernel);
            }
        }
        self.clock += 1;
        entry.last_used = self.clock;
        Ok(ShapeId(self.latest))
    }

    fn find_or_add(&mut self, plan: &Plan, resources: &Resources) -> Result<usize> {
        let hash = plan.shape.hash();
        let has_shape = |entry: &Entry| entry.hash == hash && entry.shape == plan.shape;
        if let Some(index) = self.entries.iter().position(has_shape) {
            return Ok(index);
        }
        // An entry keeps its library handles alive, and each may own much memory.
        let is_kept = |new: &LibraryHandle| {
            let mut kept = self.entries.iter().flat_map(|it| &it.libraries);
            kept.any(|old| old.id() == new.id())
        };
        let least_weight = match resources.libraries.iter().all(is_kept) {
            true => plan.len().max(LEAST_NODES),
            false => plan.len().max(MAX_NODES / LEAST_SHAPES),
        };
        self.has_had_libraries |= !resources.libraries.is_empty();
        let mut libraries = resources.libraries.clone();
        libraries.sort_unstable_by_key(LibraryHandle::id);
        libraries.dedup_by_key(|it| it.id());
        self.entries.push(Entry {
            shape: plan.shape.clone(),
            hash,
            layout: Layout::of(plan)?,
            races: RaceCheck::default(),
            pools: Vec::new(),
            captures: Captures::default(),
            libraries,
            undeclared_kernels: Vec::new(),
            last_submission: SubmissionId::default(),
            is_prepared: false,
            last_used: 0,
            weight: least_weight,
            least_weight,
        });
        self.weight += least_weight;
        Ok(self.entries.len() - 1)
    }

    #[inline]
    pub fn entry(&mut self, shape: ShapeId) -> &mut Entry {
        &mut self.entries[shape.0]
    }

    pub fn latest(&self) -> Option<&Entry> {
        self.entries.iter().max_by_key(|entry| entry.last_used)
    }

    pub fn pools(&mut self) -> impl Iterator<Item = &mut Pool> {
        self.entries.iter_mut().flat_map(|entry| &mut entry.pools)
    }

    /// Notes that the shape has gained or lost executables.
    pub fn weigh(&mut self, shape: ShapeId) {
        let entry = &mut self.entries[shape.0];
        let plans: usize = entry.pools.iter().map(Pool::plans_held).sum();
        self.weight -= entry.weight;
        entry.weight = entry.least_weight + plans.saturating_sub(1) * entry.shape.len();
        self.weight += entry.weight;
    }

    #[inline]
    fn is_too_full(&self) -> bool {
        let shapes = self.entries.len();
        shapes > self.max_shapes || (shapes > LEAST_SHAPES && self.weight > MAX_NODES)
    }

    /// Whether the shape deserves an executable. In a full cache it must have come back sooner than
    /// the shape that it would evict, or a long cycle would build at every launch.
    pub fn admits(&mut self, shape: ShapeId) -> bool {
        let entry = &self.entries[shape.0];
        if !self.is_too_full() || !entry.pools.is_empty() {
            return true;
        }
        if self.waiting.len() == MAX_WAITING {
            self.waiting.clear();
        }
        let seen_before = self.waiting.insert(entry.hash, entry.last_used);
        let evictable = |it: &&Entry| !it.pools.is_empty() && !it.is_prepared;
        let last_uses = self.entries.iter().filter(evictable).map(|it| it.last_used);
        match last_uses.min() {
            Some(oldest) => seen_before >= Some(oldest),
            // The shapes that fill the cache were refused, unless they are prepared.
            None => self.entries.iter().filter(|it| it.is_prepared).count() < self.max_shapes,
        }
    }

    /// Evicts what is too much. Shapes with no executable go first, so a refusal evicts nothing.
    #[inline]
    pub fn trim(&mut self, queue: &Queue) {
        while self.is_too_full() {
            let entries = self.entries.iter().enumerate();
            let evictable = entries.filter(|(_, entry)| !entry.is_prepared);
            let least = evictable.min_by_key(|(_, it)| (!it.pools.is_empty(), it.last_used));
            let Some((index, _)) = least else { return };
            let evicted = self.entries.swap_remove(index);
            self.weight -= evicted.weight;
            evicted.retire(queue);
        }
    }

    pub fn evict_users_of(&mut self, kernel: KernelId, queue: &Queue) {
        let is_user = |entry: &mut Entry| entry.undeclared_kernels.contains(&kernel);
        for evicted in self.entries.extract_if(.., is_user) {
            self.weight -= evicted.weight;
            evicted.retire(queue);
        }
    }

    pub fn clear(&mut self, queue: &Queue) {
        self.weight = 0;
        self.entries.drain(..).for_each(|entry| entry.retire(queue));
    }

    /// The shape with an executable that was used last, to explain the build of a new shape by.
    pub fn latest_built(&self) -> Option<&Shape> {
        let built = self.entries.iter().filter(|it| !it.pools.is_empty());
        built.max_by_key(|it| it.last_used).map(|it| &it.shape)
    }
}
