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
    Lease, Mode, Plain, Provisional, Registration, SCRATCH_ALIGNMENT, Scratch, Storage, table,
};
use crate::plan::FirstUse;
use std::panic::Location;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Temporaries {
    /// The slot of the provisional addresses.
    provisional: Option<Arc<Registration>>,
    /// The first `count` are the current plan's, and the rest are kept for their leases.
    all: Vec<Temporary>,
    count: usize,
    /// Indices below `count` that are free again since a cut, the lowest last.
    vacant: Vec<usize>,
    demand: Demand,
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
    location: &'static Location<'static>,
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
fn locate(location: &Location<'_>, error: Error) -> Error {
    let (file, line) = (location.file(), location.line());
    error.at(format_args!("`scratch!` at {file}:{line}"))
}

impl Recorder {
    /// A temporary of `len` elements. It borrows a local of the body, so that it cannot leave that.
    #[inline]
    #[track_caller]
    pub fn scratch<'launch, T: Plain>(
        &mut self,
        _: &'launch (),
        len: usize,
    ) -> Scratch<'launch, T> {
        const {
            let is_aligned = align_of::<T>() <= SCRATCH_ALIGNMENT;
            assert!(is_aligned, "a temporary is aligned to at most 256 bytes");
        };
        let (lease, index) = self.add_temporary(len, size_of::<T>(), Location::caller());
        Scratch::new(lease, index, len)
    }

    fn add_temporary(
        &mut self,
        len: usize,
        size: usize,
        location: &'static Location<'static>,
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
        location: &'static Location<'static>,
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
        self.vacant.clear();
        for (index, temporary) in self.all[..self.count].iter_mut().enumerate().rev() {
            temporary.made_at = 0;
            temporary.is_carried = temporary.own_block.is_some();
            if temporary.is_alive() {
                if is_cut {
                    continue;
                }
                // It was forgotten, so its lease will never come back.
                temporary.lease = Arc::new((*temporary.lease).clone());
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
        self.list_demand(writer, slot, place.filter(|_| is_cut))?;
        let placement = self.placements.of(&writer.plan, &self.demand)?;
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
            let largest = self.all[..self.count].iter().max_by_key(|it| it.bytes);
            self.arena = Some(arena.map_err(|error| no_room(largest, error))?);
        }
        let claims = &mut writer.claims;
        let mut start_of = |index: usize| {
            let (block, offset) = match &self.all[index].own_block {
                Some(block) => (Some(block), 0),
                None => (self.arena.as_ref(), placement.offsets[index]),
            };
            let Some(block) = block else {
                return (slot, Provisional::start_of(0) + offset);
            };
            claims.claim(block.registration.slot(), Mode::Write);
            (block.registration.slot(), block.address + offset)
        };
        let plan = &mut writer.plan;
        for uses in self.demand.uses.chunk_by(|a, b| a[0] == b[0]) {
            plan.relocate(uses[0][0] as usize, slot, &mut start_of)?;
        }
        if let Some(Place::Host(_)) = place {
            for &(node, index, has_rivals) in &placement.first_uses {
                let temporary = &self.all[index as usize];
                if !temporary.is_carried {
                    plan.first_uses.push(FirstUse {
                        node: node as usize,
                        temporary: index,
                        has_rivals,
                        address: start_of(index as usize).1,
                        bytes: temporary.bytes as usize,
                    });
                }
            }
        }
        Ok(())
    }

    /// Lists the uses of temporaries. With `cut_on`, those that stay alive get their blocks there.
    fn list_demand(&mut self, writer: &Writer, slot: u32, cut_on: Option<Place>) -> Result<()> {
        let (plan, all) = (&writer.plan, &mut self.all[..self.count]);
        let Demand { temporaries, uses } = &mut self.demand;
        uses.clear();
        let mut node = 0;
        for (at, access) in plan.accesses.iter().enumerate() {
            if access.slot != slot || access.address == 0 {
                continue;
            }
            while plan.access_span(node).end <= at {
                node += 1;
            }
            let is_within = |it: &Provisional| {
                (all.get(it.index)).is_some_and(|known| it.offset + access.bytes <= known.bytes)
            };
            let Some(Provisional { index, .. }) = Provisional::of(access.address).filter(is_within)
            else {
                let error = error!(InvalidArgument, "the temporary is from another launch");
                return Err(error.at(plan.label(node)));
            };
            uses.push([node as u32, index as u32]);
            let temporary = &mut all[index];
            if let Some(place) = cut_on
                && temporary.own_block.is_none()
                && temporary.is_alive()
            {
                let block = take_block(&mut self.spare_blocks, place, temporary);
                let block = block.map_err(|error| no_room(Some(temporary), error))?;
                temporary.own_block = Some(block);
            }
        }
        temporaries.clear();
        temporaries.extend(all.iter().map(|it| match it.own_block {
            Some(_) => [0, it.made_at],
            None => [it.padded_bytes(), it.made_at],
        }));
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
