//! `scratch!`: temporaries, and the memory that a graph keeps for them.
//!
//! Who will use a temporary is not known when it is made, so it gets a [`Provisional`] address, in a
//! slot that refuses every use. When the plan is complete, the temporaries are placed in the arena,
//! and their addresses are replaced. The same body gets the same placement, so nothing is patched.
//!
//! A `#[relaunch]` loop cuts a launch into plans. A temporary that is alive at a cut may have users
//! that have not been recorded yet, so it gets a block to itself.

use super::{Recorder, Writer};
use crate::check::{Demand, Placements, Usage};
use crate::context::Place;
use crate::error::{Error, Result, error};
use crate::memory::{
    Lease, Mode, Plain, Provisional, Region, Registration, SCRATCH_ALIGNMENT, Scratch, Slot,
    Storage, table,
};
use crate::plan::{Access, FirstUse, Mention, Plan, WaitingTable};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

/// Looking at every survivor at every cut would be quadratic in a loop that keeps a temporary from
/// each pass. So beyond a few, they are looked at when so many bytes for each have joined them.
const FEW_SURVIVORS: u64 = 64;
const BYTES_PER_LOOK: u64 = 16;

type SourceLine = &'static (&'static str, u32);

#[derive(Default)]
pub(crate) struct Temporaries {
    /// The slot of the provisional addresses.
    provisional: Option<Arc<Registration>>,
    /// The first `count` belong to the current launch, and the rest are kept for their leases.
    all: Vec<Temporary>,
    count: usize,
    /// Each index below `count` is in one of these: made in the current plan, alive when it was last
    /// looked at in a cut, or free again.
    recent: Vec<usize>,
    survivors: Vec<usize>,
    vacant: BinaryHeap<Reverse<usize>>,
    /// The size of the temporaries that have joined the survivors since those were looked at.
    new_survivor_bytes: u64,
    /// The temporaries that the current plan uses, and for each its index and where it lies.
    pub(super) usage: Usage,
    used: Vec<usize>,
    homes: Vec<Access>,
    placements: Placements,
    arena: Option<Block>,
    /// For temporaries that outlast a cut, by their sizes and addresses.
    spare_blocks: SpareBlocks,
}

type SpareBlocks = BTreeMap<(u64, u64), Block>;

struct Temporary {
    lease: Lease,
    bytes: u64,
    /// How many nodes the current plan had when it was made.
    made_at: u32,
    location: SourceLine,
    own_block: Option<Block>,
    /// Its place in [`Temporaries::used`], if it is there.
    number: usize,
    /// Whether an earlier plan has used it.
    is_carried: bool,
}

struct Block {
    registration: Registration,
    address: u64,
    bytes: u64,
}

impl Block {
    /// Copies and library calls name `provisional` as their allocation, and the driver ties them to
    /// the real one. So they must count as changed, even if the new block has an old address.
    fn new(place: Place, bytes: u64, provisional: &Registration) -> Result<Self> {
        provisional.set_id(table::unique_id());
        let storage = Storage::for_temporaries(place, bytes as usize)?;
        Ok(Self {
            address: storage.address(),
            registration: Registration::new(place, storage, "arena of temporaries")?,
            bytes,
        })
    }
}

impl Temporary {
    fn is_alive(&self) -> bool {
        Arc::strong_count(&self.lease) > 1
    }

    fn padded_bytes(&self) -> u64 {
        self.bytes.max(1).next_multiple_of(SCRATCH_ALIGNMENT as u64)
    }

    /// Takes the smallest spare block that it fills by half or more, or else a new one in place of
    /// one that is too small.
    fn take_block(&mut self, spare: &mut SpareBlocks, place: Place) -> Result<()> {
        let bytes = self.padded_bytes();
        let fitting = spare.range((bytes, 0)..(2 * bytes + 1, 0)).next();
        let too_small = || spare.range(..(bytes, 0)).next_back();
        let key = fitting.or_else(too_small).map(|(&key, _)| key);
        let removed = key.and_then(|key| spare.remove(&key));
        self.own_block = removed.filter(|block| block.bytes >= bytes);
        if self.own_block.is_none() {
            let block = Block::new(place, bytes, &self.lease);
            self.own_block = Some(block.map_err(|error| no_room(Some(self), error))?);
        }
        Ok(())
    }

    fn give_up_block(&mut self, spare: &mut SpareBlocks) {
        if let Some(block) = self.own_block.take() {
            spare.insert((block.bytes, block.address), block);
        }
    }
}

#[cold]
fn locate((file, line): SourceLine, error: Error) -> Error {
    error.at(format_args!("`scratch!` at {file}:{line}"))
}

