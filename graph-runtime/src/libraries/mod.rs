//! Typed calls of NVIDIA's libraries.

#![allow(unsafe_code, reason = "they call C libraries")]

#[cfg(feature = "cublas")]
pub mod cublas;
#[cfg(feature = "nccl")]
pub mod nccl;
