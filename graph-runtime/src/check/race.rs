//! The run-time race check: no two unordered nodes may touch the same bytes in conflicting ways.

use super::order::Order;
use super::pieces::Pieces;
use super::recent::{Footprint, Recent, room_for};
use super::touches::{Touches, conflict};
use crate::error::{Error, Result, error};
use crate::memory::{Mode, Slot};
use crate::plan::Plan;
use smallvec::SmallVec;
use std::ops::Range;

/// Only a node with a table of slices has more, as a rule.
const FEW_ACCESSES: usize = 16;

/// What errors call an allocation, and its address, which is 0 for a handle.
type Describe = fn(Slot) -> (&'static str, u64);

/// Remembers the footprints that passed for one shape, so that a program whose buffers take turns
/// is not checked again.
#[derive(Default)]
pub(crate) struct RaceCheck(Recent<Footprint>);

impl RaceCheck {
    /// Checks `plan`, unless it touches exactly what a plan that passed did.
    #[inline]
    pub fn check(&mut self, plan: &Plan, order: &Order, describe: Describe) -> Result<()> {
        if self.0.recall(|passed| passed.is_of(plan)) {
            return Ok(());
        }
        (0..plan.len()).try_for_each(|node| check_within(plan, node, describe))?;
        // On one chain the check costs less than a search among many footprints would.
        let mut room = 2;
        if order.chains() > 1 {
            check_between(plan, order, describe)?;
            room = room_for(plan);
        }
        self.0.add(room).copy_from(plan);
        Ok(())
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|common| !common.is_empty())
}

/// Checks the accesses of one node against each other. The borrow checker covers most of this,
/// but not atomic parameters or symbols.
fn check_within(plan: &Plan, node: usize, describe: Describe) -> Result<()> {
    let accesses = plan.accesses_of(node);
    let is_first = |at: usize| accesses[..at].iter().all(|it| it.slot != accesses[at].slot);
    if accesses.len() <= FEW_ACCESSES && (0..accesses.len()).all(is_first) {
        return Ok(());
    }
    let mut sorted: SmallVec<[usize; FEW_ACCESSES]> = (0..accesses.len()).collect();
    sorted.sort_unstable_by_key(|&at| (accesses[at].slot.index(), accesses[at].address));
    for allocation in sorted.chunk_by(|&a, &b| accesses[a].slot == accesses[b].slot) {
        // For each mode, the access so far that ends last.
        let mut furthest = [None::<usize>; Mode::RawWrite as usize + 1];
        for &at in allocation {
            for &other in furthest.iter().flatten() {
                let [a, b] = [at.min(other), at.max(other)].map(|at| &accesses[at]);
                if conflict(a.mode, b.mode)
                    && let Some(common) = overlap(&a.range(), &b.range())
                {
                    return Err(error!(
                        Race,
                        "{} both {} and {} {}; pass disjoint slices",
                        plan.label(node),
                        verb(a.mode),
                        verb(b.mode),
                        bytes_of(describe(a.slot), common)
                    ));
                }
            }
            let own = &mut furthest[accesses[at].mode as usize];
            if own.is_none_or(|it| accesses[it].range().end < accesses[at].range().end) {
                *own = Some(at);
            }
        }
    }
    Ok(())
}

fn check_between(plan: &Plan, order: &Order, describe: Describe) -> Result<()> {
    let mut touches = Touches::new(plan, 0..plan.accesses.len(), |mode| mode);
    for node in 0..plan.len() as u32 {
        let accesses = plan.access_span(node as usize);
        for access in accesses.clone() {
            let mut unordered = None;
            touches.find_conflicts(access, |earlier| {
                if !order.precedes(earlier, node) {
                    unordered = unordered.max(Some(earlier));
                }
            });
            if let Some(earlier) = unordered {
                return Err(race(plan, [earlier, node], access, describe));
            }
        }
        accesses.for_each(|access| touches.note(access, node, order));
    }
    Ok(())
}

fn verb(mode: Mode) -> &'static str {
    match mode {
        Mode::Read | Mode::RawRead => "reads",
        Mode::Write | Mode::RawWrite => "writes",
        Mode::Atomic => "atomically updates",
    }
}

fn bytes_of((noun, base): (&str, u64), Range { start, end }: Range<u64>) -> String {
    match base {
        0 => format!("one {noun}"),
        _ => format!("bytes {}..{} of one {noun}", start - base, end - base),
    }
}

/// The first bytes that two accesses of one allocation share.
fn common_bytes(plan: &Plan, accesses: [usize; 2]) -> Option<Range<u64>> {
    let pieces = Pieces::of(plan, &accesses);
    let [ours, theirs] = accesses.map(|access| Vec::from_iter(pieces.rows(plan, access)));
    ours.iter().find_map(|row| {
        let next = theirs.partition_point(|it| it.end <= row.start);
        overlap(row, theirs.get(next)?)
    })
}

/// The error for an `access` of the later of two `nodes` that conflicts with one of the earlier.
#[cold]
fn race(plan: &Plan, nodes: [u32; 2], access: usize, describe: Describe) -> Error {
    let second = &plan.accesses[access];
    let clash = plan.access_span(nodes[0] as usize).find_map(|at| {
        let first = &plan.accesses[at];
        let may_clash = first.slot == second.slot && conflict(first.mode, second.mode);
        let common = may_clash.then(|| common_bytes(plan, [at, access]))??;
        Some((first.mode, common))
    });
    let (first_mode, common) = clash.unwrap_or((Mode::Write, second.range()));
    let [earlier, later] = nodes.map(|node| plan.label(node as usize));
    let wait = match earlier.parting_streams(&later) {
        Some((from, to)) => format!("`wait!({to}, record!({from}));`"),
        None => "a `wait!`".to_owned(),
    };
    error!(
        Race,
        "race: {earlier} {} {}, which {later} {}, and nothing orders the two; put {wait} between \
         them, or give each its own",
        verb(first_mode),
        bytes_of(describe(second.slot), common),
        verb(second.mode)
    )
}
