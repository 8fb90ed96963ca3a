//! Typed calls of NVIDIA's libraries, written with the public API alone.

#![allow(unsafe_code, reason = "they call C libraries")]

#[cfg(feature = "cublas")]
pub mod cublas;
#[cfg(feature = "nccl")]
pub mod nccl;

use crate::{Error, ErrorKind};

/// What a library function returns.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
