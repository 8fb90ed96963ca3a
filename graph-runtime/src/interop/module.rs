//! [`RuntimeModule`]: kernels whose code is only known when the program runs.

use super::function::undeclared_call;
use crate::context::Place;
use crate::device::Device;
use crate::error::{Result, error};
use crate::kernel::{Function, Kernels, load};
use crate::operation::{Arguments, Bind, Kernel};
use graph_compile::{Code, Text, Unit};
use std::sync::Arc;

/// Kernels from PTX or CUDA C++ that is made at run time. They get programmatic edges as declared
/// kernels do.
///
/// After this is dropped, each `Graph` that used it lets go of the code at its next launch, and of
/// the executables of the shapes that had it, also prepared ones. A frozen `Graph` keeps both.
///
/// ```no_run
/// # use graph_runtime::{prelude::*, RuntimeModule};
/// let device = Device::cuda(0)?;
/// let source = format!("__global__ void scale(float* x) {{ x[threadIdx.x] *= {}; }}", 3);
/// let module = RuntimeModule::from_source(&device, &source, &["scale"], &[])?;
/// let mut x = device.upload(&[1.0f32, 2.0])?;
/// // SAFETY: the kernel takes one `float*`, and each thread has an element.
/// let call = unsafe { module.call("scale", &mut x) };
/// Graph::new(&device).launch(call.grid(1).block(2))?;
/// assert_eq!(x.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct RuntimeModule {
    place: Place,
    names: Vec<String>,
    functions: Vec<Arc<Function>>,
}

impl RuntimeModule {
    /// Loads the `kernels` of `ptx`, which are given by their C++ names or their linker names.
    pub fn from_ptx(device: &Device, ptx: &str, kernels: &[&str]) -> Result<Self> {
        Self::load(device, "ptx", Code::Ptx(ptx), kernels)
    }

    /// Loads the `kernels` of `source`, such as `scale<float>`, compiled with NVRTC's `options`.
    /// If one of those is the word `nvcc`, nvcc compiles the source with the others.
    pub fn from_source(
        device: &Device,
        source: &str,
        kernels: &[&str],
        options: &[&str],
    ) -> Result<Self> {
        let text = Text {
            text: source,
            headers: &[],
            options,
        };
        Self::load(device, "source", Code::Source(text), kernels)
    }

    fn load(device: &Device, path: &str, code: Code<'_>, kernels: &[&str]) -> Result<Self> {
        let gpu = device.place.gpu().ok_or_else(|| {
            error!(
                Unsupported,
                "a `RuntimeModule` has no twins to run on the host; use `Device::cuda`"
            )
        })?;
        Ok(Self {
            place: device.place,
            names: kernels.iter().map(|&name| name.to_owned()).collect(),
            functions: load(&Unit::undeclared(path, code, kernels), gpu)?.functions,
        })
    }

    /// A call of one of the kernels that were named; give it a grid and a block like any
    /// [`Kernel`]. The number and sizes of the arguments are checked at launch.
    ///
    /// # Safety
    /// - The arguments have the kernel's types, and with them and the geometry it stays in bounds.
    /// - It touches no other memory, and writes only the slices passed as `&mut`.
    #[track_caller]
    pub unsafe fn call<'a>(
        &'a self,
        kernel: &'a str,
        arguments: impl Arguments + 'a,
    ) -> Kernel<impl Bind + 'a> {
        let find = move |kernels: &mut Kernels| {
            let names = &self.names;
            match names.iter().position(|name| name == kernel) {
                Some(at) => kernels.index_of_loaded(self.place, &self.functions[at]),
                None => Err(error!(
                    InvalidArgument,
                    "`{kernel}` is not one of the kernels {names:?} that the module was loaded \
                     with; add it there"
                )),
            }
        };
        undeclared_call("call", find, arguments)
    }
}

impl Drop for RuntimeModule {
    fn drop(&mut self) {
        self.functions.iter().for_each(|it| it.abandon());
    }
}

impl std::fmt::Debug for RuntimeModule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RuntimeModule").field(&self.names).finish()
    }
}
