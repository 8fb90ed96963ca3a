//! Kernels: their declarations, loading and twins.

mod argument;
pub(crate) mod builtin;
mod declaration;
mod edges;
mod function;
mod geometry;
mod load;
mod names;
mod older_driver;
mod pointer_tables;
mod run_time;
mod source;
mod symbol;
mod table;
mod twin;
mod unit;

pub use argument::{Argument, Packer, Twin, field_layout, field_offset, struct_align};
pub use declaration::{
    Code, Declaration, DeclaredEdges, Module, Parameter, Passing, Signature, Variable,
    const_pointer, mut_pointer, value,
};
pub use edges::PlainEdges;
pub use geometry::Dim;
pub use symbol::Symbol;
pub use twin::{Atomic, TwinArguments};

pub(crate) use argument::Table;
pub(crate) use function::Function;
pub(crate) use geometry::Request;
pub(crate) use run_time::load_undeclared;
pub(crate) use table::Kernels;
