//! Running checked plans.
//!
//! Three levels lie between a plan and the driver. The [`cache`] has an entry for each shape, an
//! entry has a [`pool`] for each size of pack, and a pool has an [`executable`] for each set of
//! sizes and buffers that keeps coming back. For every pack, [`route`] chooses between patching an
//! executable, building one, and plain streams, and the [`runner`] runs that choice.

mod cache;
mod callbacks;
mod changes;
mod chooser;
mod engine;
mod executable;
mod graph;
mod history;
mod host;
mod interpreter;
mod pack;
mod pool;
mod progress;
mod route;
mod runner;
mod sketch;
mod streams;
mod submission;
mod tasks;
mod testing;
mod trials;
mod tuner;

pub use history::{Candidate, Stats, Tuning};
pub use testing::every_turn;

pub(crate) use engine::Engine;
