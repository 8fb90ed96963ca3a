//! Who is about to use which allocation.
//!
//! A Rust borrow ends when its operation is recorded, but the work is submitted later and runs
//! later still. Two records cover that time:
//!
//! - A **claim** lasts from recording until the launch returns. It keeps the memory allocated, and
//!   makes a conflicting use by anyone else an `InUse` error.
//! - A **use** names a submission that touches the allocation. Later work waits for it.
//!
//! A launch goes through three steps, and a `#[relaunch]` loop repeats them for each pack:
//!
//! 1. [`Claims::claim`] sets bits in the launch's **marks**, a byte for each slot of the table. That
//!    takes no lock. The claim is now **pending**: recorded, and not submitted.
//! 2. [`Claims::admit`] checks the pending claims against those of every other **claimant**, and
//!    lists the uses on other queues that the submission must wait for.
//! 3. [`Claims::settle`] turns the pending claims into uses. It also frees **orphans**, which are
//!    buffers that were dropped while a claim on them was pending.
//!
//! The host claims a single allocation with a [`Visit`](super::Visit), as `to_vec` does.
//!
//! Other claimants read the marks under the table's lock. They see every mark that they could
//! conflict with: either the borrow was handed to their thread after the mark was set, or both
//! sides check under the lock before they touch the memory.

use super::Storage;
use super::table::{Allocation, Entry, Slot, Table, Use, table};
use crate::context::{BufferReuse, Place, Queue, SubmissionId};
use crate::error::{Error, Result, error};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// How a node uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Mode {
    Read,
    Write,
    Atomic,
    /// Through `*const T`, which the race check leaves to the caller.
    RawRead,
    /// Through `*mut T`, likewise.
    RawWrite,
}

pub(super) const READ: u8 = 1;
const WRITE: u8 = 2;
/// A write through a shared borrow.
const SHARED_WRITE: u8 = 4;
const USED: u8 = READ | WRITE | SHARED_WRITE;
/// The same three bits, for uses that have not been submitted yet.
const PENDING_SHIFT: u32 = 3;
const PENDING: u8 = USED << PENDING_SHIFT;
/// The slot is in the launch's list of marks that were settled before its end.
const LISTED: u8 = 1 << 6;

/// Each has the value of the one bit that it allows.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Restriction {
    Read = READ,
    Signal = SHARED_WRITE,
}

/// Past this many queues, an allocation's readers are polled so that finished ones can go.
const MANY_READERS: usize = 8;

#[inline(always)]
fn pending_bits(mark: u8) -> u8 {
    (mark & PENDING) >> PENDING_SHIFT
}

/// A slot beyond the marks has no claim.
#[inline]
fn mark_at(marks: &[AtomicU8], index: usize) -> u8 {
    marks.get(index).map_or(0, |mark| mark.load(Relaxed))
}

impl Mode {
    #[inline(always)]
    pub(super) fn bit(self) -> u8 {
        match self {
            Self::Read | Self::RawRead => READ,
            Self::Write => WRITE,
            Self::Atomic | Self::RawWrite => SHARED_WRITE,
        }
    }
}

pub(super) struct Claimant {
    pub id: u64,
    pub marks: Marks,
}

pub(super) enum Marks {
    Launch(Arc<[AtomicU8]>),
    Visit { slot: Slot, bits: u8 },
}

impl Claimant {
    fn bits(&self, of: Slot) -> u8 {
        match self.marks {
            Marks::Launch(ref marks) => mark_at(marks, of.index()),
            Marks::Visit { slot, bits } if slot == of => bits,
            Marks::Visit { .. } => 0,
        }
    }

    pub fn is_pending(&self, slot: Slot) -> bool {
        self.bits(slot) & PENDING != 0
    }

    /// Clears the mark of a freed slot, so that its next allocation starts unclaimed.
    pub fn forget(&self, slot: Slot) {
        if let Marks::Launch(marks) = &self.marks
            && let Some(mark) = marks.get(slot.index())
        {
            mark.fetch_and(LISTED, Relaxed);
        }
    }
}

