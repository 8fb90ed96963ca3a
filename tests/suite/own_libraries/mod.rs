//! What someone meets who wraps a library of their own.

mod launchers;
mod real;
mod refusals;
mod state;

use crate::rig::*;
use graph_runtime::cudarc::cublas::{CudaBlas, result::set_stream, sys::cublasSdot_v2};
use graph_runtime::cudarc::driver::result::{
    free_async, malloc_async, memcpy_dtod_async, memset_d8_async,
};
use graph_runtime::cudarc::driver::{CudaStream, sys::CUstream};
use graph_runtime::{Library, Pointer, RuntimeModule, SharedLibrary};
use std::sync::Mutex;

on_every_executor!(
    lists_of_slices_and_a_workspace,
    an_optional_slice_and_a_workspace_that_the_handle_sizes,
    a_query_cannot_use_the_runtime,
    an_alarm_refuses_later_calls
);
on_every_executor!(gpu: a_kernel_gets_a_null_pointer_for_none);

type Issued = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// # Safety
/// The call may write `to` and `scratch`, which is no shorter.
unsafe fn set_through(scratch: u64, to: Pointer<u8>, value: u8, stream: &CudaStream) -> Issued {
    // SAFETY: by the caller's promise.
    unsafe {
        memset_d8_async(scratch, value, to.len(), stream.cu_stream())?;
        Ok(memcpy_dtod_async(
            to.as_ptr() as u64,
            scratch,
            to.len(),
            stream.cu_stream(),
        )?)
    }
}

fn lists_of_slices_and_a_workspace(rig: &Rig) -> Outcome {
    let library = Library::with_workspace(&rig.device, 2, Ok)?;
    let (mut x, mut graph) = (rig.device.zeros::<u8>(5)?, rig.graph());
    for (len, expected) in [(5, [1, 1, 2, 2, 3]), (1, [7, 1, 2, 2, 3])] {
        let (pair, rest) = x[..len].split_at_mut(len.min(2));
        let (second, third) = rest.split_at_mut(rest.len().min(2));
        let list = [pair, second, third]
            .into_iter()
            .filter(|it| !it.is_empty());
        let list: Vec<_> = list.zip(expected[0]..).collect();
        // SAFETY: both functions write the slices, of at most two bytes, and the workspace.
        graph.launch(unsafe {
            let call = library.call(list, |workspace, list, stream| {
                let scratch = workspace.as_ptr() as u64;
                (list.into_iter())
                    .try_for_each(|(to, value)| set_through(scratch, to, value, stream))
            });
            call.twin(|_, list| {
                list.iter()
                    .for_each(|(to, value)| to.as_mut_slice().fill(*value))
            })
        })?;
        assert_eq!(x.to_vec()?, expected);
    }
    Ok(())
}

fn an_optional_slice_and_a_workspace_that_the_handle_sizes(rig: &Rig) -> Outcome {
    /// Copies `from`, or else writes nines through the workspace.
    #[cuda_graph]
    fn copy_or_nines(
        library: &Library<usize>,
        to: &mut Slice<u8>,
        from: Option<&Slice<u8>>,
    ) -> Result<(), Error> {
        let bytes = library.query(|padding| Ok(to.len() + padding))?;
        let mut workspace = scratch!(u8, bytes);
        // SAFETY: both functions read `from`, and write `to` and the workspace, which is longer.
        unsafe {
            let call = library.call(
                (to, from, &mut workspace),
                |_, (to, from, workspace), stream| {
                    let Some(from) = from else {
                        return set_through(workspace.as_ptr() as u64, to, 9, stream);
                    };
                    let [to, start] = [to, from].map(|it| it.as_ptr() as u64);
                    Ok(memcpy_dtod_async(
                        to,
                        start,
                        from.len(),
                        stream.cu_stream(),
                    )?)
                },
            );
            call.twin(|padding, (to, from, workspace)| {
                assert_eq!(workspace.len(), to.len() + *padding);
                to.as_mut_slice()
                    .copy_from_slice(from.map_or(&[9, 9], |it| it.as_slice()));
            });
        }
        Ok(())
    }
    let (library, mut graph) = (Library::new(&rig.device, 5)?, rig.graph());
    let (mut to, from) = (rig.device.zeros(2)?, rig.device.upload(&[1, 2])?);
    for is_given in [true, false, false, true] {
        graph.launch(copy_or_nines(&library, &mut to, is_given.then_some(&from)))?;
        assert_eq!(to.to_vec()?, if is_given { [1, 2] } else { [9, 9] });
    }
    Ok(())
}

