//! Kernels: their declarations, loading and twins.

pub(crate) mod builtin;
mod declaration;
mod function;
mod geometry;
mod load;
mod signature_check;
mod symbol;
mod table;
mod twin;

pub use declaration::{
    Code, Declaration, Module, Parameter, Passing, Signature, Variable, const_pointer, mut_pointer,
    value,
};
pub use geometry::Dim;
pub use symbol::Symbol;
pub use twin::{Atomic, TwinArguments};

pub(crate) use function::Function;
pub(crate) use geometry::Request;
pub(crate) use table::Kernels;
