//! `scratch!`: temporaries, and the memory that a graph keeps for them.
//!
//! Who will use a temporary is not known when it is made, so it gets a [`Provisional`] address, in a
//! slot that refuses every use. When the plan is complete, the temporaries are placed in the arena,
//! and their addresses are replaced. The same body gets the same placement, so nothing is patched.
//!
//! A `#[relaunch]` loop cuts a launch into plans. A temporary that is alive at a cut may have users
//! that have not been recorded yet, so it gets a block to itself.

use super::{Recorder, Writer};
use crate::check::{Demand, Placements};
use crate::context::Place;
use crate::error::{Error, Result, error};
use crate::memory::{
    Lease, Mode, Plain, Provisional, Region, Registration, SCRATCH_ALIGNMENT, Scratch, Slot,
    Storage, table,
};
use crate::plan::{Access, FirstUse, Plan, WaitingTable};
use std::sync::Arc;

type SourceLine = &'static (&'static str, u32);

#[derive(Default)]
pub(crate) struct Temporaries {
    /// The slot of the provisional addresses.
    provisional: Option<Arc<Registration>>,
    /// The first `count` are the current plan's, and the rest are kept for their leases.
    all: Vec<Temporary>,
    count: usize,
    /// Indices below `count` that are free again since a cut, the lowest last.
    vacant: Vec<usize>,
    demands: Vec<Demand>,
    /// Where each temporary of the current plan lies.
    homes: Vec<Access>,
    /// Whether the launch has been cut, so that temporaries may have blocks.
    was_cut: bool,
    placements: Placements,
    arena: Option<Block>,
    /// For temporaries that outlast a cut.
    spare_blocks: Vec<Block>,
}

struct Temporary {
    lease: Lease,
    bytes: u64,
    /// How many nodes the current plan had when it was made.
    made_at: u64,
    location: SourceLine,
    own_block: Option<Block>,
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
        let (bytes, temporaries) = (len.saturating_mul(size) as u64, &mut self.temporaries);
        let index = temporaries.vacant.pop().unwrap_or(temporaries.count);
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
        let temporary = &mut temporaries.all[index];
        temporary.bytes = bytes;
        temporary.made_at = self.writer.plan.len() as u64;
        temporary.location = location;
        temporary.is_carried = false;
        (Some(temporary.lease.clone()), index)
    }

    /// Gives the current plan's temporaries their memory. An inspection only works out the offsets.
    #[inline]
    pub(super) fn place_temporaries(&mut self) -> Result<()> {
        if self.temporaries.provisional.is_none() {
            return Ok(());
        }
        let place = (self.inspector.is_none()).then(|| self.engine.device().place);
        let is_cut = self.open_loops > 0;
        self.temporaries.place(&mut self.writer, place, is_cut)?;
        let Writer { plan, claims, .. } = &mut self.writer;
        for WaitingTable { word, access, rows } in plan.waiting_tables.drain(..) {
            let placed = self.kernels.place_table(&plan.accesses[rows])?;
            claims.claim(placed.slot, placed.mode);
            (plan.words[word], plan.accesses[access]) = (placed.address, placed);
        }
        if is_cut {
            self.temporaries.reclaim(true);
        }
        Ok(())
    }
}

