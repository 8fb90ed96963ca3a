//! NCCL's entry points. They are looked up here because cudarc does not try `libnccl.so.2`, the
//! only name that NCCL's run-time packages install, and because its feature would fix the version.

use crate::{Error, ErrorKind, SharedLibrary};
use cudarc::driver::sys::CUstream;
use std::ffi::{CStr, c_char, c_int, c_void};

pub(super) type Raw = *mut c_void;

/// A call that another thread of NCCL is still working on.
pub(super) const IN_PROGRESS: c_int = 7;

#[repr(C)]
pub(super) struct UniqueId(pub [u8; 128]);

/// `ncclConfig_t` as of NCCL 2.18. Later versions fill in the rest.
#[repr(C)]
pub(super) struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: c_int,
    block_counts: [c_int; 3],
    network: *const c_char,
    split_share: c_int,
    traffic_class: c_int,
}

impl Config {
    pub fn new(is_blocking: bool) -> Self {
        const UNSET: c_int = c_int::MIN;
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: 21_800,
            blocking: is_blocking.into(),
            block_counts: [UNSET; 3],
            network: std::ptr::null(),
            split_share: 1,
            traffic_class: UNSET,
        }
    }
}

/// From, to, the count, the type, and a reduction or a root.
type Collective = unsafe extern "C" fn(Raw, Raw, usize, c_int, c_int, Raw, CUstream) -> c_int;
/// The memory, the count, the type and the peer.
type PointToPoint = unsafe extern "C" fn(Raw, usize, c_int, c_int, Raw, CUstream) -> c_int;

pub(super) struct Api {
    pub unique_id: unsafe extern "C" fn(*mut UniqueId) -> c_int,
    pub init_rank: unsafe extern "C" fn(*mut Raw, c_int, UniqueId, c_int, *mut Config) -> c_int,
    pub status: unsafe extern "C" fn(Raw, *mut c_int) -> c_int,
    pub count: unsafe extern "C" fn(Raw, *mut c_int) -> c_int,
    pub split: unsafe extern "C" fn(Raw, c_int, c_int, *mut Raw, *mut Config) -> c_int,
    pub destroy: unsafe extern "C" fn(Raw) -> c_int,
    pub abort: unsafe extern "C" fn(Raw) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    pub all_reduce: Collective,
    pub reduce_scatter: Collective,
    pub broadcast: Collective,
    pub all_gather: unsafe extern "C" fn(Raw, Raw, usize, c_int, Raw, CUstream) -> c_int,
    pub send: PointToPoint,
    pub recv: PointToPoint,
    pub group_start: unsafe extern "C" fn() -> c_int,
    pub group_end: unsafe extern "C" fn() -> c_int,
}

impl Api {
    pub fn load() -> Result<Self, Error> {
        Self::find().map_err(|error| match error.kind() {
            ErrorKind::Unavailable => Error::new(
                ErrorKind::Unavailable,
                format!("NCCL is missing or too old; install NCCL 2.18 or later: {error}"),
            ),
            _ => error,
        })
    }

    fn find() -> Result<Self, Error> {
        // SAFETY: this is NVIDIA's library, and the types are `nccl.h`'s.
        unsafe {
            let library = SharedLibrary::open(&["libnccl.so.2"])?;
            Ok(Self {
                unique_id: library.function("ncclGetUniqueId")?,
                init_rank: library.function("ncclCommInitRankConfig")?,
                status: library.function("ncclCommGetAsyncError")?,
                count: library.function("ncclCommCount")?,
                split: library.function("ncclCommSplit")?,
                destroy: library.function("ncclCommDestroy")?,
                abort: library.function("ncclCommAbort")?,
                error_string: library.function("ncclGetErrorString")?,
                all_reduce: library.function("ncclAllReduce")?,
                reduce_scatter: library.function("ncclReduceScatter")?,
                broadcast: library.function("ncclBroadcast")?,
                all_gather: library.function("ncclAllGather")?,
                send: library.function("ncclSend")?,
                recv: library.function("ncclRecv")?,
                group_start: library.function("ncclGroupStart")?,
                group_end: library.function("ncclGroupEnd")?,
            })
        }
    }

    pub fn check(&self, code: c_int) -> Result<(), Error> {
        if matches!(code, 0 | IN_PROGRESS) {
            return Ok(());
        }
        // SAFETY: NCCL returns a static string for every code.
        let text = unsafe { CStr::from_ptr((self.error_string)(code)) }.to_string_lossy();
        let message = format!("NCCL failed with code {code}: {text}");
        Err(Error::new(ErrorKind::Driver, message))
    }
}
