//! `__constant__` and `__device__` variables as buffers.

#![allow(unsafe_code, reason = "it makes buffers of variables")]

use super::Module;
use crate::context::Place;
use crate::device::Device;
use crate::error::Result;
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
    /// buffer does not free it. On the host it starts as zeros, whatever the C++ initializer is.
    pub fn on(&self, device: &Device) -> Result<Buffer<T>> {
        let Allocation {
            registration,
            address,
            variable,
        } = self.module.variable_on(device, self.name)?;
        // SAFETY: the size was checked at load, and the element type by the contract of `new`.
        Ok(unsafe { Buffer::from_parts(registration, address, variable.len) })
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
        let address = storage.address();
        Ok(Self {
            registration: Registration::new(place, storage, "symbol")?,
            address,
            variable,
        })
    }
}

impl Module {
    pub(super) fn variable_on(&'static self, device: &Device, name: &str) -> Result<Allocation> {
        let index = self.position(name, self.variables.iter().map(|it| it.name))?;
        if let Some(gpu) = device.place.gpu() {
            return Ok(self.loaded_on(gpu)?.variables[index].clone());
        }
        let variable = &self.variables[index];
        let key = std::ptr::from_ref(variable).addr();
        let mut symbols = lock(&device.host_symbols);
        let Some(registration) = symbols.get(&key).cloned() else {
            let storage = Storage::zeros(device.place, variable.layout, variable.len, false)?;
            let allocation = Allocation::new(device.place, storage, variable)?;
            symbols.insert(key, allocation.registration.clone());
            return Ok(allocation);
        };
        Ok(Allocation {
            address: table::describe(registration.slot()).1,
            registration,
            variable,
        })
    }
}
