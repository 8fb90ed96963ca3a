//! What the CUDA executors ask of the driver, seen through a stand-in for it.

#![cfg(target_os = "linux")]

mod building;
mod changing_sizes;
mod collectives;
mod exclusion;
mod fences;
mod library_calls;
mod lowering;
mod memory;
mod modules;
mod patching;
mod programs;
#[path = "../support/stand_in/mod.rs"]
mod stand_in;
mod tuning;