impl Table {
    /// Checks that claimant `id` may use `slot` as `bits` say.
    pub(super) fn permit(&mut self, id: u64, slot: Slot, bits: u8) -> Result<&mut Entry> {
        let conflicts = |other: &Claimant| {
            let theirs = other.bits(slot) & USED;
            other.id != id && theirs != 0 && !matches!(theirs | bits, READ | SHARED_WRITE)
        };
        let in_use = self.claimants.iter().any(conflicts);
        let entry = self.entry(slot);
        if in_use || entry.refusal.is_some() || entry.only.is_some_and(|only| only as u8 != bits) {
            return Err(refusal(entry, in_use));
        }
        Ok(entry)
    }

    /// Passes over the slots that need no check and no wait, and returns the rest. Most need none:
    /// only `queue` has used them, and no one else has claims. Those that the submission `previous`
    /// used are added to `in_common`.
    ///
    /// Out of line, like `settle_uncontended`, so that the loop keeps its values in registers.
    #[inline(never)]
    fn skip_uncontended<'a>(
        &mut self,
        slots: &'a [Slot],
        marks: &[AtomicU8],
        (queue, previous): (&Arc<Queue>, SubmissionId),
        in_common: &mut usize,
    ) -> &'a [Slot] {
        if self.claimants.len() != 1 {
            return slots;
        }
        let entries = &mut self.entries[..];
        let mut count = 0;
        let skip = |slot: &Slot| {
            let entry = entries[slot.index()].as_mut()?;
            let forbids = |only| only as u8 != pending_bits(marks[slot.index()].load(Relaxed));
            if entry.refusal.is_some() || entry.has_guests || entry.only.is_some_and(forbids) {
                return None;
            }
            count += usize::from(entry.only_use_on(queue)?.any == previous);
            Some(())
        };
        let skipped = slots.iter().map_while(skip).count();
        *in_common += count;
        &slots[skipped..]
    }

    /// Turns claims into uses by `submission` and ends them, as long as only `queue` has used the slots.
    /// Returns the rest.
    #[inline(never)]
    fn settle_uncontended<'a>(
        &mut self,
        slots: &'a [Slot],
        marks: &[AtomicU8],
        queue: &Arc<Queue>,
        submission: SubmissionId,
    ) -> &'a [Slot] {
        let entries = &mut self.entries[..];
        let settle = |slot: &Slot| {
            let used = entries[slot.index()].as_mut()?.only_use_on(queue)?;
            let mark = &marks[slot.index()];
            used.extend_to(submission, pending_bits(mark.load(Relaxed)) != READ);
            mark.store(0, Relaxed);
            Some(())
        };
        &slots[slots.iter().map_while(settle).count()..]
    }

    pub(super) fn withdraw(&mut self, id: u64) -> Option<Claimant> {
        let index = self.claimants.iter().position(|it| it.id == id)?;
        Some(self.claimants.swap_remove(index))
    }
}

impl Use {
    /// The submission that a new use must follow.
    pub(super) fn submission_before(&self, bits: u8) -> SubmissionId {
        if bits == READ { self.write } else { self.any }
    }
}

/// What the uses on other queues mean for a submission.
#[derive(Default)]
struct Waits {
    after: Vec<(Arc<Queue>, SubmissionId)>,
    /// Uses to poll, so that they can be forgotten.
    readers: Vec<Use>,
}

impl Waits {
    /// Returns 1 if submission `previous` of `queue` is among the uses, and otherwise 0. Without
    /// `bits` the new use waits for none of them.
    fn add(
        &mut self,
        uses: &[Use],
        queue: &Arc<Queue>,
        bits: Option<u8>,
        previous: SubmissionId,
    ) -> usize {
        let mut in_common = 0;
        for used in uses {
            let submission = bits.map_or(SubmissionId::NONE, |bits| used.submission_before(bits));
            if used.is_on(queue) {
                in_common = usize::from(used.any == previous);
            } else if !used.queue.is_known_finished(submission) {
                let mut after = self.after.iter_mut();
                match after.find(|(other, _)| Arc::ptr_eq(other, &used.queue)) {
                    Some((_, latest)) => *latest = submission.max(*latest),
                    None => self.after.push((used.queue.clone(), submission)),
                }
            }
        }
        if uses.len() > MANY_READERS {
            self.readers.push(uses[0].clone());
        }
        in_common
    }
}

