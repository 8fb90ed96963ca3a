//! What `#[cuda_kernels]` writes down about a block of kernels.

#![allow(unsafe_code, reason = "a declaration is a promise")]

use super::{Argument, TwinArguments};
use crate::device::Device;
use crate::error::{Result, error};
use crate::memory::{Plain, Type};
use crate::plan::KernelHeader;
use std::alloc::Layout;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The code behind one `#[cuda_kernels]` block, which its `module = NAME` option names.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_kernels(module = KERNELS, code = "__global__ void idle() {}")]
/// unsafe extern "C" {
///     safe fn idle();
/// }
///
/// KERNELS.load(&Device::host())?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Module {
    pub(super) path: &'static str,
    pub(super) code: Code,
    pub(super) dynamic_parallelism: bool,
    pub(super) kernels: &'static [Signature],
    pub(super) variables: &'static [Variable],
}

#[derive(Debug)]
#[allow(missing_docs, reason = "only the macros use this")]
pub enum Code {
    Source {
        text: &'static str,
        headers: &'static [(&'static str, &'static str)],
        options: &'static [&'static str],
    },
    Ptx(fn() -> &'static str),
    Cubin(fn() -> &'static [u8]),
}

#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "only the macros use this")]
pub struct Signature {
    pub name: &'static str,
    pub cuda_name: &'static str,
    pub location: (&'static str, u32),
    pub parameters: &'static [Parameter],
    /// The variables that it uses, each with whether it writes them.
    pub variables: &'static [(&'static str, bool)],
    /// The parameters of which only the size is compared with C++.
    pub unchecked: &'static [&'static str],
    pub edges: DeclaredEdges,
}

/// What a declaration says about programmatic edges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclaredEdges {
    /// Nothing, so the kernel gets a variant if it is eligible.
    Unspecified,
    /// `#[plain_edges]`.
    Plain,
    /// `#[programmatic]`, with the parameters that it reads before its wait.
    Own(&'static [&'static str]),
}

/// A name, how it is passed, and the type of the value or of the elements.
pub type Parameter = (&'static str, Passing, Type);

/// A parameter that is passed by value.
pub const fn value<T: Argument>(name: &'static str) -> Parameter {
    (name, Passing::Value, T::TYPE)
}

/// A slice that the kernel only reads.
pub const fn const_pointer<T: Plain>(name: &'static str) -> Parameter {
    (name, Passing::ConstPointer, T::TYPE)
}

/// A slice that the kernel may write.
pub const fn mut_pointer<T: Plain>(name: &'static str) -> Parameter {
    (name, Passing::MutPointer, T::TYPE)
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "only the macros use this")]
pub enum Passing {
    Value,
    ConstPointer,
    MutPointer,
}

#[derive(Debug)]
#[allow(missing_docs, reason = "only the macros use this")]
pub struct Variable {
    pub name: &'static str,
    pub cuda_name: &'static str,
    pub location: (&'static str, u32),
    pub element: Type,
    pub layout: Layout,
    pub len: usize,
}

impl Variable {
    /// A variable of `len` elements.
    pub const fn new<T: Plain>(
        name: &'static str,
        cuda_name: &'static str,
        location: (&'static str, u32),
        len: usize,
    ) -> Self {
        Self {
            name,
            cuda_name,
            location,
            element: T::TYPE,
            layout: Layout::new::<T>(),
            len,
        }
    }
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
            let _ = self
                .id
                .compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        self.id()
    }
}

impl Module {
    /// # Safety
    /// A cubin is complete, and each variable's layout is that of its element type.
    #[doc(hidden)]
    pub const unsafe fn new(
        path: &'static str,
        code: Code,
        dynamic_parallelism: bool,
        kernels: &'static [Signature],
        variables: &'static [Variable],
    ) -> Self {
        Self {
            path,
            code,
            dynamic_parallelism,
            kernels,
            variables,
        }
    }

    /// Compiles, checks and loads the kernels now, instead of at their first launch.
    pub fn load(&'static self, device: &Device) -> Result<()> {
        device
            .place
            .gpu()
            .map_or(Ok(()), |gpu| self.loaded_on(gpu, true).map(drop))
    }

