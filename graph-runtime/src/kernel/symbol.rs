//! `__constant__` and `__device__` variables as buffers.

#![allow(unsafe_code, reason = "it makes buffers of variables")]

use super::Module;
use super::load::from_compiler;
use crate::context::Place;
use crate::device::Device;
use crate::error::{Result, error};
use crate::memory::{Buffer, Plain, Registration, Storage, table};
use crate::sync::lock;
use graph_compile::Variable;
use std::marker::PhantomData;

/// A `__constant__` or `__device__` variable, declared as a `static` in `#[cuda_kernels]`.
///
/// ```
/// # use graph_runtime::prelude::*;
/// #[cuda_kernels(code = "__constant__ float WEIGHTS[3];")]
/// unsafe extern "C" {
///     static WEIGHTS: [f32; 3];
/// }
///
/// let device = Device::host();
/// WEIGHTS.on(&device)?.copy_from_slice(&[0.25, 0.5, 0.25])?;
/// assert_eq!(WEIGHTS.on(&device)?.to_vec()?[1], 0.5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Symbol<T> {
    module: &'static Module,
    name: &'static str,
    element: PhantomData<T>,
}

impl<T: Plain> Symbol<T> {
    /// # Safety
    /// The module declares a variable of this name whose elements are `T`.
    #[doc(hidden)]
    pub const unsafe fn new(module: &'static Module, name: &'static str) -> Self {
        Self {
            module,
            name,
            element: PhantomData,
        }
    }

    /// The variable's memory on `device`. Every call gives the same memory, and dropping the
    /// buffer does not free it.
    ///
    /// It starts with the value of its C++ initializer, on the host too. There, an initializer in
    /// source takes a compiler to read, and one that cannot be read is an error; see [`Self::set`].
    pub fn on(&self, device: &Device) -> Result<Buffer<T>> {
        Ok(Self::buffer(self.module.variable_on(device, self.name)?))
    }

    /// Overwrites the whole variable on `device`, and returns its memory as [`Self::on`] does. The
    /// host then has no need to read the initializer.
    pub fn set(&self, device: &Device, values: &[T]) -> Result<Buffer<T>> {
        let index = self.module.variable_index(self.name)?;
        let len = self.module.variables[index].len;
        if values.len() != len {
            return Err(error!(
                InvalidArgument,
                "`{}` has {len} elements, not {}; give them all, or write a slice of `on(..)`",
                self.name,
                values.len()
            ));
        }
        let mut buffer = Self::buffer(self.module.allocation(device, index, || Ok(Vec::new()))?);
        buffer.copy_from_slice(values)?;
        Ok(buffer)
    }

    fn buffer(found: Allocation) -> Buffer<T> {
        // SAFETY: the size was checked at load, and the element type by the contract of `new`.
        unsafe { Buffer::from_parts(found.registration, found.address, found.variable.len) }
    }
}

#[derive(Clone)]
pub(super) struct Allocation {
    pub registration: Registration,
    pub address: u64,
    pub variable: &'static Variable,
}

impl Allocation {
    pub fn new(place: Place, storage: Storage, variable: &'static Variable) -> Result<Self> {
        Ok(Self {
            address: storage.address(),
            registration: Registration::new(place, storage, "symbol")?,
            variable,
        })
    }
}

impl Module {
    fn variable_index(&self, name: &str) -> Result<usize> {
        self.position(name, self.variables.iter().map(|it| it.name))
    }

    pub(super) fn variable_on(&'static self, device: &Device, name: &str) -> Result<Allocation> {
        let index = self.variable_index(name)?;
        let (file, line) = self.variables[index].location;
        let explain = |error| {
            from_compiler(error).at(format_args!(
                "{file}:{line}: the host cannot tell what `{name}` starts as, so first give it \
                 its value with `{name}.set(&device, ..)`"
            ))
        };
        let initializer = || self.unit().initial_bytes(index).map_err(explain);
        self.allocation(device, index, initializer)
    }

    /// On the host, a variable's first use allocates it and asks `initializer` for its first bytes.
    fn allocation(
        &'static self,
        device: &Device,
        index: usize,
        initializer: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Allocation> {
        if let Some(gpu) = device.place.gpu() {
            return Ok(self.loaded_on(gpu)?.variables[index].clone());
        }
        let variable = &self.variables[index];
        let key = std::ptr::from_ref(variable).addr();
        let mut symbols = lock(&device.host_symbols);
        if let Some(registration) = symbols.get(&key).cloned() {
            return Ok(Allocation {
                address: table::describe(registration.slot()).1,
                registration,
                variable,
            });
        }
        let bytes = initializer()?;
        let storage = Storage::zeros(device.place, variable.layout, variable.len, false)?;
        let len = bytes.len().min(variable.bytes());
        if len > 0 {
            // SAFETY: the storage is new host memory of the variable's size, and any bytes are
            // valid as plain data.
            unsafe { (storage.address() as *mut u8).copy_from(bytes.as_ptr(), len) };
        }
        let allocation = Allocation::new(device.place, storage, variable)?;
        symbols.insert(key, allocation.registration.clone());
        Ok(allocation)
    }
}
