//! The process-wide table of allocations, which a slice finds through its slot.
//!
//! A launch takes the lock three times, and once for each copy within device memory. No driver
//! call and no user's destructor runs under it.

#![allow(unsafe_code, reason = "it decides when memory is freed")]

use super::Storage;
use super::claims::{Claimant, Mode, Restriction};
use super::slice::MAX_SLOTS;
use crate::context::{Place, Queue, SubmissionId};
use crate::error::{Error, Result, error};
use crate::sync::{here_if, in_node, lock};
use cudarc::driver::CudaContext;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(|| {
    Mutex::new(Table {
        entries: vec![Some(Entry::unused())],
        ..Table::default()
    })
});

/// Spares the programs that have no signal a look at the table for each conditional.
static HAS_SIGNALS: AtomicBool = AtomicBool::new(false);

fn too_many_buffers() -> Error {
    let most = MAX_SLOTS - 1;
    error!(
        Limit,
        "at most {most} buffers can be alive; use slices of fewer"
    )
}

pub(super) fn table() -> MutexGuard<'static, Table> {
    lock(&TABLE)
}

/// An allocation's place in the table. It is used again once the allocation has been freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Slot(u32);

impl Slot {
    /// For what names no memory. No allocation gets it, and its entry refuses every use.
    pub const UNUSED: Self = Self(0);

    /// Takes back a number from [`Slot::index`].
    #[inline(always)]
    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub(super) struct Table {
    pub entries: Vec<Option<Entry>>,
    vacant: Vec<Slot>,
    /// Slots without an owner, which a running body has recorded and not yet submitted.
    orphans: Vec<Slot>,
    pub claimants: Vec<Claimant>,
    last_id: u64,
}

/// A launch goes through these twice for each of its buffers, so each is one cache line.
#[repr(align(64))]
pub(super) struct Entry {
    /// Nearly always one, which is kept in line to spare a launch a cache miss.
    pub uses: SmallVec<[Use; 1]>,
    /// Why no one may use it.
    pub refusal: Option<Error>,
    /// The one way in which it may be used, if that is restricted.
    pub only: Option<Restriction>,
    /// Whether a use may be by a queue of another place.
    pub has_guests: bool,
    /// Whether every device of its kind, GPU or host, may use it as its own.
    pub is_portable: bool,
    owners: u32,
    pub allocation: Box<Allocation>,
}

/// The part of an [`Entry`] that most launches do not read.
pub(super) struct Allocation {
    /// Never reused for another allocation, unlike slots and addresses.
    pub id: u64,
    pub place: Place,
    pub storage: Storage,
    /// What errors call it, such as "buffer".
    pub noun: &'static str,
    /// Keeps the context alive. A module's variable, which stays in the table for good, has it
    /// only while a buffer names it too.
    context: Option<Arc<CudaContext>>,
}

/// The latest submissions of one queue that use an allocation.
#[derive(Clone)]
pub(crate) struct Use {
    pub queue: Arc<Queue>,
    pub any: SubmissionId,
    pub write: SubmissionId,
}

impl Use {
    pub(super) fn new(queue: &Arc<Queue>, any: SubmissionId, writes: bool) -> Self {
        let queue = queue.clone();
        let write = if writes { any } else { SubmissionId::NONE };
        Self { queue, any, write }
    }

    #[inline(always)]
    pub(crate) fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }

    #[inline(always)]
    pub(super) fn extend_to(&mut self, submission: SubmissionId, writes: bool) {
        self.any = self.any.max(submission);
        if writes {
            self.write = self.write.max(submission);
        }
    }
}

/// Whether this thread can get events for `uses` without blocking.
pub(super) fn can_fence(uses: &[Use]) -> bool {
    !in_node() && !uses.iter().any(|it| it.queue.is_behind_issuer(it.any))
}

impl Entry {
    fn new(allocation: Allocation) -> Self {
        Self {
            allocation: Box::new(allocation),
            uses: SmallVec::new(),
            only: None,
            is_portable: false,
            has_guests: false,
            refusal: None,
            owners: 1,
        }
    }

    /// The entry of [`Slot::UNUSED`]. Only a lent slice that got no slot is ever looked up there.
    fn unused() -> Self {
        let mut entry = Self::new(Allocation {
            id: 0,
            place: Place::Host(u64::MAX),
            storage: Storage::Borrowed(0),
            noun: "lent slice",
            context: None,
        });
        entry.refusal = Some(too_many_buffers());
        entry
    }

    pub fn note_use(&mut self, queue: &Arc<Queue>, submission: SubmissionId, writes: bool) {
        match self.uses.iter_mut().find(|used| used.is_on(queue)) {
            Some(used) => used.extend_to(submission, writes),
            None => self.uses.push(Use::new(queue, submission, writes)),
        }
    }

    /// Call without the table's lock.
    pub fn free(self) {
        here_if(can_fence(&self.uses), move || {
            let allocation = *self.allocation;
            // SAFETY: an entry leaves the table only when it has no owner and no pending claim, so
            // every use is in the list and no slice of it is left.
            unsafe { allocation.storage.free(allocation.place, &self.uses) };
        });
    }
}

impl Table {
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    #[inline(always)]
    pub fn entry(&mut self, slot: Slot) -> &mut Entry {
        let entry = self.entries[slot.index()].as_mut();
        entry.expect("a slot stays occupied while it has an owner or a pending claim")
    }

    fn is_pending(&self, slot: Slot) -> bool {
        self.claimants.iter().any(|it| it.is_pending(slot))
    }

    fn remove(&mut self, slot: Slot) -> Option<Entry> {
        self.claimants.iter().for_each(|it| it.forget(slot));
        self.vacant.push(slot);
        self.entries[slot.index()].take()
    }

