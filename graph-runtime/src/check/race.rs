//! The run-time race check: no two unordered nodes may touch the same bytes in conflicting ways.

use super::latest::LatestNodes;
use super::order::Order;
use super::pieces::Pieces;
use crate::error::{Error, Result, error};
use crate::memory::{Mode, Slot, table};
use crate::plan::{Access, Pitch, Plan};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ops::Range;

/// Only a node with a table of slices has more, as a rule.
const FEW_ACCESSES: usize = 16;

/// Remembers the last two sets of accesses that passed for one shape. Two, so that a program that
/// swaps two buffers at each launch is not checked again.
#[derive(Default)]
pub(crate) struct RaceCheck([Option<CheckedAccesses>; 2]);

#[derive(Default)]
struct CheckedAccesses {
    accesses: Vec<u64>,
    pitches: Vec<Pitch>,
    ends: Vec<[u32; 2]>,
}

impl RaceCheck {
    /// Checks `plan`, unless it touches exactly what a plan that passed did.
    #[inline]
    pub fn check(&mut self, plan: &Plan, order: &Order) -> Result<()> {
        let is_known = |known: &CheckedAccesses| {
            known.accesses == Access::as_words(&plan.accesses)
                && known.pitches == plan.pitches
                && known.ends == plan.ends
        };
        if self.0.iter().flatten().any(is_known) {
            return Ok(());
        }
        (0..plan.len()).try_for_each(|node| check_within(plan, node))?;
        if order.chains() > 1 {
            check_between(plan, order)?;
        }
        self.0.swap(0, 1);
        let known = self.0[0].get_or_insert_default();
        Access::as_words(&plan.accesses).clone_into(&mut known.accesses);
        known.pitches.clone_from(&plan.pitches);
        known.ends.clone_from(&plan.ends);
        Ok(())
    }
}

fn conflict(a: Mode, b: Mode) -> bool {
    use Mode::{Atomic, Read, Write};
    matches!(
        (a, b),
        (Write, Read | Write | Atomic) | (Read | Atomic, Write) | (Read, Atomic) | (Atomic, Read)
    )
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|common| !common.is_empty())
}

/// The borrow checker covers most of this, but not atomic parameters or symbols.
fn check_within(plan: &Plan, node: usize) -> Result<()> {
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
                let (a, b) = (&accesses[at.min(other)], &accesses[at.max(other)]);
                if conflict(a.mode, b.mode)
                    && let Some(common) = overlap(&a.range(), &b.range())
                {
                    let (first, second) = (verb(a.mode), verb(b.mode));
                    let (label, bytes) = (plan.label(node), describe(a.slot, common));
                    return Err(error!(
                        Race,
                        "{label} both {first} and {second} {bytes}; pass disjoint slices"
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

/// For one allocation, chain and mode: the latest node that touched each byte. Nodes of a chain are
/// ordered, so if that one precedes a new node, all the earlier ones do.
struct Track {
    chain: usize,
    mode: Mode,
    latest: u32,
    nodes: LatestNodes,
}

fn check_between(plan: &Plan, order: &Order) -> Result<()> {
    // Allocations that are only read cannot race.
    let written = (plan.accesses.iter()).filter(|access| conflict(access.mode, Mode::Read));
    let mut accesses: HashMap<Slot, Vec<usize>> =
        written.map(|access| (access.slot, Vec::new())).collect();
    for (index, access) in plan.accesses.iter().enumerate() {
        accesses
            .entry(access.slot)
            .and_modify(|list| list.push(index));
    }
    let mut allocations: HashMap<Slot, (Pieces, Vec<Track>)> = (accesses.into_iter())
        .map(|(slot, accesses)| (slot, (Pieces::of(plan, &accesses), Vec::new())))
        .collect();
    for node in 0..plan.len() as u32 {
        let chain = order.chain_of(node);
        for index in plan.access_span(node as usize) {
            let Access { slot, mode, .. } = plan.accesses[index];
            let Some((pieces, tracks)) = allocations.get_mut(&slot) else {
                continue;
            };
            let is_open = |track: &&Track| {
                track.chain != chain
                    && conflict(track.mode, mode)
                    && !order.precedes(track.latest, node)
            };
            for track in tracks.iter().filter(is_open) {
                for row in pieces.rows(plan, index) {
                    let latest = track.nodes.within(&pieces.within(&row));
                    if let Some(other) = latest.filter(|&other| !order.precedes(other, node)) {
                        let is_theirs = |&at: &usize| {
                            (plan.accesses[at].slot, plan.accesses[at].mode) == (slot, track.mode)
                        };
                        let common = (plan.access_span(other as usize).filter(is_theirs))
                            .flat_map(|theirs| pieces.rows(plan, theirs))
                            .find_map(|theirs| overlap(&theirs, &row));
                        let bytes = describe(slot, common.unwrap_or(row));
                        return Err(race(plan, (other, track.mode), (node, mode), &bytes));
                    }
                }
            }
            let own = tracks
                .iter()
                .position(|track| track.chain == chain && track.mode == mode);
            let own = own.unwrap_or_else(|| {
                tracks.push(Track {
                    chain,
                    mode,
                    latest: node,
                    nodes: LatestNodes::new(pieces.len()),
                });
                tracks.len() - 1
            });
            tracks[own].latest = node;
            for row in pieces.rows(plan, index) {
                tracks[own].nodes.note(&pieces.within(&row), node);
            }
        }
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

fn describe(slot: Slot, range: Range<u64>) -> String {
    match table::describe(slot) {
        (noun, 0) => format!("one {noun}"),
        (noun, base) => format!(
            "bytes {}..{} of one {noun}",
            range.start - base,
            range.end - base
        ),
    }
}

#[cold]
fn race(
    plan: &Plan,
    (earlier, first): (u32, Mode),
    (later, second): (u32, Mode),
    bytes: &str,
) -> Error {
    let (earlier, later) = (plan.label(earlier as usize), plan.label(later as usize));
    let wait = match earlier.parting_streams(&later) {
        Some((from, to)) => format!("`wait!({to}, record!({from}));`"),
        None => "a `wait!`".to_owned(),
    };
    error!(
        Race,
        "race: {earlier} {} {bytes}, which {later} {}, and nothing orders the two; put {wait} \
         between them, or give each its own",
        verb(first),
        verb(second)
    )
}
