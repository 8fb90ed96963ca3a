//! Typed NCCL collectives as nodes. Each rank has its own [`Device`], `Graph` and [`Nccl`].
//!
//! ```no_run
//! # use graph_runtime::prelude::*;
//! use graph_runtime::nccl::{Nccl, Reduction};
//!
//! let device = Device::cuda(0)?;
//! let id = Nccl::unique_id()?; // made by one rank, and sent to the others
//! let nccl = Nccl::new(&device, id, 0, 1)?;
//! let (local, mut total) = (device.upload(&[1.0f32, 2.0])?, device.zeros(2)?);
//! Graph::new(&device).launch(nccl.all_reduce(&mut total, &local, Reduction::Sum))?;
//! # Ok::<(), Error>(())
//! ```

mod api;
mod collectives;
mod communicator;
mod element;
mod transfers;
mod turns;

pub use element::{Element, Reduction};
pub use transfers::Transfer;

use super::{Outcome, invalid};
use crate::library::{Arguments, LibraryCall};
use crate::{Device, Error, ErrorKind, Library};
use api::Api;
use communicator::Communicator;
use cudarc::driver::CudaStream;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// One rank of a communicator. All ranks must launch the same collectives, with the same lengths,
/// in the same order. All else may differ between them: addresses, other nodes, graphs and options.
/// The calls of several communicators on one GPU run one after another, in the order of their
/// launches.
///
/// NCCL requires that ranks capture a collective together, which no rank could promise alone. So
/// its calls are [uncaptured](LibraryCall::uncaptured), and cannot stand under `on_device!`.
#[derive(Clone, Debug)]
pub struct Nccl {
    library: Library<Communicator>,
    rank: usize,
    ranks: usize,
}

impl Nccl {
    /// A name for a new communicator. This process must live until all ranks have joined.
    pub fn unique_id() -> Result<[u8; 128], Error> {
        let api = Api::load()?;
        let mut id = api::UniqueId([0; 128]);
        // SAFETY: the output is valid.
        api.check(unsafe { (api.unique_id)(&mut id) })?;
        Ok(id.0)
    }

    /// Joins the communicator `id` as `rank` of `ranks`, and waits until all have joined. The
    /// [timeout](Self::with_timeout) is ten minutes.
    pub fn new(device: &Device, id: [u8; 128], rank: usize, ranks: usize) -> Result<Self, Error> {
        Self::with_timeout(device, id, rank, ranks, DEFAULT_TIMEOUT)
    }

    /// As [`Nccl::new`]. Joining, each call from when the GPU reaches it, and the drop may each wait
    /// for peers this long. Then the communicator is aborted: the waits for unfinished launches
    /// return an error, and later calls are refused.
    pub fn with_timeout(
        device: &Device,
        id: [u8; 128],
        rank: usize,
        ranks: usize,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let Some(stream) = device.cuda_stream() else {
            let message = "NCCL cannot run on the host; use `Device::cuda`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let place = [check_rank(rank, ranks)?, ranks as c_int];
        let communicator =
            Communicator::join(Api::load()?, stream, id, place, timeout, device.pinned(1)?)?;
        let parent = communicator.parent();
        let library = Library::new(device, communicator)?;
        parent.report_to(library.alarm());
        Ok(Self {
            library,
            rank,
            ranks,
        })
    }

    /// Which rank this is, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// # Safety
    /// As for [`Library::call`].
    unsafe fn call<A: Arguments>(
        &self,
        name: &'static str,
        arguments: A,
        function: fn(&mut Communicator, A::Raw, &CudaStream) -> Outcome,
    ) -> LibraryCall<'_, Communicator, A> {
        // SAFETY: by the caller's promise.
        let call = unsafe { self.library.call(arguments, function) };
        call.uncaptured().named(name)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn check_rank(rank: usize, ranks: usize) -> Result<c_int, Error> {
    match c_int::try_from(ranks) {
        Ok(_) if rank < ranks => Ok(rank as c_int),
        _ => Err(invalid(format!(
            "there is no rank {rank} among {ranks}; ranks count from 0"
        ))),
    }
}