/// It holds the handle's lock, so a launch from it could wait for itself.
fn a_query_cannot_use_the_runtime(rig: &Rig) -> Outcome {
    let library = Library::new(&rig.device, ())?;
    let nested = library.query(|()| Ok(library.query(|()| Ok(()))))?;
    refused(nested, ErrorKind::Unsupported, &["library function"]);
    let panicked = library.query::<()>(|()| panic!("on purpose"));
    refused(panicked, ErrorKind::Panic, &["on purpose"]);
    Ok(library.query(|()| Ok(()))?)
}

fn a_kernel_gets_a_null_pointer_for_none(rig: &Rig) -> Outcome {
    let source = "__global__ void pick(int* to, const int* from) { *to = from ? *from : -1; }";
    let module = RuntimeModule::from_source(&rig.device, source, &["pick"], &[])?;
    let (mut to, from) = (rig.device.zeros::<i32>(1)?, rig.device.upload(&[5])?);
    let mut graph = rig.graph();
    for (from, expected) in [(Some(&from), 5), (None, -1), (Some(&from), 5)] {
        // SAFETY: these are the kernel's types, and each slice has an element.
        let pick = unsafe { module.call("pick", (&mut to, from)) };
        graph.launch(pick.grid(1).block(1))?;
        assert_eq!(to.to_vec()?, [expected]);
    }
    Ok(())
}

fn an_alarm_refuses_later_calls(rig: &Rig) -> Outcome {
    let (library, mut graph) = (Library::new(&rig.device, ())?, rig.graph());
    let alarm = library.alarm();
    // SAFETY: it does nothing.
    let call = || unsafe { library.call((), |_, (), _| Ok(())) }.twin(|_, ()| ());
    let finished = graph.launch(call())?;
    finished.wait()?;
    alarm.raise(Error::new(ErrorKind::Driver, "on purpose"));
    refused(
        graph.launch(call()),
        ErrorKind::Driver,
        &["`library call` at", "on purpose"],
    );
    Ok(finished.wait()?)
}

