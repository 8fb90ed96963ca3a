//! Running checked plans: the engine and its cache, and the three backends.

mod backend;
mod cache;
mod callbacks;
mod changes;
mod engine;
mod executable;
mod graph;
mod history;
mod host;
mod interpreter;
mod pack;
mod streams;
mod tasks;

pub use history::{Candidate, Stats, Tuning};

pub(crate) use engine::Engine;
