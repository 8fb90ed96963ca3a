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

use crate::driver::toolkit;
use crate::error::{Error, Result, error};
use crate::operation::checked;
use crate::{Device, Library, Operation, Plain, Slice};
use cudarc::driver::sys::CUstream;
use half::{bf16, f16};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

/// The element types that NCCL can reduce.
pub trait Element: Plain + sealed::Element {}

mod sealed {
    pub trait Element {
        const DATA_TYPE: std::ffi::c_int;
    }
}

macro_rules! elements {
    ($($name:ident = $code:literal),+) => {$(
        impl Element for $name {}

        impl sealed::Element for $name {
            const DATA_TYPE: c_int = $code;
        }
    )+};
}
elements!(
    i8 = 0,
    u8 = 1,
    i32 = 2,
    u32 = 3,
    i64 = 4,
    u64 = 5,
    f16 = 6,
    f32 = 7,
    f64 = 8,
    bf16 = 9
);

/// How [`Nccl::all_reduce`] combines the ranks' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum = 0,
    /// Their product.
    Product = 1,
    /// The largest.
    Max = 2,
    /// The smallest.
    Min = 3,
    /// Their mean.
    Average = 4,
}

#[repr(C)]
struct UniqueId([u8; 128]);

type Raw = *mut c_void;

/// NCCL's entry points. They are looked up here because cudarc does not try `libnccl.so.2`, the
/// only name that NCCL's run-time packages install, and because its feature would fix the version.
struct Api {
    unique_id: unsafe extern "C" fn(*mut UniqueId) -> c_int,
    init_rank: unsafe extern "C" fn(*mut Raw, c_int, UniqueId, c_int) -> c_int,
    destroy: unsafe extern "C" fn(Raw) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    all_reduce: unsafe extern "C" fn(Raw, Raw, usize, c_int, c_int, Raw, CUstream) -> c_int,
    all_gather: unsafe extern "C" fn(Raw, Raw, usize, c_int, Raw, CUstream) -> c_int,
    broadcast: unsafe extern "C" fn(Raw, Raw, usize, c_int, c_int, Raw, CUstream) -> c_int,
}

impl Api {
    fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        crate::sync::forbid_in_node()?;
        let api = API
            .get_or_init(|| Self::load().map_err(|error| error.to_string()))
            .as_ref();
        api.map_err(|cause| {
            error!(
                Unavailable,
                "NCCL was not found ({cause}); install NCCL 2.10 or later, and put the \
                 folder of libnccl.so.2 in `LD_LIBRARY_PATH`"
            )
        })
    }

    fn load() -> Result<Self, libloading::Error> {
        let path = toolkit::library("libnccl.so.2").unwrap_or_else(|| "libnccl.so.2".into());
        // SAFETY: this is NVIDIA's library, which is never unloaded, and the types are `nccl.h`'s.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(&path)?));
            Ok(Self {
                unique_id: *library.get("ncclGetUniqueId")?,
                init_rank: *library.get("ncclCommInitRank")?,
                destroy: *library.get("ncclCommDestroy")?,
                error_string: *library.get("ncclGetErrorString")?,
                all_reduce: *library.get("ncclAllReduce")?,
                all_gather: *library.get("ncclAllGather")?,
                broadcast: *library.get("ncclBroadcast")?,
            })
        }
    }

    fn check<E: From<Error>>(&self, code: c_int) -> Result<(), E> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: NCCL returns a static string for every code.
        let text = unsafe { CStr::from_ptr((self.error_string)(code)) }.to_string_lossy();
        Err(error!(Driver, "NCCL failed with code {code}: {text}").into())
    }
}

struct Communicator {
    raw: Raw,
    api: &'static Api,
}

// SAFETY: a communicator may be used from any thread, and `Library` lets one do so at a time.
unsafe impl Send for Communicator {}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: we own it, and `Library` has waited for its launches.
        unsafe { (self.api.destroy)(self.raw) };
    }
}

/// One rank of a communicator. All ranks must launch the same collectives, with the same lengths,
/// in the same order.
#[derive(Clone, Debug)]
pub struct Nccl {
    library: Library<Communicator>,
    ranks: usize,
}

impl Nccl {
    /// A name for a new communicator.
    pub fn unique_id() -> Result<[u8; 128]> {
        let (api, mut id) = (Api::get()?, UniqueId([0; 128]));
        // SAFETY: the output is valid.
        api.check::<Error>(unsafe { (api.unique_id)(&mut id) })?;
        Ok(id.0)
    }