    /// Takes out the dropped allocations that nothing is about to submit, for the caller to free.
    pub fn collect_orphans(&mut self) -> Vec<Entry> {
        if self.orphans.is_empty() {
            return Vec::new();
        }
        let orphans = std::mem::take(&mut self.orphans);
        let (pending, free): (Vec<_>, _) =
            orphans.into_iter().partition(|&slot| self.is_pending(slot));
        self.orphans = pending;
        free.into_iter().filter_map(|it| self.remove(it)).collect()
    }
}

/// What errors call the allocation in `slot`, and its first address.
pub(crate) fn describe(slot: Slot) -> (&'static str, u64) {
    let mut table = table();
    let allocation = &table.entry(slot).allocation;
    (allocation.noun, allocation.storage.address())
}

/// How a conditional uses the flag in `slot`. A signal can change while it is tested.
pub(crate) fn flag_mode(slot: Slot) -> Mode {
    match HAS_SIGNALS.load(Relaxed) && table().entry(slot).only == Some(Restriction::Signal) {
        true => Mode::Atomic,
        false => Mode::Read,
    }
}

pub(crate) fn places<const N: usize>(slots: [Slot; N]) -> [Place; N] {
    let mut table = table();
    slots.map(|slot| table.entry(slot).allocation.place)
}

/// Why the allocation in `slot` cannot be used at `place`.
pub(crate) fn foreign(slot: Slot, place: Place) -> Error {
    super::claims::foreign(&table().entry(slot).allocation, place)
}

pub(crate) fn uses(slot: Slot) -> Vec<Use> {
    table().entry(slot).uses.to_vec()
}

/// Forgets the uses of modules' variables by `queue`, which have all finished.
pub(super) fn forget_uses_by(queue: &Arc<Queue>) {
    for entry in table().entries.iter_mut().flatten() {
        if matches!(entry.allocation.storage, Storage::Variable(_)) {
            entry.uses.retain(|used| !used.is_on(queue));
        }
    }
}

pub(crate) fn unique_id() -> u64 {
    table().new_id()
}

/// Shared ownership of a slot and its storage.
pub(crate) struct Registration {
    slot: Slot,
}

impl Registration {
    pub fn new(place: Place, storage: Storage, noun: &'static str) -> Result<Self> {
        let is_variable = matches!(storage, Storage::Variable(_));
        let context = place.owner().filter(|_| !is_variable);
        let mut table = table();
        let entry = Entry::new(Allocation {
            id: table.new_id(),
            place,
            storage,
            noun,
            context,
        });
        let slot = table.vacant.pop().unwrap_or(Slot::at(table.entries.len()));
        if slot.index() == MAX_SLOTS {
            drop(table);
            entry.free();
            return Err(too_many_buffers());
        }
        match table.entries.get_mut(slot.index()) {
            Some(vacant) => *vacant = Some(entry),
            None => table.entries.push(Some(entry)),
        }
        Ok(Self { slot })
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn note_use(&self, queue: &Arc<Queue>, submission: SubmissionId) {
        table().entry(self.slot).note_use(queue, submission, true);
    }

    /// Makes it count as the allocation `id`: a new one, or the one that had this same block.
    pub fn set_id(&self, id: u64) {
        table().entry(self.slot).allocation.id = id;
    }

    pub fn make_portable(&self) {
        table().entry(self.slot).is_portable = true;
    }

    pub fn make_read_only(&self) {
        table().entry(self.slot).only = Some(Restriction::Read);
    }

    pub fn make_signal(&self) {
        HAS_SIGNALS.store(true, Relaxed);
        self.make_portable();
        table().entry(self.slot).only = Some(Restriction::Signal);
    }

    /// Makes every later use fail with `error`, including one that is already recorded.
    pub fn refuse(&self, error: Error) {
        table().entry(self.slot).refusal.get_or_insert(error);
    }

    /// Makes the entry responsible for freeing the memory that it has only borrowed so far.
    pub fn own(&self, storage: Storage) {
        table().entry(self.slot).allocation.storage = storage;
    }

    /// Passes the address to `take_over`; if that succeeds, dropping this frees nothing.
    pub fn disown<R>(&mut self, take_over: impl FnOnce(u64) -> Result<R>) -> Result<R> {
        let mut locked = table();
        let entry = locked.entry(self.slot);
        if entry.owners > 1 {
            return Err(error!(
                InvalidArgument,
                "a kernel's symbol belongs to its module; copy it"
            ));
        }
        let address = entry.allocation.storage.address();
        drop(locked);
        take_over(address).inspect(|_| self.own(Storage::Borrowed(address)))
    }
}

impl Clone for Registration {
    fn clone(&self) -> Self {
        let mut table = table();
        let entry = table.entry(self.slot);
        // A count that forgotten clones have saturated stays there, and the entry leaks.
        entry.owners = entry.owners.saturating_add(1);
        if entry.allocation.context.is_none() {
            entry.allocation.context = entry.allocation.place.owner();
        }
        Self { slot: self.slot }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut table = table();
        let entry = table.entry(self.slot);
        entry.owners -= u32::from(entry.owners != u32::MAX);
        if entry.owners > 0 {
            let is_unnamed =
                entry.owners == 1 && matches!(entry.allocation.storage, Storage::Variable(_));
            let _context = entry.allocation.context.take_if(|_| is_unnamed);
            return drop(table);
        }
        if table.is_pending(self.slot) {
            return table.orphans.push(self.slot);
        }
        let entry = table.remove(self.slot);
        drop(table);
        entry.into_iter().for_each(Entry::free);
    }
}

#[cfg(test)]
#[path = "../../tests/unit/table.rs"]
mod tests;
