//! What `#[cuda_kernels]` writes down about each kernel and variable.

#![allow(unsafe_code, reason = "a twin is an unsafe function")]

use super::{Argument, Module, TwinArguments};
use crate::memory::Plain;
use crate::plan::KernelHeader;
use graph_compile::{Parameter, Signature, Variable};
use std::alloc::Layout;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A parameter for which callers pass a `T`.
pub const fn value<T: Argument>(name: &'static str) -> Parameter {
    (name, T::TYPE)
}

/// A parameter for which callers pass a slice of `T`.
pub const fn pointer<T: Plain>(name: &'static str, is_const: bool) -> Parameter {
    let element = &T::TYPE;
    (name, graph_compile::Type::Pointer { is_const, element })
}

/// A variable of `len` elements.
pub const fn variable<T: Plain>(
    name: &'static str,
    cuda_name: &'static str,
    location: (&'static str, u32),
    len: usize,
) -> Variable {
    Variable {
        name,
        cuda_name,
        location,
        element: T::TYPE,
        layout: Layout::new::<T>(),
        len,
    }
}

/// The number of words of a kernel's node.
pub const fn node_words(signature: &Signature) -> usize {
    KernelHeader::WORDS + signature.words()
}

/// One kernel of a module, with its twin.
pub struct Declaration {
    pub(super) module: &'static Module,
    pub(crate) name: &'static str,
    pub(crate) twin: Option<unsafe fn(&mut TwinArguments<'_>)>,
    id: AtomicUsize,
}

impl Declaration {
    /// `name` is the Rust name of one of the module's signatures.
    pub const fn new(module: &'static Module, name: &'static str) -> Self {
        Self {
            module,
            name,
            twin: None,
            id: AtomicUsize::new(0),
        }
    }

    /// Adds the function that stands in on the host.
    pub const fn with_twin(mut self, twin: unsafe fn(&mut TwinArguments<'_>)) -> Self {
        self.twin = Some(twin);
        self
    }

    /// A small number of its own, or 0 before [`Declaration::assign_id`].
    #[inline(always)]
    pub(super) fn id(&self) -> usize {
        self.id.load(Relaxed)
    }

    pub(super) fn assign_id(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        if self.id() == 0 {
            let new = NEXT.fetch_add(1, Relaxed);
            let _ = self.id.compare_exchange(0, new, Relaxed, Relaxed);
        }
        self.id()
    }
}