    /// Joins the communicator `id` as `rank` of `ranks`, and waits until all have joined.
    pub fn new(device: &Device, id: [u8; 128], rank: usize, ranks: usize) -> Result<Self> {
        let gpu = device.place.gpu().ok_or_else(|| {
            error!(
                Unsupported,
                "NCCL cannot run on the host; use `Device::cuda`"
            )
        })?;
        let count = c_int::try_from(ranks).ok().filter(|_| rank < ranks);
        let count = count.ok_or_else(|| {
            error!(
                InvalidArgument,
                "there is no rank {rank} among {ranks}; ranks count from 0"
            )
        })?;
        let (api, mut raw) = (Api::get()?, std::ptr::null_mut());
        gpu.context.bind()?;
        // SAFETY: the output is valid, and the context that selects the GPU is current.
        api.check::<Error>(unsafe {
            (api.init_rank)(&mut raw, count, UniqueId(id), rank as c_int)
        })?;
        Ok(Self {
            library: Library::new(device, Communicator { raw, api })?,
            ranks,
        })
    }

    /// Sets every rank's `to` to the reduction of all ranks' `from`, which has the same length.
    pub fn all_reduce<'a, T: Element>(
        &'a self,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
        reduction: Reduction,
    ) -> impl Operation + 'a {
        checked("all_reduce", move || {
            let has_work = check_lengths(to.len(), from.len(), 1)?;
            // SAFETY: NCCL reads `from` and writes `to`, both of this length, on the given stream.
            let call = unsafe {
                self.library.call(
                    (to, from, reduction as c_int),
                    |&mut Communicator { raw, api }, (to, from, reduction), stream| {
                        let (send, receive) = (from.as_ptr().cast(), to.as_ptr().cast());
                        api.check((api.all_reduce)(
                            send,
                            receive,
                            from.len(),
                            T::DATA_TYPE,
                            reduction,
                            raw,
                            stream.cu_stream(),
                        ))
                    },
                )
            };
            Ok(has_work.then(|| call.named("all_reduce")))
        })
    }

    /// Sets every rank's `to` to all ranks' `from`, one after another in the order of the ranks.
    pub fn all_gather<'a, T: Element>(
        &'a self,
        to: &'a mut Slice<T>,
        from: &'a Slice<T>,
    ) -> impl Operation + 'a {
        checked("all_gather", move || {
            let has_work = check_lengths(to.len(), from.len(), self.ranks)?;
            // SAFETY: NCCL reads `from` and writes `to`, which has room for every rank's part.
            let call = unsafe {
                self.library.call(
                    (to, from),
                    |&mut Communicator { raw, api }, (to, from), stream| {
                        let (send, receive) = (from.as_ptr().cast(), to.as_ptr().cast());
                        api.check((api.all_gather)(
                            send,
                            receive,
                            from.len(),
                            T::DATA_TYPE,
                            raw,
                            stream.cu_stream(),
                        ))
                    },
                )
            };
            Ok(has_work.then(|| call.named("all_gather")))
        })
    }

    /// Sets every rank's `data` to that of rank `root`.
    pub fn broadcast<'a, T: Element>(
        &'a self,
        data: &'a mut Slice<T>,
        root: usize,
    ) -> impl Operation + 'a {
        checked("broadcast", move || {
            if root >= self.ranks {
                return Err(error!(
                    InvalidArgument,
                    "there is no rank {root} among {}; ranks count from 0", self.ranks
                ));
            }
            let has_work = !data.is_empty();
            // SAFETY: NCCL touches `data` only, on the given stream.
            let call = unsafe {
                self.library.call(
                    (data, root as c_int),
                    |&mut Communicator { raw, api }, (data, root), stream| {
                        let start = data.as_ptr().cast();
                        api.check((api.broadcast)(
                            start,
                            start,
                            data.len(),
                            T::DATA_TYPE,
                            root,
                            raw,
                            stream.cu_stream(),
                        ))
                    },
                )
            };
            Ok(has_work.then(|| call.named("broadcast")))
        })
    }
}

/// Whether there is anything to send, if the destination is `parts` times as long as the source.
fn check_lengths(to: usize, from: usize, parts: usize) -> Result<bool> {
    match from.saturating_mul(parts) {
        needed if needed == to => Ok(from > 0),
        needed => Err(error!(
            InvalidArgument,
            "the destination has {to} elements, and a source of {from} needs {needed}; \
             slice one side"
        )),
    }
}
