//! Calling a kernel that cudarc loaded.

use crate::error::{Result, error};
use crate::kernel::{Kernels, Request};
use crate::operation::{Arguments, Bind, Kernel, RecordCall};
use crate::plan::Kind;
use crate::record::{Hook, Node, Writer};
use cudarc::driver::CudaFunction;
use smallvec::SmallVec;

/// A call of a function that was loaded through cudarc; give it a grid and a block like any
/// [`Kernel`]. The number and sizes of the arguments are checked at launch. It keeps plain edges.
///
/// # Safety
/// - The function belongs to the context of the device that launches it.
/// - The arguments have the kernel's types, and with them and the geometry it stays in bounds.
/// - It touches no other memory, writes only the slices passed as `&mut`, and launches no kernels.
pub unsafe fn call_function<'a>(
    function: &'a CudaFunction,
    arguments: impl Arguments + 'a,
) -> Kernel<impl Bind + 'a> {
    Kernel::new(Foreign(function, arguments))
}

struct Foreign<'a, A>(&'a CudaFunction, A);

impl<A: Arguments> Bind for Foreign<'_, A> {}

impl<A: Arguments> RecordCall for Foreign<'_, A> {
    fn record(self, request: Request, hook: Hook<'_>) -> Node {
        let name = hook.name_or("call_function");
        hook.emit(name, |writer, kernels| self.write(request, writer, kernels))
    }
}

impl<A: Arguments> Foreign<'_, A> {
    fn write(self, request: Request, writer: &mut Writer, kernels: &mut Kernels) -> Result<Kind> {
        let index = kernels.index_of_foreign(self.0)?;
        let entry = kernels.entry(index);
        let checked = kernels.check_call(index, &request, &mut writer.plan.shape)?;
        let Some((header, kind)) = checked else {
            return Ok(Kind::Join);
        };
        writer.value(&header);
        let mut given = SmallVec::<[usize; 24]>::new();
        self.1.write(writer, false, &mut |size| given.push(size));
        let sizes = entry
            .function
            .as_ref()
            .map_or(&[][..], |function| &function.sizes);
        if given[..] != *sizes {
            return Err(error!(
                InvalidArgument,
                "the arguments have {given:?} bytes, but the kernel takes {sizes:?}; \
                 correct their number and types"
            ));
        }
        Ok(kind)
    }
}
