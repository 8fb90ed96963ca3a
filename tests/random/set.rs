//! Sets of nodes.

#[derive(Clone, Default)]
pub struct Set(Vec<u64>);

impl Set {
    pub fn insert(&mut self, node: usize) {
        self.0.resize(self.0.len().max(node / 64 + 1), 0);
        self.0[node / 64] |= 1 << (node % 64);
    }

    pub fn extend(&mut self, other: &Set) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours |= theirs;
        }
    }

    /// The nodes below `end` that are not in the set.
    pub fn missing_below(&self, end: usize) -> impl Iterator<Item = usize> {
        let words = (0..end.div_ceil(64)).map(|at| (at, self.0.get(at).copied().unwrap_or(0)));
        words
            .filter(|&(_, word)| word != u64::MAX)
            .flat_map(move |(at, word)| {
                (64 * at..end.min(64 * at + 64)).filter(move |node| word >> (node % 64) & 1 == 0)
            })
    }
}
