//! The graph backend: explicit nodes, instantiated once, patched and relaunched.

mod backend;
mod build;
mod captures;
mod direct;
mod instance;
mod nodes;
mod prefetch;
mod update;

pub(super) use backend::GraphBackend;
pub(super) use build::Overlap;
pub(super) use captures::{Calls, Captures};
pub(super) use instance::{Instance, Setting};
pub(super) use update::Refusal;
