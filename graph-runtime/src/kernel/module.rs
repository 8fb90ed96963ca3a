//! [`Module`]: the code behind a `#[cuda_kernels]` block, loaded once for each context.

#![allow(unsafe_code, reason = "a declaration is a promise")]

use super::load::{from_compiler, load};
use super::symbol::Allocation;
use super::{Function, builtin};
use crate::context::{Gpu, Place};
use crate::device::Device;
use crate::driver::{self, code};
use crate::error::{Result, error};
use crate::memory::Storage;
use crate::sync::lock;
use graph_compile::{Code, Edges, Image, Signature, Unit, Variable};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Arc, Mutex};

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
    /// A function, since the user's expression for PTX or a cubin need not be a constant.
    pub(super) code: fn() -> Code<'static>,
    pub(super) dynamic_parallelism: bool,
    pub(super) kernels: &'static [Signature],
    pub(super) variables: &'static [Variable],
}

/// A module in one context. Both lists are in the order of the declarations.
pub(super) struct LoadedModule {
    pub functions: Vec<Arc<Function>>,
    pub variables: Vec<Allocation>,
    /// Keeps the variables where there is no function to do so.
    _module: driver::Module,
}

/// A kernel that keeps plain edges, from [`Module::plain_edges`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainEdges {
    /// Its name in Rust.
    pub kernel: &'static str,
    /// What rules programmatic edges out.
    pub reason: String,
}

impl Module {
    /// # Safety
    /// A cubin is complete, and each variable's layout is that of its element type.
    #[doc(hidden)]
    pub const unsafe fn new(
        path: &'static str,
        code: fn() -> Code<'static>,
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
        let gpu = device.place.gpu();
        gpu.map_or(Ok(()), |gpu| self.loaded_on(gpu).map(drop))
    }

    /// The PTX for a compute capability such as 90. This checks the declarations with no GPU; for
    /// source it needs NVRTC.
    pub fn ptx(&self, architecture: u32) -> Result<String> {
        let ptx = self.compile(architecture)?.ptx;
        ptx.ok_or_else(|| error!(Unsupported, "`{}` is a cubin and has no PTX", self.path))
    }

    /// The kernels whose code keeps them from programmatic edges at a compute capability such as
    /// 90, each with the reason. This needs no GPU; for source it needs NVRTC.
    pub fn plain_edges(&self, architecture: u32) -> Result<Vec<PlainEdges>> {
        let mut plain = Vec::new();
        for (declared, compiled) in self.kernels.iter().zip(self.compile(architecture)?.kernels) {
            if let Edges::Plain(reason) = compiled.edges {
                let kernel = declared.name;
                plain.push(PlainEdges { kernel, reason });
            }
        }
        Ok(plain)
    }

    pub(super) fn unit(&self) -> Unit<'_> {
        Unit {
            path: self.path,
            code: (self.code)(),
            dynamic_parallelism: self.dynamic_parallelism,
            kernels: self.kernels.iter().map(Into::into).collect(),
            variables: self.variables,
            is_builtin: builtin::is_builtin(self),
        }
    }

    fn compile(&self, architecture: u32) -> Result<Image> {
        self.unit().compile(architecture).map_err(from_compiler)
    }

    /// The position of the kernel or variable `name` among the `declared` names.
    pub(super) fn position<'a>(
        &self,
        name: &str,
        mut declared: impl Iterator<Item = &'a str>,
    ) -> Result<usize> {
        let position = declared.position(|declared| declared == name);
        position.ok_or_else(|| error!(Compile, "`{name}` is not declared for `{}`", self.path))
    }

    pub(super) fn loaded_on(&'static self, gpu: &'static Gpu) -> Result<&'static LoadedModule> {
        /// Each has a lock of its own, so that one module's compilation holds up no other.
        type Slot = Arc<Mutex<Option<&'static LoadedModule>>>;
        /// By the addresses of the `Gpu` and of the `Module`.
        static SLOTS: Mutex<BTreeMap<[usize; 2], Slot>> = Mutex::new(BTreeMap::new());
        gpu.context.bind()?;
        let key = [ptr::from_ref(gpu).addr(), ptr::from_ref(self).addr()];
        let slot = lock(&SLOTS).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        match *slot {
            Some(loaded) => Ok(loaded),
            None => Ok(*slot.insert(Box::leak(Box::new(self.load_on(gpu)?)))),
        }
    }

    fn load_on(&self, gpu: &'static Gpu) -> Result<LoadedModule> {
        let loaded = load(&self.unit(), gpu)?;
        let mut variables = Vec::new();
        for (variable, symbol) in self.variables.iter().zip(&loaded.variables) {
            let (file, line) = variable.location;
            let declared = variable.bytes();
            let storage = match loaded.module.global(symbol) {
                Ok((address, bytes)) if bytes == declared => Ok(Storage::Variable(address)),
                Ok((_, bytes)) => Err(error!(
                    Compile,
                    "{file}:{line}: `{symbol}` has {bytes} bytes, but is declared with {declared}; \
                     correct its type"
                )),
                Err(error) if error.driver_code() == Some(code::NOT_FOUND) => Err(error!(
                    Compile,
                    "{file}:{line}: `{}` has no variable `{symbol}`; give its name in `#[name]`",
                    self.path
                )),
                Err(error) => Err(error),
            };
            variables.push(Allocation::new(Place::Gpu(gpu), storage?, variable)?);
        }
        Ok(LoadedModule {
            functions: loaded.functions,
            variables,
            _module: loaded.module,
        })
    }
}
