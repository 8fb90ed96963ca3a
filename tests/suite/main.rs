//! The behaviour of the public API. Most tests run on the host, and, ignored by default, on both
//! CUDA executors. Run the GPU tests with `--ignored --test-threads=1`: some hold the GPU up.

#[macro_use]
mod rig;

mod awaiting;
mod boxed_operations;
mod callbacks;
mod callers_streams;
mod changing_sizes;
mod conditionals;
mod copy_3d;
mod cublas;
mod devices;
mod driver_faults;
mod dropped_operations;
mod early_starts;
mod faults;
mod host_changes;
mod inferred_edges;
mod inspection;
mod interop;
mod kernel_forms;
mod language;
mod launch_attributes;
mod libraries;
mod library_streams;
mod limits;
mod memory;
mod ordering;
mod own_libraries;
mod patches;
mod priorities;
mod probes;
#[path = "../support/process.rs"]
mod process;
mod programmatic_edges;
mod range_races;
mod real_time;
mod refusals;
mod relaunch;
mod resuming;
mod returned_memory;
mod short_arms;
mod short_loops;
mod signals;
mod temporaries;
mod threads;
mod timing;