    /// The PTX for a compute capability such as 90. This checks the declarations with no GPU; for
    /// source it needs NVRTC.
    pub fn ptx(&self, architecture: u32) -> Result<String> {
        match self.code {
            Code::Cubin(_) => Err(error!(
                Unsupported,
                "`{}` is a cubin and has no PTX", self.path
            )),
            _ => {
                let compiled = self.unit().image(architecture)?;
                Ok(String::from_utf8_lossy(&compiled.image).into_owned())
            }
        }
    }

    pub(super) fn kernel_index(&self, name: &str) -> Result<usize> {
        let index = self.kernels.iter().position(|kernel| kernel.name == name);
        index.ok_or_else(|| error!(Compile, "`{name}` is not declared for `{}`", self.path))
    }

    pub(super) fn variable_index(&self, name: &str) -> Result<usize> {
        let index = self
            .variables
            .iter()
            .position(|variable| variable.name == name);
        index.ok_or_else(|| error!(Compile, "`{name}` is not declared for `{}`", self.path))
    }
}

impl Signature {
    /// A kernel that uses no variables.
    pub const fn new(
        name: &'static str,
        cuda_name: &'static str,
        location: (&'static str, u32),
        parameters: &'static [Parameter],
    ) -> Self {
        Self {
            name,
            cuda_name,
            location,
            parameters,
            variables: &[],
            unchecked: &[],
            edges: DeclaredEdges::Unspecified,
        }
    }

    /// Sets the variables that it uses.
    pub const fn using(self, variables: &'static [(&'static str, bool)]) -> Self {
        Self { variables, ..self }
    }

    /// Sets the parameters that are marked `#[unchecked]`.
    pub const fn trusting(self, unchecked: &'static [&'static str]) -> Self {
        Self { unchecked, ..self }
    }

    /// Sets what it says about programmatic edges.
    pub const fn with_edges(self, edges: DeclaredEdges) -> Self {
        Self { edges, ..self }
    }

    /// A bit for each access that belongs to one of the `named` parameters. The last bit stands for
    /// all further accesses. Those after a table have no fixed place, so they go together.
    pub(super) fn accesses_of(&self, named: &[&str]) -> u64 {
        let (mut bits, mut next, mut is_fixed) = (0, 0, true);
        for &(name, passing, of) in self.parameters {
            let is_value = passing == Passing::Value;
            is_fixed &= !is_value || of.pointers(true) == 0;
            let count = if is_value { of.pointers(false) } else { 1 };
            let places = if is_fixed {
                next..next + count
            } else {
                next.min(63)..64
            };
            if named.contains(&name) {
                bits = places.fold(bits, |bits, place| bits | 1 << place.min(63));
            }
            next += if is_fixed { count } else { 0 };
        }
        bits
    }

    /// The number of words of this kernel's node.
    pub const fn words(&self) -> usize {
        let (mut words, mut rest) = (KernelHeader::WORDS, self.parameters);
        while let [(_, passing, of), others @ ..] = rest {
            words += match passing {
                Passing::Value => of.size().div_ceil(8),
                _ => 1,
            };
            rest = others;
        }
        words
    }

    /// The number of addresses among its arguments.
    pub const fn slices(&self) -> usize {
        self.pointers(false)
    }

    /// The number of those that are of tables.
    pub const fn tables(&self) -> usize {
        self.pointers(true)
    }

    const fn pointers(&self, only_tables: bool) -> usize {
        let (mut count, mut rest) = (0, self.parameters);
        while let [(_, passing, of), others @ ..] = rest {
            count += match passing {
                Passing::Value => of.pointers(only_tables),
                _ => !only_tables as usize,
            };
            rest = others;
        }
        count
    }

    pub(super) fn parameter_sizes(&self) -> Vec<usize> {
        let size = |&(_, passing, of): &Parameter| {
            if passing == Passing::Value {
                of.size()
            } else {
                8
            }
        };
        self.parameters.iter().map(size).collect()
    }
}