impl Recorder {
    /// A temporary of `len` elements. It borrows a local of the body, so that it cannot leave that.
    #[inline]
    pub fn scratch<'launch, T: Plain>(
        &mut self,
        _: &'launch (),
        location: SourceLine,
        len: usize,
    ) -> Scratch<'launch, T> {
        const {
            let is_aligned = align_of::<T>() <= SCRATCH_ALIGNMENT;
            assert!(is_aligned, "a temporary is aligned to at most 256 bytes");
        };
        let (lease, index) = self.add_temporary(len, size_of::<T>(), location);
        Scratch::new(lease, index, len)
    }

    #[inline]
    fn add_temporary(
        &mut self,
        len: usize,
        size: usize,
        location: SourceLine,
    ) -> (Option<Lease>, usize) {
        let bytes = len.saturating_mul(size) as u64;
        let temporaries = &mut self.temporaries;
        let vacant = temporaries.vacant.pop();
        let index = vacant.map_or(temporaries.count, |Reverse(index)| index);
        if index == temporaries.all.len() || bytes > Provisional::MAX_BYTES || size == 0 {
            let place = self.engine.device().place;
            if let Err(error) = temporaries.make_room(place, len, size, location) {
                // With a slice of the right length, the body's host code can run to its end.
                let lease = temporaries.provisional.clone().map(Arc::new);
                self.fail(locate(location, error));
                return (lease, 0);
            }
        }
        temporaries.count = temporaries.count.max(index + 1);
        temporaries.recent.push(index);
        let temporary = &mut temporaries.all[index];
        temporary.bytes = bytes;
        temporary.made_at = self.writer.plan.len() as u32;
        temporary.location = location;
        (Some(temporary.lease.clone()), index)
    }

    /// `None` for an inspection, which only works out the offsets.
    fn place_for_temporaries(&self) -> Option<Place> {
        self.inspector.is_none().then(|| self.engine.device().place)
    }

    /// Lists the temporaries that the current plan uses.
    #[inline]
    pub(super) fn find_temporaries(&mut self) -> Result<()> {
        let Some(slot) = self.temporaries.provisional.as_ref().map(|it| it.slot()) else {
            return Ok(());
        };
        self.temporaries.used.clear();
        self.temporaries.usage.mentions.clear();
        if self.writer.claims.unclaim(slot) {
            self.temporaries.find_mentions(&self.writer.plan, slot)?;
        }
        let place_of_cut = self.place_for_temporaries().filter(|_| self.open_loops > 0);
        self.temporaries.find_demands(place_of_cut)
    }

    /// Gives them their memory. If there is no room, the plan stays as it was.
    #[inline]
    pub(super) fn place_temporaries(&mut self) -> Result<()> {
        if self.temporaries.used.is_empty() {
            return Ok(());
        }
        let place = self.place_for_temporaries();
        self.temporaries.place(&mut self.writer, place)
    }

    /// Uploads the tables that hold them, and at a cut ends those that have been dropped.
    #[inline]
    pub(super) fn finish_temporaries(&mut self) -> Result<()> {
        if self.temporaries.provisional.is_none() {
            return Ok(());
        }
        let Writer { plan, claims, .. } = &mut self.writer;
        for WaitingTable { word, access, rows } in plan.waiting_tables.drain(..) {
            let placed = self.kernels.place_table(&plan.accesses[rows])?;
            claims.claim(placed.slot, placed.mode);
            plan.words[word] = placed.address;
            plan.accesses[access] = placed;
        }
        if self.open_loops > 0 {
            self.temporaries.end_dropped();
        }
        Ok(())
    }
}

impl Temporaries {
    /// The size of the memory that is kept.
    pub fn bytes(&self) -> usize {
        let own = self.all.iter().flat_map(|it| &it.own_block);
        let blocks = own.chain(&self.arena).chain(self.spare_blocks.values());
        blocks.map(|block| block.bytes as usize).sum()
    }

    /// Call between launches.
    pub fn release(&mut self) {
        self.arena = None;
        self.spare_blocks.clear();
    }

    #[cold]
    fn make_room(
        &mut self,
        place: Place,
        len: usize,
        size: usize,
        location: SourceLine,
    ) -> Result<()> {
        let provisional = match &mut self.provisional {
            Some(provisional) => provisional,
            absent => {
                let storage = Storage::Borrowed(Provisional::start_of(0));
                let registration = Registration::new(place, storage, "arena of temporaries")?;
                registration.refuse(error!(
                    InvalidArgument,
                    "a temporary has memory only for the operations of its own launch; `copy` it \
                     to a buffer, or use `device.zeros`"
                ));
                absent.insert(Arc::new(registration))
            }
        };
        Storage::check_len(len)?;
        if len.saturating_mul(size) as u64 > Provisional::MAX_BYTES {
            return Err(error!(
                OutOfMemory,
                "{len} elements of {size} bytes do not fit in a temporary, which holds less than \
                 256 GiB; work in smaller parts"
            ));
        }
        if self.count == Provisional::MAX_COUNT {
            return Err(error!(
                Limit,
                "a graph has at most {} temporaries; put `#[relaunch]` on the loop", self.count
            ));
        }
        if self.count == self.all.len() {
            self.all.push(Temporary {
                lease: Arc::new(provisional.clone()),
                bytes: 0,
                made_at: 0,
                location,
                own_block: None,
                number: 0,
                is_carried: false,
            });
        }
        Ok(())
    }