impl Entry {
    #[inline(always)]
    fn only_use_on(&mut self, queue: &Arc<Queue>) -> Option<&mut Use> {
        // A single use is always in line, and this saves choosing between two addresses.
        if self.uses.spilled() {
            return None;
        }
        match &mut self.uses[..] {
            [only] if only.is_on(queue) => Some(only),
            _ => None,
        }
    }

    /// Notes a use, and moves out those on other queues that no longer matter, to be dropped after
    /// unlocking.
    #[cold]
    pub(super) fn supersede(
        &mut self,
        queue: &Arc<Queue>,
        submission: SubmissionId,
        bits: u8,
        superseded: &mut Vec<Use>,
    ) {
        self.note_use(queue, submission, bits != READ);
        if self.uses.len() == 1 {
            return;
        }
        for used in std::mem::take(&mut self.uses) {
            // An exclusive write has waited for every other queue.
            let is_over = bits & WRITE != 0 || used.queue.is_known_finished(used.any);
            match is_over && !used.is_on(queue) {
                true => superseded.push(used),
                false => self.uses.push(used),
            }
        }
    }
}

/// The claims of one `Graph`'s current launch.
#[derive(Default)]
pub(crate) struct Claims {
    id: u64,
    marks: Arc<[AtomicU8]>,
    /// The table's clone of `marks` between launches, which saves two atomic operations a launch.
    spare: Option<Claimant>,
    listed: Vec<Slot>,
    pending: Vec<Slot>,
}

/// What a submission has to do before it may run.
pub(crate) struct Admission {
    pub reuse: BufferReuse,
    /// Submissions to other queues that must finish first.
    pub after: Vec<(Arc<Queue>, SubmissionId)>,
    /// The slots of other devices' memory, which only a copy between devices may use.
    pub foreign: Vec<Slot>,
}

impl Claims {
    /// Starts a launch.
    pub fn begin(&mut self) {
        let spare = self.spare.take().map(|spare| spare.marks);
        let marks = spare.unwrap_or_else(|| Marks::Launch(self.marks.clone()));
        let mut table = table();
        self.id = table.new_id();
        table.claimants.push(Claimant { id: self.id, marks });
    }

    /// Identifies the current launch within the process.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether the launch has recorded a write of the allocation so far.
    #[inline]
    pub fn writes(&self, slot: Slot) -> bool {
        mark_at(&self.marks, slot.index()) & (WRITE | SHARED_WRITE) != 0
    }

    #[inline(always)]
    pub fn claim(&mut self, slot: Slot, mode: Mode) {
        let bits = mode.bit() | mode.bit() << PENDING_SHIFT;
        let Some(mark) = self.marks.get(slot.index()) else {
            return self.claim_beyond_marks(slot, mode);
        };
        let old = mark.load(Relaxed);
        if old & bits != bits {
            mark.store(old | bits, Relaxed);
            if old & PENDING == 0 {
                self.pending.push(slot);
            }
        }
    }

    /// Takes back a claim that has never been submitted, and says whether there was one.
    pub fn unclaim(&mut self, slot: Slot) -> bool {
        let mark = self.marks.get(slot.index());
        let Some(mark) = mark.filter(|mark| mark.load(Relaxed) & PENDING != 0) else {
            return false;
        };
        mark.fetch_and(LISTED, Relaxed);
        self.pending.retain(|&pending| pending != slot);
        true
    }

    #[cold]
    fn claim_beyond_marks(&mut self, slot: Slot, mode: Mode) {
        let mut table = table();
        let len = (slot.index() + 64).next_power_of_two();
        let copy = |index| AtomicU8::new(mark_at(&self.marks, index));
        self.marks = (0..len).map(copy).collect();
        let marks = Marks::Launch(self.marks.clone());
        table.withdraw(self.id);
        table.claimants.push(Claimant { id: self.id, marks });
        drop(table);
        self.claim(slot, mode);
    }

