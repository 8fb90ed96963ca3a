//! What the runtime keeps for a CUDA context and its streams, below buffers and devices.

mod failures;
mod fences;
mod gpu;
mod launch;
mod queue;
mod releases;
mod sleep;

pub use launch::Launch;

pub(crate) use failures::Outcome;
pub(crate) use fences::Keep;
pub(crate) use gpu::{Gpu, Place};
pub(crate) use queue::{BufferReuse, Queue, SubmissionId};