#[test]
#[ignore = "needs a GPU"]
fn a_library_that_allocates_is_told_what_to_do() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let (library, mut x, mut graph) = (
        Library::new(&rig.device, ())?,
        rig.device.zeros::<u8>(4)?,
        rig.graph(),
    );
    fn allocating(_: &mut (), (x, value): (Pointer<u8>, u8), stream: &CudaStream) -> Issued {
        // SAFETY: it writes `x` and scratch of its own, on the given stream.
        unsafe {
            let scratch = malloc_async(stream.cu_stream(), x.len())?;
            set_through(scratch, x, value, stream)?;
            Ok(free_async(scratch, stream.cu_stream())?)
        }
    }
    // SAFETY: see `allocating`.
    let captured = graph.launch(unsafe { library.call((&mut x, 1), allocating) });
    refused(
        captured,
        ErrorKind::Unsupported,
        &[file!(), "`Library::with_workspace`", "`.uncaptured()`"],
    );
    for value in [2, 3] {
        // SAFETY: as above.
        graph.launch(unsafe { library.call((&mut x, value), allocating) }.uncaptured())?;
        assert_eq!(x.to_vec()?, [value; 4]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn event_tracking_is_named_as_the_cause() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let stream = rig.device.cuda_stream().ok_or("no stream")?;
    let (library, mut graph) = (
        Library::new(&rig.device, stream.clone_htod(&[7u8])?)?,
        rig.graph(),
    );
    // SAFETY: it writes the handle's own memory, on the given stream.
    let call = || unsafe {
        library.call((), |slice, (), stream| {
            use graph_runtime::cudarc::driver::DevicePtrMut;
            let (address, _record) = slice.device_ptr_mut(stream);
            Ok(memset_d8_async(address, 1, 1, stream.cu_stream())?)
        })
    };
    refused(
        graph.launch(call()),
        ErrorKind::Driver,
        &["cudarc's event tracking"],
    );
    graph.launch(call().uncaptured())?.wait()?;
    Ok(stream.context().check_err()?)
}

#[test]
#[ignore = "needs a GPU"]
fn a_host_pointer_mode_is_named_as_the_cause() -> Outcome {
    static SUM: Mutex<f32> = Mutex::new(0.);
    let rig = Rig::gpu(Executor::Graph);
    let blas = CudaBlas::new(rig.device.cuda_stream().ok_or("no stream")?.clone())?;
    let (library, x, mut graph) = (
        Library::new(&rig.device, blas)?,
        rig.device.upload(&[3f32])?,
        rig.graph(),
    );
    // SAFETY: it reads `x` on the given stream, and the result's place is never freed.
    let call = || unsafe {
        library.call(&x, |blas, x, stream| {
            set_stream(*blas.handle(), stream.cu_stream().cast())?;
            let (x, sum) = (x.as_ptr(), &mut *SUM.lock().unwrap());
            Ok(cublasSdot_v2(*blas.handle(), 1, x, 1, x, 1, sum).result()?)
        })
    };
    let error = graph
        .launch(call())
        .expect_err("a host result cannot be captured");
    assert!(error.to_string().contains("pointer mode"), "{error}");
    graph.launch(call().uncaptured())?;
    assert_eq!(*SUM.lock().unwrap(), 9.);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_plan_made_in_the_call_is_named_as_the_cause() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    // SAFETY: this is NVIDIA's library.
    let library = Library::new(&rig.device, unsafe {
        SharedLibrary::open(&["libcufft.so.12", "libcufft.so.11"])
    }?)?;
    let mut x = rig.device.upload(&vec![[1f64, 0.]; 1009])?;
    type Data = *mut [f64; 2];
    // SAFETY: the types are `cufft.h`'s, and it transforms `x` in place on the given stream.
    let call = unsafe {
        library.call(&mut x, |cufft, x, stream| {
            let make =
                cufft.function::<extern "C" fn(&mut i32, i32, i32, i32) -> i32>("cufftPlan1d")?;
            let set_stream =
                cufft.function::<extern "C" fn(i32, CUstream) -> i32>("cufftSetStream")?;
            let run =
                cufft.function::<extern "C" fn(i32, Data, Data, i32) -> i32>("cufftExecZ2Z")?;
            let destroy = cufft.function::<extern "C" fn(i32) -> i32>("cufftDestroy")?;
            let mut plan = 0;
            let codes = [
                make(&mut plan, x.len() as i32, 0x69, 1),
                set_stream(plan, stream.cu_stream()),
                run(plan, x.as_ptr(), x.as_ptr(), -1),
                destroy(plan),
            ];
            if codes == [0; 4] {
                Ok(())
            } else {
                Err(format!("cuFFT gave {codes:?}").into())
            }
        })
    };
    let error = rig.graph().launch(call).expect_err("the plan is gone");
    assert!(error.to_string().contains("make plans"), "{error}");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_shared_library_gives_its_functions_and_names_a_missing_one() -> Outcome {
    // SAFETY: this is the C library, and the type is that of `math.h`.
    unsafe {
        let maths = SharedLibrary::open(&["libmissing.so", "libm.so.6"])?;
        assert_eq!(maths.function::<extern "C" fn(f64) -> f64>("cbrt")?(8.), 2.);
        let error = maths.function::<extern "C" fn()>("cbrtx").unwrap_err();
        assert!(error.to_string().contains("no function `cbrtx`"), "{error}");
    }
    Ok(())
}
