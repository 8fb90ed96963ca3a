//! Kernels: their declarations, loading, calls and twins.

mod bind;
pub(crate) mod builtin;
mod call;
mod declaration;
mod function;
mod geometry;
mod load;
mod signature_check;
mod symbol;
mod table;
mod twin;

pub use bind::{Bind, Call, binder, len_of, new_kernel, unmet};
pub use call::{Kernel, Set, Unset};
pub use declaration::{
    Code, Declaration, Module, Parameter, Passing, Signature, Variable, const_pointer, mut_pointer,
    value,
};
pub use geometry::{Dim, Geometry};
pub use symbol::Symbol;
pub use twin::{Atomic, TwinArguments};

pub(crate) use bind::{KernelNode, launch_of};
pub(crate) use function::Function;
pub(crate) use geometry::Request;
pub(crate) use load::LoadedModules;
pub(crate) use symbol::HostSymbols;
pub(crate) use table::Kernels;
