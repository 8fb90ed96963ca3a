//! Cutting an allocation into pieces, so that two accesses share a byte exactly when they share a
//! piece. The race check then works on few pieces instead of many bytes or rows.

use crate::plan::{Access, Plan};
use std::ops::Range;

pub(super) struct Pieces {
    /// Where an access begins or ends, in order. Empty if no access is pitched.
    borders: Vec<u64>,
    /// The least common multiple of the periods. Between two borders the rows of all accesses
    /// repeat after this many bytes, so the rows that start later show nothing new.
    period: u64,
    /// Where a row that counts begins or ends, in order. A piece lies between two of these.
    cuts: Vec<u64>,
}

fn sorted(ranges: impl Iterator<Item = Range<u64>>) -> Vec<u64> {
    let mut ends: Vec<_> = ranges.flat_map(|range| [range.start, range.end]).collect();
    ends.sort_unstable();
    ends.dedup();
    ends
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    let [mut divisor, mut rest] = [a, b];
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

impl Pieces {
    /// `accesses` are the indices of all of the plan's accesses to one allocation.
    pub fn of(plan: &Plan, accesses: &[usize]) -> Self {
        let pitches = accesses.iter().filter_map(|&access| plan.pitch_of(access));
        let period = pitches.map(|it| it.period).reduce(least_common_multiple);
        let bounds = accesses.iter().map(|&access| plan.accesses[access].range());
        let mut pieces = Self {
            borders: period.map_or(Vec::new(), |_| sorted(bounds)),
            period: period.unwrap_or(0),
            cuts: Vec::new(),
        };
        pieces.cuts = sorted(accesses.iter().flat_map(|&at| pieces.rows(plan, at)));
        pieces
    }

    pub fn len(&self) -> usize {
        self.cuts.len().saturating_sub(1)
    }

    /// The byte ranges of an access, without the rows that show nothing new.
    pub fn rows(&self, plan: &Plan, access: usize) -> impl Iterator<Item = Range<u64>> {
        let Access { address, bytes, .. } = plan.accesses[access];
        let pitch = plan.pitch_of(access);
        let width = pitch.map_or(bytes, |pitch| pitch.width);
        let next_row = move |&row: &u64| {
            let row_from = |least: u64| Some(address + pitch?.row_from(least - address));
            let next = row_from(row + 1).filter(|&next| next < address + bytes)?;
            let after = self.borders.partition_point(|&border| border <= next);
            // A whole period after a border, go on with the first row that reaches the next border.
            match next - self.borders[after - 1] < self.period {
                true => Some(next),
                false => row_from(next.max(self.borders[after].saturating_sub(width))),
            }
        };
        std::iter::successors((bytes > 0).then_some(address), next_row)
            .map(move |row| row..row + width)
    }

    /// The pieces of one of the [`rows`](Self::rows).
    pub fn within(&self, row: &Range<u64>) -> Range<usize> {
        let index = |address| self.cuts.partition_point(|&cut| cut < address);
        index(row.start)..index(row.end)
    }
}
