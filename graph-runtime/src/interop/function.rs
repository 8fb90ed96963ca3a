//! Calling a kernel that cudarc loaded.

use crate::error::{Result, error};
use crate::kernel::{Kernels, Request};
use crate::operation::{Arguments, Bind, Kernel, RecordCall};
use crate::plan::{KernelId, Kind};
use crate::record::{Hook, Node, Writer};
use cudarc::driver::CudaFunction;
use smallvec::SmallVec;

/// A call of a function that was loaded through cudarc; give it a grid and a block like any
/// [`Kernel`]. The number and sizes of the arguments are checked at launch. It keeps plain edges,
/// and its module stays loaded as long as the `Graph` that launched it.
///
/// # Safety
/// - The function belongs to the context of the device that launches it.
/// - The arguments have the kernel's types, and with them and the geometry it stays in bounds.
/// - It touches no other memory, writes only the slices passed as `&mut`, and launches no kernels.
#[track_caller]
pub unsafe fn call_function<'a>(
    function: &'a CudaFunction,
    arguments: impl Arguments + 'a,
) -> Kernel<impl Bind + 'a> {
    let find = |kernels: &mut Kernels| kernels.index_of_foreign(function);
    undeclared_call("call_function", find, arguments)
}

/// A call of the kernel whose index `find` gives. Outside a graph function it is called `name`.
#[track_caller]
pub(super) fn undeclared_call(
    name: &'static str,
    find: impl FnOnce(&mut Kernels) -> Result<KernelId>,
    arguments: impl Arguments,
) -> Kernel<impl Bind> {
    let write = |request: Request, writer: &mut Writer, kernels: &mut Kernels| {
        let index = find(kernels)?;
        let checked = kernels.check_call(index, &request, &mut writer.plan.shape)?;
        let Some((header, kind)) = checked else {
            return Ok(Kind::Join);
        };
        writer.resources.undeclared_kernels.push(index);
        writer.value(&header);
        let mut given = SmallVec::<[usize; 24]>::new();
        arguments.write(writer, false, &mut |size| given.push(size));
        let function = kernels.entry(index).function.as_ref();
        let sizes = function.map_or(&[][..], |function| &function.sizes);
        if given[..] != *sizes {
            return Err(error!(
                InvalidArgument,
                "the arguments have {given:?} bytes, but the kernel takes {sizes:?}; \
                 correct their number and types"
            ));
        }
        Ok(kind)
    };
    Kernel::new(name, Undeclared(name, write))
}

/// A call's name, and the function that writes its node.
struct Undeclared<F>(&'static str, F);

impl<F: FnOnce(Request, &mut Writer, &mut Kernels) -> Result<Kind>> RecordCall for Undeclared<F> {
    fn record(self, request: Request, hook: Hook<'_>) -> Node {
        let name = hook.name_or(self.0);
        hook.emit(name, |writer, kernels| self.1(request, writer, kernels))
    }
}
