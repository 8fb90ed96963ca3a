//! `device.zeros` in the body of a graph function.
//!
//! Such a buffer is cleared on the device's stream, so the host does not wait. When it is dropped,
//! its block waits here for the next launch's body. That gets the same allocations in the same order,
//! so nothing is patched or captured again.

#![allow(unsafe_code, reason = "it allocates and frees")]

use super::storage::{allocate, clear};
use super::table::{Use, can_fence, forget_uses_by, unique_id};
use super::{Buffer, Plain, Registration, Storage, note_acquired};
use crate::context::{BufferReuse, Gpu, Place, Queue};
use crate::driver::DeviceBlock;
use crate::error::{ErrorKind, Result};
use crate::sync::{here_if, lock};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

const MAX_BYTES: usize = 256 << 20;
const MAX_BLOCKS: usize = 1 << 14;
/// `Device::synchronize` leaves this much, which the driver's pool would take at once anyway.
pub(crate) const TRIVIAL_BYTES: usize = 32 << 20;

/// One for each queue. The spare blocks have no unfinished use on any other.
pub(crate) struct Recycler {
    gpu: &'static Gpu,
    queue: Arc<Queue>,
    spare: Mutex<Spare>,
}

#[derive(Default)]
struct Spare {
    /// By size, and then by the id of the allocation, which is the order in which they were made.
    blocks: BTreeMap<(usize, u64), DeviceBlock>,
    bytes: usize,
}

/// A block that can go back to its recycler.
pub(crate) struct Recyclable {
    pub block: DeviceBlock,
    bytes: usize,
    id: u64,
    home: Weak<Recycler>,
}

impl Recyclable {
    /// Returns the block if it must be freed instead. `uses` are all of its uses.
    pub(super) fn recycle(self, uses: &[Use]) -> Option<DeviceBlock> {
        let is_ordered = |home: &Arc<Recycler>| uses.iter().all(|it| it.is_on(&home.queue));
        let home = self.home.upgrade().filter(is_ordered);
        let Some(home) = home.filter(|_| self.bytes <= MAX_BYTES) else {
            return Some(self.block);
        };
        // Blocks of sizes that never come back must not stay for good.
        home.free_if_above(MAX_BYTES - self.bytes);
        let mut spare = lock(&home.spare);
        spare.bytes += self.bytes;
        spare.blocks.insert((self.bytes, self.id), self.block);
        None
    }
}

impl Recycler {
    pub fn new(gpu: &'static Gpu, queue: &Arc<Queue>) -> Arc<Self> {
        Arc::new(Self {
            gpu,
            queue: queue.clone(),
            spare: Mutex::default(),
        })
    }

    pub fn zeros<T: Plain>(self: &Arc<Self>, len: usize) -> Result<Buffer<T>> {
        let place = Place::Gpu(self.gpu);
        let bytes = Storage::layout(place, std::alloc::Layout::new::<T>(), len)?.size();
        let Some(stream) = self.queue.stream().filter(|_| bytes > 0) else {
            return Buffer::zeros(place, len);
        };
        stream.bind()?;
        note_acquired(bytes);
        let spare = self.take(bytes);
        let is_new = spare.is_none();
        let (id, block) = spare.map_or_else(|| self.allocate(bytes), Ok)?;
        let address = block.0;
        // The clearing counts as using no buffer, so consecutive clearings get no fences.
        let reuse = BufferReuse {
            previous: self.queue.latest(),
            ..Default::default()
        };
        let (submission, issued) = self.queue.submit(reuse, |_| {
            if is_new {
                stream.join(&self.gpu.transfers)?;
            }
            // SAFETY: the stream follows the allocation and every earlier use of the block.
            unsafe { clear(stream, address, bytes) }
        });
        let recyclable = Recyclable {
            block,
            bytes,
            id,
            home: Arc::downgrade(self),
        };
        let storage = Storage::Recyclable(recyclable.into());
        let registration = Registration::new(place, storage, "buffer")?;
        registration.set_id(id);
        registration.note_use(&self.queue, submission);
        // SAFETY: the block has room for `len` elements, and every use follows their clearing.
        issued.map(|()| unsafe { Buffer::from_parts(registration, address, len) })
    }

    fn take(&self, bytes: usize) -> Option<(u64, DeviceBlock)> {
        let mut spare = lock(&self.spare);
        let (&key, _) = spare.blocks.range((bytes, 0)..=(bytes, u64::MAX)).next()?;
        spare.bytes -= bytes;
        Some((key.1, spare.blocks.remove(&key)?))
    }

    fn allocate(&self, bytes: usize) -> Result<(u64, DeviceBlock)> {
        let block = match allocate(self.gpu, bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.free_if_above(0);
                allocate(self.gpu, bytes)
            }
            allocated => allocated,
        };
        Ok((unique_id(), block?))
    }

    /// Frees all spare blocks, if they are more than `bytes` or very many.
    pub fn free_if_above(&self, bytes: usize) {
        let mut spare = lock(&self.spare);
        if spare.bytes <= bytes && spare.blocks.len() < MAX_BLOCKS {
            return;
        }
        let blocks = std::mem::take(&mut *spare).blocks;
        drop(spare);
        let place = Place::Gpu(self.gpu);
        let uses = [Use::new(&self.queue, self.queue.latest(), true)];
        here_if(can_fence(&uses), move || {
            for block in blocks.into_values() {
                // SAFETY: no one else has the block, and only this queue's launches have used it.
                unsafe { Storage::Device(block).free(place, &uses) };
            }
        });
    }
}

impl Drop for Recycler {
    fn drop(&mut self) {
        self.free_if_above(0);
        // The last `Device` of the queue is gone. Its uses of modules' variables would stay in the
        // table for good, and with them a context that its user has dropped.
        if !self.gpu.context.cudarc().is_primary() {
            let queue = self.queue.clone();
            let latest = queue.latest();
            here_if(matches!(queue.poll(latest), Ok(true)), move || {
                if queue.wait(latest).is_ok() {
                    forget_uses_by(&queue);
                }
            });
        }
    }
}
