//! Buffers, their slices, and the bookkeeping that orders every use of them.

mod buffer;
mod claims;
mod host_access;
mod plain;
mod recycle;
mod scratch;
mod signal;
mod slice;
mod storage;
pub(crate) mod table;
mod visit;

pub use buffer::{Buffer, Pinned};
pub use plain::{Plain, Value};
pub use scratch::Scratch;
pub use signal::{Signal, Word};
pub use slice::{Memory, OnDevice, OnHost, Slice};

pub(crate) use claims::{Claims, Mode};
pub(crate) use recycle::{Recycler, TRIVIAL_BYTES};
pub(crate) use scratch::{Lease, Provisional, SCRATCH_ALIGNMENT};
pub(crate) use slice::Region;
pub(crate) use storage::{Storage, acquired_bytes, note_acquired};
pub(crate) use table::{Registration, Slot};
pub(crate) use visit::Visit;
