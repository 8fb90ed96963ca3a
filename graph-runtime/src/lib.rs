//! CUDA graphs from ordinary Rust functions.
//!
//! Launching a [`#[cuda_graph]`](macro@cuda_graph) function does what its body would do on plain
//! CUDA streams, with the values of this call. The first launch builds a graph, and later ones
//! patch the nodes that changed. That is much faster where kernels are short.
//!
//! ```
//! use graph_runtime::prelude::*;
//!
//! #[cuda_graph(streams(a, b))]
//! fn step(i: u32, x: &mut Slice<u32>, y: &mut Slice<u32>) {
//!     #[stream(a)]
//!     fill(&mut x, i);
//!     wait!(b, record!(a));
//!     #[stream(b)]
//!     copy(&mut y, &x);
//! }
//!
//! let device = Device::host(); // or Device::cuda(0)?
//! let (mut x, mut y) = (device.zeros(4)?, device.zeros(4)?);
//! let mut graph = Graph::new(&device);
//! graph.launch(step(1, &mut x, &mut y))?; // builds
//! graph.launch(step(2, &mut x, &mut y))?; // patches the fill
//! assert_eq!(y.to_vec()?, [2; 4]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The features `cublas` and `nccl` add typed library calls, `float8` and `num-complex` make those
//! crates' numbers [`Plain`](trait@Plain), and `nvtx` marks launches and builds for NVIDIA's
//! profilers. Builds and fallbacks to plain edges are reported through [`log`].

// A module that needs `unsafe` says so at its top, with the reason.
#![deny(unsafe_code)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("CUDA needs a 64-bit target");

extern crate self as graph_runtime;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
pub mod inspect;
pub mod interop;

mod check;
mod context;
mod device;
mod driver;
mod error;
mod executor;
mod forms;
mod graph;
mod kernel;
#[cfg(any(feature = "cublas", feature = "nccl"))]
mod libraries;
mod lower;
mod memory;
mod operation;
mod options;
mod plan;
mod record;
mod resources;
mod statement;
mod sync;
mod trace;

use graph_compile::ptx;

pub use atomic_float::{AtomicF32, AtomicF64};
pub use cudarc;
pub use graph_macros::{KernelStruct, Plain, cuda_graph, cuda_kernels};
pub use half::{bf16, f16};

pub use context::Launch;
pub use device::Device;
pub use error::{Error, ErrorKind};
pub use executor::Stats;
pub use graph::Graph;
pub use interop::{Loan, RuntimeModule, call_function};
pub use kernel::Module;
#[cfg(feature = "cublas")]
pub use libraries::cublas;
#[cfg(feature = "nccl")]
pub use libraries::nccl;
pub use memory::{Buffer, Memory, OnDevice, OnHost, Pinned, Plain, Scratch, Signal, Slice};
pub use operation::library::Library;
pub use operation::{Pointer, SharedLibrary, Timer};
pub use operation::{callback, checked, copy, copy_2d, copy_3d, fill};
pub use options::{Executor, Options};
pub use plan::Geometry;
pub use record::{BoxedOperation, Event, Operation};

/// The types in what [`#[cuda_kernels]`](macro@cuda_kernels) declares.
pub mod kernels {
    pub use crate::kernel::{Dim, Symbol};
    pub use crate::operation::{Bind, Kernel, Set, Unset};
}

/// What the wrapper of a [`Library`], or a generic [`callback`], needs to name.
pub mod library {
    pub use crate::operation::library::LibraryCall;
    pub use crate::operation::{Alarm, Arguments, Touched};
}

/// What most programs need: `use graph_runtime::prelude::*;`.
pub mod prelude {
    pub use crate::{
        BoxedOperation, Buffer, Device, Error, Event, Graph, OnHost, Operation, Pinned, Plain,
        Slice, bf16, f16,
    };
    pub use crate::{
        callback, copy, copy_2d, copy_3d, cuda_graph, cuda_kernels, fill, on_device, record,
        scratch, wait,
    };
}
