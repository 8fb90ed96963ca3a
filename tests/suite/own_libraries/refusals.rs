//! What cannot be replayed is refused by its cause, and the graph stays usable.

use super::Issued;
use crate::conditionals::when;
use crate::rig::*;
use graph_runtime::cublas::{Cublas, linear};
use graph_runtime::cudarc::cublas::GemmConfig;
use graph_runtime::cudarc::driver::result::{memcpy_dtoh_async, memcpy_htod_async};
use graph_runtime::cudarc::driver::{CudaStream, sys};
use graph_runtime::{Library, Pointer};
use std::ptr::null_mut;
use std::sync::Arc;

on_every_executor!(a_product_with_nothing_to_add_is_empty_work);

struct Handle {
    side: Arc<CudaStream>,
    pageable: Vec<u32>,
}

type Function = fn(&mut Handle, Pointer<u32>, &CudaStream) -> Issued;

fn set_to_seven(_: &mut Handle, x: Pointer<u32>, stream: &CudaStream) -> Issued {
    // SAFETY: the call may write `x`.
    Ok(
        unsafe { sys::cuMemsetD32Async(x.as_ptr() as u64, 7, x.len(), stream.cu_stream()) }
            .result()?,
    )
}

/// Asserts that `function` is refused with these words, alone and in an arm, and returns what it
/// leaves in a slice of ones once it is uncaptured.
#[track_caller]
fn assert_refused(function: Function, words: &[&str]) -> Outcome<Vec<u32>> {
    let rig = Rig::gpu(Executor::Graph);
    let side = rig.device.fork()?;
    let handle = Handle {
        side: side.cuda_stream().ok_or("no stream")?.clone(),
        pageable: vec![0; 2],
    };
    let library = Library::new(&rig.device, handle)?;
    let flag = rig.device.upload(&[1])?;
    let mut x = rig.device.upload(&[1, 1])?;
    let mut graph = rig.graph();
    for is_in_arm in [false, true, false] {
        // SAFETY: every function here touches `x` and the handle only.
        let call = unsafe { library.call(&mut x, function) }.named("culprit");
        let launched = match is_in_arm {
            true => graph.launch(when(&flag, call)),
            false => graph.launch(call),
        };
        let message = launched.expect_err("it cannot be replayed").to_string();
        assert!(message.starts_with("`culprit` at "), "{message}");
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
        assert!(
            !message.contains("broken by something that waits"),
            "{message}"
        );
        assert_eq!(x.to_vec()?, [1, 1]);
    }
    // SAFETY: as above.
    graph.launch(unsafe { library.call(&mut x, function) }.uncaptured())?;
    side.synchronize()?;
    let uncaptured = x.to_vec()?;
    // SAFETY: as above.
    graph.launch(when(&flag, unsafe { library.call(&mut x, set_to_seven) }))?;
    assert_eq!(x.to_vec()?, [7, 7]);
    Ok(uncaptured)
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_from_a_local_variable() -> Outcome {
    let upload: Function = |_, x, stream| {
        let table = Vec::from_iter(4u32..6);
        // SAFETY: `x` has two elements, and the source has been read when this returns.
        Ok(unsafe { memcpy_htod_async(x.as_ptr() as u64, &table, stream.cu_stream()) }?)
    };
    assert_eq!(
        assert_refused(upload, &["pageable", "`.uncaptured()`"])?,
        [4, 5]
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_download_to_the_handles_pageable_memory() -> Outcome {
    let download: Function = |handle, x, stream| {
        let to = &mut handle.pageable;
        // SAFETY: both sides have two elements.
        Ok(unsafe { memcpy_dtoh_async(to, x.as_ptr() as u64, stream.cu_stream()) }?)
    };
    assert_eq!(assert_refused(download, &["pageable"])?, [1, 1]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_side_stream_that_is_not_joined() -> Outcome {
    let fork: Function = |handle, x, stream| {
        let side = handle.side.clone();
        side.wait(&stream.record_event(None)?)?;
        set_to_seven(handle, x, &side)
    };
    assert_eq!(assert_refused(fork, &["join"])?, [7, 7]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_driver_call_that_cannot_be_captured() -> Outcome {
    unsafe extern "C" fn nothing(_: sys::CUstream, _: sys::CUresult, _: *mut std::ffi::c_void) {}
    let add_callback: Function = |handle, x, stream| {
        // SAFETY: the callback does nothing.
        unsafe { sys::cuStreamAddCallback(stream.cu_stream(), Some(nothing), null_mut(), 0) }
            .result()?;
        set_to_seven(handle, x, stream)
    };
    let words = ["cannot be captured", "`.uncaptured()`"];
    assert_eq!(assert_refused(add_callback, &words)?, [7, 7]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_side_stream_that_is_joined_is_no_mistake() -> Outcome {
    let rig = Rig::gpu(Executor::Graph);
    let side = rig.device.fork()?.cuda_stream().ok_or("no stream")?.clone();
    let pageable = Vec::new();
    let library = Library::new(&rig.device, Handle { side, pageable })?;
    let (mut graph, [mut x]) = (rig.graph(), rig.buffers(2));
    for _ in 0..4 {
        x.copy_from_slice(&[0, 0])?;
        // SAFETY: it writes `x`, on a stream that it joins.
        graph.launch(unsafe {
            library.call(&mut x, |handle, x, stream| {
                let side = handle.side.clone();
                side.wait(&stream.record_event(None)?)?;
                set_to_seven(handle, x, &side)?;
                Ok(stream.wait(&side.record_event(None)?)?)
            })
        })?;
        assert_eq!(x.to_vec()?, [7, 7]);
    }
    Ok(())
}

/// cuBLAS issues nothing for such a product, which would look like work sent to another stream.
fn a_product_with_nothing_to_add_is_empty_work(rig: &Rig) -> Outcome {
    let blas = Cublas::new(&rig.device)?;
    let a = rig.device.upload(&[f32::NAN; 4])?;
    let mut c = rig.device.upload(&[3.0; 4])?;
    for (inner, alpha) in [(0, 1.0), (2, 0.0)] {
        let config = |beta| GemmConfig {
            alpha,
            beta,
            ..linear([2, inner], 2)
        };
        let idle = blas.gemm(config(1.0), &a, &a, &mut c);
        assert!(
            graph_runtime::inspect::Plan::of(&rig.device, idle)?
                .nodes()
                .is_empty()
        );
        rig.graph().launch(blas.gemm(config(2.0), &a, &a, &mut c))?;
    }
    assert_eq!(c.to_vec()?, [12.0; 4]);
    Ok(())
}