impl Temporaries {
    /// The size of the memory that is kept.
    pub fn bytes(&self) -> usize {
        let own = self.all.iter().flat_map(|it| &it.own_block);
        let blocks = self.arena.iter().chain(&self.spare_blocks).chain(own);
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
                is_carried: false,
            });
        }
        Ok(())
    }

    /// Ends the temporaries of a plan. At a cut, those that are still alive stay.
    #[inline]
    pub(super) fn reclaim(&mut self, is_cut: bool) {
        if !std::mem::replace(&mut self.was_cut, is_cut) && !is_cut {
            self.count = 0;
            return;
        }
        self.vacant.clear();
        for (index, temporary) in self.all[..self.count].iter_mut().enumerate().rev() {
            temporary.made_at = 0;
            temporary.is_carried = temporary.own_block.is_some();
            if is_cut && temporary.is_alive() {
                continue;
            }
            self.spare_blocks.extend(temporary.own_block.take());
            match index + 1 == self.count {
                true => self.count = index,
                false => self.vacant.push(index),
            }
        }
    }

    fn place(&mut self, writer: &mut Writer, place: Option<Place>, is_cut: bool) -> Result<()> {
        let is_used = |it: &&Arc<Registration>| writer.claims.unclaim(it.slot());
        let Some(provisional) = self.provisional.as_ref().filter(is_used).cloned() else {
            return Ok(());
        };
        let slot = provisional.slot();
        let Writer { plan, claims, .. } = writer;
        if let Some(place) = place.filter(|_| is_cut) {
            self.give_blocks_to_survivors(plan, slot, place)?;
        }
        let all = &self.all[..self.count];
        self.demands.clear();
        self.demands.extend(all.iter().map(|it| match it.own_block {
            Some(_) => [0, it.made_at],
            None => [it.padded_bytes(), it.made_at],
        }));
        let placement = self.placements.of(plan, slot, &self.demands)?;
        let held = self.arena.as_ref().map_or(0, |arena| arena.bytes);
        if let Some(place) = place.filter(|_| placement.bytes > held) {
            // The old arena goes first, so that the new one can have its memory. Growing moves every
            // temporary, so the arena grows by more than it must.
            self.arena = None;
            let generous = placement.bytes.max(held + held / 4);
            let mut arena = Block::new(place, generous, &provisional);
            if arena.is_err() && generous > placement.bytes {
                arena = Block::new(place, placement.bytes, &provisional);
            }
            let largest = all.iter().max_by_key(|it| it.bytes);
            self.arena = Some(arena.map_err(|error| no_room(largest, error))?);
        }
        let mut claim = |block: &Block| {
            claims.claim(block.registration.slot(), Mode::Write);
            (block.registration.slot(), block.address)
        };
        let arena = (self.arena.as_ref()).map_or((slot, Provisional::start_of(0)), &mut claim);
        self.homes.clear();
        self.homes
            .extend(all.iter().zip(&placement.offsets).map(|(it, offset)| {
                let (slot, address) =
                    (it.own_block.as_ref()).map_or((arena.0, arena.1 + offset), &mut claim);
                let len = it.bytes as usize;
                Access::of::<u8>(Region { address, len, slot }, Mode::Write)
            }));
        plan.relocate(&placement.mentions, &self.homes)?;
        if let Some(Place::Host(_)) = place {
            for &(node, index, has_rivals) in &placement.first_uses {
                let Access { address, bytes, .. } = self.homes[index as usize];
                if !all[index as usize].is_carried {
                    plan.first_uses.push(FirstUse {
                        node: node as usize,
                        temporary: index,
                        has_rivals,
                        address,
                        bytes: bytes as usize,
                    });
                }
            }
        }
        Ok(())
    }

    /// Those that the plan uses and that are still alive.
    fn give_blocks_to_survivors(&mut self, plan: &Plan, slot: Slot, place: Place) -> Result<()> {
        let accesses = plan.accesses.iter().filter(|access| access.slot == slot);
        for Provisional { index, .. } in accesses.filter_map(|it| Provisional::of(it.address)) {
            if let Some(temporary) = self.all[..self.count].get_mut(index)
                && temporary.own_block.is_none()
                && temporary.is_alive()
            {
                self.was_cut = true;
                let block = take_block(&mut self.spare_blocks, place, temporary);
                temporary.own_block = Some(block.map_err(|error| no_room(Some(temporary), error))?);
            }
        }
        Ok(())
    }
}

/// The smallest spare block that is large enough, or else a new one in place of one that is not.
fn take_block(spare: &mut Vec<Block>, place: Place, temporary: &Temporary) -> Result<Block> {
    let bytes = temporary.padded_bytes();
    let fitting = (0..spare.len()).filter(|&at| spare[at].bytes >= bytes);
    match fitting.min_by_key(|&at| (spare[at].bytes, spare[at].address)) {
        Some(at) => Ok(spare.swap_remove(at)),
        None => {
            spare.pop();
            Block::new(place, bytes, &temporary.lease)
        }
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
