//! Launching on a stream of the caller's: its partition, its priority, its capture and its context.

use crate::rig::*;
use graph_runtime::Library;
use graph_runtime::cudarc::driver::{CudaContext, CudaStream, sys};
use std::collections::BTreeSet;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

on_every_executor!(gpu:
    launches_stay_in_a_green_context,
    forks_and_side_streams_keep_the_priority,
    the_caller_s_capture_is_left_valid,
    a_buffer_of_another_context_is_refused_as_such,
);

#[cuda_kernels(code = r#"
    __global__ void note_place(unsigned* places) {
        unsigned place;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(place));
        __nanosleep(20000);
        places[blockIdx.x] = place;
    }
"#)]
unsafe extern "C" {
    #[launch(grid = places.len(), block = 256)]
    safe fn note_place(places: &mut [u32]);
}

/// A stream on 16 multiprocessors, which lives until the process ends.
pub fn green_stream() -> Outcome<Arc<CudaStream>> {
    let context = CudaContext::new(0)?;
    let (gpu, kind) = (
        context.cu_device(),
        sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM,
    );
    // SAFETY: the outputs are valid, and nothing destroys the green context or its stream.
    unsafe {
        let (mut whole, mut part, mut parts) = (zeroed(), zeroed(), 1);
        let (mut description, mut green, mut stream) = (null_mut(), null_mut(), null_mut());
        sys::cuDeviceGetDevResource(gpu, &mut whole, kind).result()?;
        sys::cuDevSmResourceSplitByCount(&mut part, &mut parts, &whole, null_mut(), 0, 16)
            .result()?;
        sys::cuDevResourceGenerateDesc(&mut description, &mut part, 1).result()?;
        sys::cuGreenCtxCreate(&mut green, description, gpu, 1).result()?;
        sys::cuGreenCtxStreamCreate(&mut stream, green, 1, 0).result()?;
        Ok(context.wrap_borrowed_stream(stream))
    }
}

#[cuda_graph(streams(a, b))]
fn everywhere(flag: &mut Slice<u32>, [main, side, arm]: &mut [Buffer<u32>; 3]) {
    #[stream(a)]
    note_place(&mut main);
    #[stream(b)]
    {
        note_place(&mut side);
        fill(&mut flag, 1);
        if on_device!(&flag) {
            note_place(&mut arm);
        }
    }
}

fn launches_stay_in_a_green_context(rig: &Rig) -> Outcome {
    let green = Rig {
        device: Device::from_stream(&green_stream()?)?,
        ..rig.fork()?
    };
    for rig in [green.fork()?, green] {
        let ([mut flag], mut graph) = (rig.buffers(1), rig.graph());
        for blocks in [2048, 4096] {
            let mut places = rig.buffers(blocks);
            graph.launch(everywhere(&mut flag, &mut places))?;
            for places in places {
                assert_eq!(BTreeSet::from_iter(places.to_vec()?).len(), 16);
            }
        }
        assert_eq!(graph.stats().builds, rig.on_graphs(1));
    }
    Ok(())
}

fn priority_of(stream: &CudaStream) -> i32 {
    let mut priority = 0;
    // SAFETY: the stream is alive, and the output is valid.
    unsafe { sys::cuStreamGetPriority(stream.cu_stream(), &mut priority) };
    priority
}

#[cuda_graph(streams(a, b))]
fn beside(first: impl Operation, second: impl Operation) {
    #[stream(a)]
    first;
    #[stream(b)]
    second;
}

fn forks_and_side_streams_keep_the_priority(rig: &Rig) -> Outcome {
    let device = Device::from_stream(&CudaContext::new(0)?.new_stream_with_priority(-1)?)?;
    assert_eq!(
        priority_of(device.fork()?.cuda_stream().ok_or("no stream")?),
        -1
    );
    let seen = Arc::new(AtomicI32::new(0));
    let (library, mut x) = (Library::new(&device, seen.clone())?, device.zeros(1)?);
    // SAFETY: it issues no work.
    let ask = unsafe {
        library.call((), |seen, (), stream| {
            seen.store(priority_of(stream), Relaxed);
            Ok(())
        })
    };
    Graph::with_options(&device, rig.options()).launch(beside(fill(&mut x, 1u32), ask))?;
    assert_eq!(seen.load(Relaxed), -1);
    Ok(())
}

fn the_caller_s_capture_is_left_valid(rig: &Rig) -> Outcome {
    use sys::CUstreamCaptureMode::*;
    let shared = Device::from_stream(&CudaContext::new(0)?.new_stream()?)?;
    for device in [shared, rig.device.fork()?] {
        let stream = device.cuda_stream().ok_or("no stream")?;
        let (mut x, mut graph) = (
            device.zeros(1)?,
            Graph::with_options(&device, rig.options()),
        );
        for mode in [
            CU_STREAM_CAPTURE_MODE_RELAXED,
            CU_STREAM_CAPTURE_MODE_GLOBAL,
        ] {
            graph.launch(fill(&mut x, 1u32))?;
            stream.begin_capture(mode)?;
            let parts = ["`launch` at", "in a stream capture"];
            refused(
                graph.launch(fill(&mut x, 2)),
                ErrorKind::Unsupported,
                &parts,
            );
            refused(device.synchronize(), ErrorKind::Unsupported, &parts[1..]);
            let mut captured = null_mut();
            // SAFETY: the stream is capturing, and the graph that results is ours.
            unsafe {
                sys::cuStreamEndCapture(stream.cu_stream(), &mut captured).result()?;
                sys::cuGraphDestroy(captured).result()?;
            }
            assert_eq!(x.to_vec()?, [1]);
        }
    }
    Ok(())
}

fn a_buffer_of_another_context_is_refused_as_such(rig: &Rig) -> Outcome {
    let other = device_in_new_context()?;
    let launched = rig.graph().launch(fill(&mut other.zeros(1)?, 1u32));
    refused(
        launched,
        ErrorKind::InvalidArgument,
        &["from another context of CUDA device 0"],
    );
    Ok(())
}
