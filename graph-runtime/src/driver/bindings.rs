//! One clear error where cudarc has chosen bindings for a CUDA before 12.4.
//!
//! No `cfg` tells its choice. But rustc shows the line of a glob import that fails, and then
//! reports none of the other names that are missing.
#![allow(unused_imports, reason = "it only has to resolve")]

#[rustfmt::skip]
use cudarc::driver::sys::CUfunctionLoadingState_enum::*; // CUDA is older than 12.4: build with CUDARC_CUDA_VERSION=13000
