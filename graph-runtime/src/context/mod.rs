//! What the runtime keeps for a CUDA context and its streams, below buffers and devices.

mod gpu;
mod launch;
mod queue;
mod releases;
mod sleep;

pub use launch::Launch;

pub(crate) use gpu::{Gpu, Place};
pub(crate) use launch::Outcome;
pub(crate) use queue::{BufferReuse, Keep, Queue, SubmissionId};
