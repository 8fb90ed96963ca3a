//! The search for bytes of the arena that a temporary can take over from earlier ones.

use std::collections::{BTreeMap, BTreeSet};

/// How many vacant ranges one search looks at. With no bound, ranges that are too small or belong
/// to other streams would make the placement quadratic.
const MAX_SEARCH: usize = 256;

#[derive(Default)]
pub(super) struct Arena {
    pub len: u64,
    /// By their starts.
    vacant: BTreeMap<u64, Vacancy>,
    /// The chain, the size and the start of each vacant range.
    by_chain: BTreeSet<(usize, u64, u64)>,
}

/// A range whose latest temporary has no more users. A temporary only takes bytes if it follows the
/// one that had them, so the earlier temporaries do not matter.
#[derive(Clone, Copy)]
pub(super) struct Vacancy {
    pub end: u64,
    pub temporary: usize,
    /// The chain on which that temporary was first used, where the next one is likely to be made.
    pub chain: usize,
}

impl Arena {
    pub fn vacate(&mut self, start: u64, vacancy: Vacancy) {
        let size = vacancy.end - start;
        self.vacant.insert(start, vacancy);
        self.by_chain.insert((vacancy.chain, size, start));
    }

    /// Takes `bytes` bytes for a temporary that is first used on `chain`, and returns their offset.
    /// `follows` says whether all of its users follow all those of an earlier temporary.
    pub fn take(&mut self, bytes: u64, chain: usize, follows: impl Fn(usize) -> bool) -> u64 {
        let is_free = |start: &u64| follows(self.vacant[start].temporary);
        let best_of_own_chain = || {
            let fitting = self.by_chain.range((chain, bytes, 0)..(chain + 1, 0, 0));
            fitting.take(MAX_SEARCH).map(|it| it.2).find(is_free)
        };
        let last_range = || {
            let (&start, vacancy) = self.vacant.last_key_value()?;
            (vacancy.end == self.len && is_free(&start)).then_some(start)
        };
        let start = self
            .lowest_run(bytes, &follows)
            .or_else(best_of_own_chain)
            .or_else(last_range)
            .unwrap_or(self.len);
        let end = start + bytes;
        while let Some((&at, &vacancy)) = self.vacant.range(start..end).next() {
            self.vacant.remove(&at);
            self.by_chain.remove(&(vacancy.chain, vacancy.end - at, at));
            if vacancy.end > end {
                self.vacate(end, vacancy);
            }
        }
        self.len = self.len.max(end);
        start
    }

    /// The start of the lowest adjacent free ranges that have `bytes` bytes, or that end the arena.
    fn lowest_run(&self, bytes: u64, follows: impl Fn(usize) -> bool) -> Option<u64> {
        let searched = self.vacant.iter().take(MAX_SEARCH);
        let mut run = 0..0;
        for (&start, vacancy) in searched.filter(|(_, it)| follows(it.temporary)) {
            if start != run.end {
                run.start = start;
            }
            run.end = vacancy.end;
            if run.end - run.start >= bytes || run.end == self.len {
                return Some(run.start);
            }
        }
        None
    }
}