    /// Ends the temporaries of a launch.
    #[inline]
    pub(super) fn end_all(&mut self) {
        for temporary in &mut self.all[..std::mem::take(&mut self.count)] {
            temporary.give_up_block(&mut self.spare_blocks);
        }
        self.recent.clear();
        self.survivors.clear();
        self.vacant.clear();
        self.new_survivor_bytes = 0;
    }

    fn end_dropped(&mut self) {
        let made = self.recent.len();
        if self.survivors.len() as u64 <= FEW_SURVIVORS + self.new_survivor_bytes / BYTES_PER_LOOK {
            self.recent.append(&mut self.survivors);
            self.new_survivor_bytes = 0;
        }
        for (at, index) in self.recent.drain(..).enumerate() {
            let temporary = &mut self.all[index];
            if !temporary.is_alive() {
                temporary.give_up_block(&mut self.spare_blocks);
                self.vacant.push(Reverse(index));
                continue;
            }
            self.survivors.push(index);
            if at < made {
                temporary.made_at = 0;
                self.new_survivor_bytes += temporary.padded_bytes();
            }
        }
    }

    fn find_mentions(&mut self, plan: &Plan, slot: Slot) -> Result<()> {
        let mut node = 0;
        for (at, access) in plan.accesses.iter().enumerate() {
            let place = Provisional::of(access.address).filter(|_| access.slot == slot);
            let Some(Provisional { index }) = place else {
                continue;
            };
            while plan.access_span(node).end <= at {
                node += 1;
            }
            let temporary = self.all[..self.count].get_mut(index);
            let temporary = temporary.ok_or_else(|| plan.stale(node))?;
            if self.used.get(temporary.number) != Some(&index) {
                temporary.number = self.used.len();
                self.used.push(index);
            }
            self.usage.mentions.push(Mention {
                node: node as u32,
                access: at as u32,
                temporary: temporary.number as u32,
            });
        }
        Ok(())
    }

    /// With a `place_of_cut`, the used temporaries that are still alive get blocks of their own.
    fn find_demands(&mut self, place_of_cut: Option<Place>) -> Result<()> {
        self.usage.demands.clear();
        for &index in &self.used {
            let temporary = &mut self.all[index];
            temporary.is_carried = temporary.own_block.is_some();
            if let Some(place) = place_of_cut
                && !temporary.is_carried
                && temporary.is_alive()
            {
                temporary.take_block(&mut self.spare_blocks, place)?;
            }
            let bytes = match temporary.own_block {
                Some(_) => 0,
                None => temporary.padded_bytes(),
            };
            let made_at = temporary.made_at;
            self.usage.demands.push(Demand { bytes, made_at });
        }
        Ok(())
    }

    fn place(&mut self, writer: &mut Writer, place: Option<Place>) -> Result<()> {
        let Writer { plan, claims, .. } = writer;
        let used = || self.used.iter().map(|&index| &self.all[index]);
        let provisional = &self.all[0].lease;
        let placement = self.placements.of(plan, &self.usage)?;
        let held = self.arena.as_ref().map_or(0, |arena| arena.bytes);
        if let Some(place) = place.filter(|_| placement.bytes > held) {
            // The old arena goes first, so that the new one can have its memory. Growing moves every
            // temporary, so the arena grows by more than it must.
            self.arena = None;
            let generous = placement.bytes.max(held + held / 4);
            let mut arena = Block::new(place, generous, provisional);
            if arena.is_err() && generous > placement.bytes {
                arena = Block::new(place, placement.bytes, provisional);
            }
            let largest = used().max_by_key(|it| it.bytes);
            self.arena = Some(arena.map_err(|error| no_room(largest, error))?);
        }
        let mut claim = |block: &Block| {
            claims.claim(block.registration.slot(), Mode::Write);
            (block.registration.slot(), block.address)
        };
        let (arena_slot, arena_address) = match &self.arena {
            Some(arena) => claim(arena),
            None => (provisional.slot(), Provisional::start_of(0)),
        };
        self.homes.clear();
        for (temporary, offset) in used().zip(&placement.offsets) {
            let (slot, address) = match &temporary.own_block {
                Some(block) => claim(block),
                None => (arena_slot, arena_address + offset),
            };
            let len = temporary.bytes as usize;
            let region = Region { address, len, slot };
            self.homes.push(Access::of::<u8>(region, Mode::Write));
        }
        plan.relocate(&self.usage.mentions, &self.homes)?;
        if let Some(Place::Host(_)) = place {
            for &(node, number, has_rivals) in &placement.first_uses {
                let Access { address, bytes, .. } = self.homes[number as usize];
                if !self.all[self.used[number as usize]].is_carried {
                    plan.first_uses.push(FirstUse {
                        node: node as usize,
                        temporary: number,
                        has_rivals,
                        address,
                        bytes: bytes as usize,
                    });
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn no_room(largest: Option<&Temporary>, error: Error) -> Error {
    let error = error.reworded(|reason| {
        format!(
            "no room for the temporaries that are in use at once ({reason}); make them smaller, \
             order their users, or free other memory"
        )
    });
    match largest {
        Some(largest) => locate(largest.location, error),
        None => error,
    }
}
