//! The latest node that touched any part of a range, found in logarithmic time.

use std::ops::Range;

/// A segment tree over `0..len` that makes its parts when they are first needed. Nodes are noted in
/// order, so the latest is also the largest.
pub(super) struct LatestNodes {
    len: usize,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Default)]
struct Part {
    /// The latest node that touched all of it at once.
    whole: Option<u32>,
    /// The latest node that was noted here or below.
    any: Option<u32>,
    /// Indices of the lower and upper half, or 0 if nothing was noted there.
    halves: [u32; 2],
}

fn halves_of(span: &Range<usize>) -> [Range<usize>; 2] {
    let middle = span.start.midpoint(span.end);
    [span.start..middle, middle..span.end]
}

fn meet(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn covers(range: &Range<usize>, span: &Range<usize>) -> bool {
    range.start <= span.start && span.end <= range.end
}

impl LatestNodes {
    pub fn new(len: usize) -> Self {
        let parts = vec![Part::default()];
        Self { len, parts }
    }

    pub fn note(&mut self, range: &Range<usize>, node: u32) {
        self.note_in(0, 0..self.len, range, node);
    }

    fn note_in(&mut self, part: usize, span: Range<usize>, range: &Range<usize>, node: u32) {
        self.parts[part].any = Some(node);
        if covers(range, &span) {
            self.parts[part].whole = Some(node);
            return;
        }
        for (side, half) in halves_of(&span).into_iter().enumerate() {
            if meet(range, &half) {
                if self.parts[part].halves[side] == 0 {
                    self.parts[part].halves[side] = self.parts.len() as u32;
                    self.parts.push(Part::default());
                }
                self.note_in(self.parts[part].halves[side] as usize, half, range, node);
            }
        }
    }

    pub fn within(&self, range: &Range<usize>) -> Option<u32> {
        self.find_in(0, 0..self.len, range)
    }

    fn find_in(&self, part: usize, span: Range<usize>, range: &Range<usize>) -> Option<u32> {
        let Part { whole, any, halves } = self.parts[part];
        if covers(range, &span) {
            return any;
        }
        (halves.into_iter().zip(halves_of(&span)))
            .filter(|(part, half)| *part != 0 && meet(range, half))
            .map(|(part, half)| self.find_in(part as usize, half, range))
            .fold(whole, Option::max)
    }
}