    /// Checks the pending claims for a submission to `queue`; an error comes with its slot.
    /// `identify` can look up the id of the allocation in any claimed slot.
    pub fn admit(
        &self,
        place: Place,
        queue: &Arc<Queue>,
        identify: impl FnOnce(&mut dyn FnMut(Slot) -> u64),
    ) -> Result<Admission, (Slot, Error)> {
        let previous = queue.latest();
        let mut in_common = 0;
        let mut waits = Waits::default();
        let mut of_others = Vec::new();
        let mut table = table();
        let mut slots = &self.pending[..];
        while let &[slot, ref rest @ ..] =
            table.skip_uncontended(slots, &self.marks, (queue, previous), &mut in_common)
        {
            slots = rest;
            let bits = pending_bits(self.marks[slot.index()].load(Relaxed));
            let entry = table.permit(self.id, slot, bits).map_err(|it| (slot, it))?;
            if entry.allocation.place != place {
                if entry.allocation.place.gpu().is_some() != place.gpu().is_some() {
                    return Err((slot, foreign(&entry.allocation, place)));
                }
                entry.has_guests = true;
                of_others.extend((!entry.is_portable).then_some(slot));
            }
            let is_ordered = entry.only != Some(Restriction::Signal);
            in_common += waits.add(&entry.uses, queue, is_ordered.then_some(bits), previous);
        }
        identify(&mut |slot| table.entry(slot).allocation.id);
        drop(table);
        for reader in waits.readers {
            let _ = reader.queue.poll(reader.any);
        }
        Ok(Admission {
            reuse: BufferReuse {
                buffers: self.pending.len(),
                in_common,
                previous,
            },
            after: waits.after,
            foreign: of_others,
        })
    }

    /// Turns the pending claims into uses by `submission`, or drops them if nothing was submitted.
    /// With `last`, the launch is over and its claims end.
    pub fn settle(&mut self, queue: &Arc<Queue>, submission: Option<SubmissionId>, last: bool) {
        let mut superseded = Vec::new();
        let mut table = table();
        let marks = &*self.marks;
        let slots = match submission {
            Some(submission) if last => {
                table.settle_uncontended(&self.pending, marks, queue, submission)
            }
            _ => &self.pending,
        };
        for &slot in slots {
            let mark = &marks[slot.index()];
            let old = mark.load(Relaxed);
            if let Some(submission) = submission {
                let entry = table.entry(slot);
                let bits = pending_bits(old);
                match entry.only_use_on(queue) {
                    Some(used) => used.extend_to(submission, bits != READ),
                    None => entry.supersede(queue, submission, bits, &mut superseded),
                }
            }
            if !last && old & LISTED == 0 {
                self.listed.push(slot);
            }
            mark.store(if last { 0 } else { old & USED | LISTED }, Relaxed);
        }
        self.pending.clear();
        if last {
            self.spare = table.withdraw(self.id);
            for slot in self.listed.drain(..) {
                marks[slot.index()].store(0, Relaxed);
            }
        }
        let orphans = table.collect_orphans();
        drop(table);
        orphans.into_iter().for_each(Entry::free);
    }
}

#[cold]
fn refusal(entry: &Entry, in_use: bool) -> Error {
    match &entry.refusal {
        Some(refusal) => refusal.clone(),
        None if in_use => error!(
            InUse,
            "the {} is in use: a graph function that is still running has recorded an operation \
             on it, or another thread is using it; do this after `launch` returns",
            entry.allocation.noun
        ),
        None if entry.only == Some(Restriction::Signal) => error!(
            InvalidArgument,
            "a signal can change at any time, so it only suits `on_device!` and atomic parameters \
             such as `&AtomicU32`; on the host, use its `load` and `store`"
        ),
        None if matches!(entry.allocation.storage, Storage::Lent(..)) => error!(
            InvalidArgument,
            "a `Loan` can only be read; use a `Buffer`, or `write` in a `lend` scope"
        ),
        None => error!(
            InvalidArgument,
            "the slice was lent with `read`; lend it with `write`"
        ),
    }
}

#[cold]
pub(super) fn foreign(allocation: &Allocation, place: Place) -> Error {
    let noun = allocation.noun;
    let theirs = allocation.place;
    let ordinal = |place: Place| Some(place.gpu()?.context.cudarc().ordinal());
    let whose = match ordinal(place).is_some() && ordinal(theirs) == ordinal(place) {
        true => format!("another context of {place} than the one that this runs in"),
        false => format!("another device: it belongs to {theirs}, but this runs on {place}"),
    };
    let or_copy = match noun == "buffer" && ordinal(place).is_some() == ordinal(theirs).is_some() {
        true => ", or `copy` it to a buffer of this device",
        false => "",
    };
    error!(
        InvalidArgument,
        "the {noun} is from {whose}; make it with this `Device` or a fork of it{or_copy}"
    )
}
