//! Kernels: their declarations, loading and twins.

mod argument;
pub(crate) mod builtin;
mod declaration;
mod function;
mod geometry;
mod load;
mod module;
mod pointer_tables;
mod symbol;
mod table;
mod twin;

pub use argument::{Argument, Packer, Twin, field_layout};
pub use declaration::{Declaration, node_words, pointer, value, variable};
pub use geometry::Dim;
pub use module::{Module, PlainEdges};
pub use symbol::Symbol;
pub use twin::{Atomic, TwinArguments};

pub(crate) use argument::Table;
pub(crate) use function::Function;
pub(crate) use geometry::Request;
pub(crate) use load::load;
pub(crate) use table::Kernels;
