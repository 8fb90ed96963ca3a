//! The kernel compiler of `graph-runtime`, which is the crate to depend on. The two are released
//! together, and nothing here is stable API.
//!
//! A [`Unit`] is CUDA C++, PTX or a cubin, with the [`Signature`]s that Rust declares for it.
//! [`Unit::compile`] turns it into an [`Image`] for the driver to load, in three steps:
//!
//! 1. Source becomes PTX, with generated C++ that compares each kernel with its declaration. The
//!    result is kept on disk.
//! 2. Each wanted kernel is found in the PTX by its C++ name, and its parameters' sizes are checked.
//! 3. The [`ptx`] rewriter adds the variants that programmatic edges need.
//!
//! No step needs a GPU or the driver.
//!
//! ```
//! use graph_compile::{Code, Edges, Unit};
//!
//! let ptx = ".version 8.0 .target sm_90 .address_size 64 .visible .entry _Z4idlev() { ret; }";
//! let image = Unit::undeclared("example", Code::Ptx(ptx), &["idle"]).compile(90)?;
//! assert_eq!(image.kernels[0].symbol, "_Z4idlev");
//! assert!(matches!(image.kernels[0].edges, Edges::Variant { .. }));
//! # Ok::<(), graph_compile::Error>(())
//! ```

// A module that needs `unsafe` says so at its top, with the reason.
#![deny(unsafe_code)]

pub mod ptx;
pub mod toolkit;

mod edges;
mod error;
mod image;
mod initializer;
mod names;
mod nvcc;
mod nvrtc;
mod signature;
mod source;
mod target;
mod types;
mod unit;

pub use edges::Edges;
pub use error::{Error, ErrorKind};
pub use image::{CompiledKernel, Image};
pub use signature::{DeclaredEdges, Parameter, Signature, Variable};
pub use source::Text;
pub use types::{Field, Type, field_offset, struct_align};
pub use unit::{Code, Unit, Wanted};
