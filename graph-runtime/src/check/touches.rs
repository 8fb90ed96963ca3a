//! Finding the earlier users of memory that an access conflicts with.
//!
//! A user is a node for the race check, and a statement for the inference of edges. The users on one
//! chain are ordered, so only the latest of each chain matters: if that one precedes a new user, all
//! the earlier ones do. The work for an access grows with the chains that have touched its own
//! bytes, and with the logarithm of everything else.

use super::order::Order;
use super::pieces::Pieces;
use crate::memory::{Mode, Slot};
use crate::plan::Plan;
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ops::Range;

/// The modes that can conflict. Raw pointers are left to the caller.
const MODES: [Mode; 3] = [Mode::Read, Mode::Write, Mode::Atomic];

pub(super) fn conflict(a: Mode, b: Mode) -> bool {
    MODES.contains(&a) && MODES.contains(&b) && (a != b || a == Mode::Write)
}

pub(super) struct Touches<'a> {
    plan: &'a Plan,
    /// The mode that an access counts as.
    effect: fn(Mode) -> Mode,
    /// Those that are only read are left out. The users are kept for each of the [`MODES`].
    allocations: HashMap<Slot, (Pieces, [RangeUsers; MODES.len()])>,
}

impl<'a> Touches<'a> {
    /// `accesses` are the indices of all the accesses that will be noted.
    pub fn new(plan: &'a Plan, accesses: Range<usize>, effect: fn(Mode) -> Mode) -> Self {
        let mut by_slot = Vec::from_iter(accesses.filter(|&at| plan.accesses[at].bytes > 0));
        by_slot.sort_unstable_by_key(|&at| plan.accesses[at].slot.index());
        let changes = |&at: &usize| conflict(effect(plan.accesses[at].mode), Mode::Read);
        let allocations = by_slot
            .chunk_by(|&a, &b| plan.accesses[a].slot == plan.accesses[b].slot)
            .filter(|accesses| accesses.len() > 1 && accesses.iter().any(changes))
            .map(|accesses| {
                let slot = plan.accesses[accesses[0]].slot;
                (slot, (Pieces::of(plan, accesses), Default::default()))
            });
        Self {
            plan,
            effect,
            allocations: allocations.collect(),
        }
    }

    /// Calls `found` with noted users that conflict with an access. The latest of each chain is
    /// among them, and some may come twice.
    pub fn find_conflicts(&self, index: usize, mut found: impl FnMut(u32)) {
        let access = &self.plan.accesses[index];
        let Some((pieces, by_mode)) = self.allocations.get(&access.slot) else {
            return;
        };
        for row in pieces.rows(self.plan, index) {
            let range = pieces.within(&row);
            for (users, mode) in by_mode.iter().zip(MODES) {
                if conflict(mode, (self.effect)(access.mode)) {
                    users.within(&range).for_each(&mut found);
                }
            }
        }
    }

    /// `user` has its chain in `order`, and is no earlier than any user that was noted before.
    pub fn note(&mut self, index: usize, user: u32, order: &Order) {
        let access = &self.plan.accesses[index];
        let effect = (self.effect)(access.mode);
        if let Some(mode) = MODES.iter().position(|&mode| mode == effect)
            && let Some((pieces, by_mode)) = self.allocations.get_mut(&access.slot)
        {
            for row in pieces.rows(self.plan, index) {
                by_mode[mode].note(pieces.len(), &pieces.within(&row), user, order);
            }
        }
    }
}

/// A segment tree over pieces: part `len + n` is piece `n`, and part `n` holds parts `2n` and
/// `2n + 1`. Two ranges overlap exactly when one holds the start of the other, so each part lists
/// the users of both cases. It is empty until its first note.
#[derive(Default)]
struct RangeUsers(Vec<Part>);

/// Each list has the latest user of each chain, in the order of the chains.
#[derive(Clone, Default)]
struct Part {
    covered_by: SmallVec<[u32; 4]>,
    has_start_of: SmallVec<[u32; 4]>,
}

/// The parts that hold a piece, among `len` pieces.
fn parts_around(piece: usize, len: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(len + piece), |&part| (part > 1).then_some(part / 2))
}

/// The fewest parts that make up a range, among `len` pieces.
fn parts_of(range: &Range<usize>, len: usize) -> impl Iterator<Item = usize> + use<> {
    let parents = |level: &Range<usize>| Some(level.start.div_ceil(2)..level.end / 2);
    std::iter::successors(Some(len + range.start..len + range.end), parents)
        .take_while(|level| !level.is_empty())
        .flat_map(|Range { start, end }| {
            let first = (start % 2 == 1).then_some(start);
            first.into_iter().chain((end % 2 == 1).then_some(end - 1))
        })
}

impl RangeUsers {
    fn note(&mut self, len: usize, range: &Range<usize>, user: u32, order: &Order) {
        self.0.resize(2 * len, Part::default());
        let chain = order.chain_of(user);
        let add_to = |users: &mut SmallVec<[u32; 4]>| {
            let place = users.binary_search_by_key(&chain, |&other| order.chain_of(other));
            match place {
                Ok(at) => users[at] = user,
                Err(at) => users.insert(at, user),
            }
        };
        parts_of(range, len).for_each(|part| add_to(&mut self.0[part].covered_by));
        parts_around(range.start, len).for_each(|part| add_to(&mut self.0[part].has_start_of));
    }

    fn within(&self, range: &Range<usize>) -> impl Iterator<Item = u32> {
        let len = self.0.len() / 2;
        let part = |index: usize| self.0.get(index);
        let around = parts_around(range.start, len).map_while(part);
        let inside = parts_of(range, len).map_while(part);
        let covering = around.flat_map(|part| &part.covered_by);
        let starting = inside.flat_map(|part| &part.has_start_of);
        covering.chain(starting).copied()
    }
}
