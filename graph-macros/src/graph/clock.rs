//! What a point in the text is known to follow.

use std::collections::BTreeMap;

/// A vector clock. The nodes of one stream are ordered, so the latest one that a point follows
/// stands for all the earlier ones, and the analyses take time linear in the statements.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<usize, usize>);

/// A node's place on its stream.
#[derive(Clone, Copy)]
pub struct Position {
    pub stream: usize,
    /// Grows along the text.
    pub order: usize,
}

impl Clock {
    pub fn follows(&self, position: Position) -> bool {
        self.0
            .get(&position.stream)
            .is_some_and(|&latest| latest >= position.order)
    }

    pub fn add(&mut self, position: Position) {
        let latest = self.0.entry(position.stream).or_default();
        *latest = position.order.max(*latest);
    }

    pub fn merge(&mut self, other: &Self) {
        for (&stream, &order) in &other.0 {
            self.add(Position { stream, order });
        }
    }
}
