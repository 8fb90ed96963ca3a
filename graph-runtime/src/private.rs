//! What the macros' output and this workspace's tests use. Nothing here is public API.

#[path = "private/raw.rs"]
mod raw;

pub use raw::{RawCall, RawConfig, RawStream};

pub use crate::driver::Hold;
pub use crate::executor::every_turn;
pub use crate::kernel::builtin::{BASIC, CONDITIONS};
pub use crate::kernel::{
    Argument, Atomic, Declaration, Module, Packer, Twin, TwinArguments, field_layout, node_words,
    pointer, value, variable,
};
pub use crate::memory::Value;
pub use crate::operation::{Call, binder, len_of, new_kernel, unmet};
pub use crate::plan::Site;
pub use crate::record::{CallTypes, Recorder, case, fallible_graph_function, graph_function};
pub use Result::{Err, Ok};
pub use graph_compile::{
    Code, DeclaredEdges, Parameter, Signature, Text, Type, Variable, field_offset, struct_align,
};

use crate::graph::Graph;

/// For tests: see `Runner::dictate_candidate`.
pub fn dictate_candidate(graph: &mut Graph, name: &str) {
    graph.recorder_mut().engine.runner.dictate_candidate(name);
}

/// For tests: see `Runner::assume_driver`.
pub fn assume_driver(graph: &mut Graph, version: i32) {
    graph.recorder_mut().engine.runner.assume_driver(version);
}

/// The traits whose methods generated code calls. Where two have one method, the first applies if
/// it can, because it needs no extra reference.
pub mod probes {
    use crate::error::{BoxedError, Error, ErrorKind};

    /// Makes `&mut x` work also where `x` is a `&mut` that is not declared `mut`.
    pub trait Reborrow {
        /// The same exclusive borrow.
        #[inline(always)]
        fn reborrow_mut(&mut self) -> &mut Self {
            self
        }
    }

    impl<T: ?Sized> Reborrow for T {}

    /// Keeps a body's error as a value.
    pub trait KeepsError: Into<BoxedError> {
        /// The conversion.
        fn error_conversion(&self) -> fn(Self) -> Error {
            |error| Error::returned(ErrorKind::Body, error.into())
        }
    }

    impl<E: Into<BoxedError>> KeepsError for E {}

    /// Keeps the text of an error that is not `Error + Send + Sync`, such as `Box<dyn Error>`.
    pub trait KeepsText<E: std::fmt::Debug> {
        /// The conversion.
        fn error_conversion(&self) -> fn(E) -> Error {
            |error| Error::returned(ErrorKind::Body, format!("{error:?}").into())
        }
    }

    impl<E: std::fmt::Debug> KeepsText<E> for &E {}
}
