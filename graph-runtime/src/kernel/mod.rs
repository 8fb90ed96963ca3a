//! Kernels: their declarations, loading, calls and twins.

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

pub use call::{Bind, Call, Kernel, Set, Unset, new_kernel};
pub use declaration::{Code, Declaration, Module, Parameter, Passing, Signature, Variable};
pub use geometry::{Dim, Geometry};
pub use symbol::Symbol;
pub use twin::{Atomic, TwinArguments};

pub(crate) use call::{KernelNode, Target};
pub(crate) use function::Function;
pub(crate) use load::LoadedModules;
pub(crate) use symbol::HostSymbols;
pub(crate) use table::Kernels;
