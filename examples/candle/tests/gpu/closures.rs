//! What a closure may do besides launching kernels.

use crate::{add_ten, compare, scalar, stream_of, tracer_for};
use anyhow::{Result, anyhow};
use candle_core::cuda::cudarc::driver::{CudaSlice, CudaStream, DevicePtr, sys};
use candle_core::{DType, Device, Tensor};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

// The CUDA runtime, which candle links, goes round the hooks.
unsafe extern "C" {
    fn cudaStreamSynchronize(stream: sys::CUstream) -> i32;
    fn cudaMemsetAsync(to: u64, value: i32, bytes: usize, stream: sys::CUstream) -> i32;
    fn cudaMemcpyAsync(
        to: u64,
        from: *const c_void,
        bytes: usize,
        kind: i32,
        stream: sys::CUstream,
    ) -> i32;
    fn cudaMallocAsync(address: *mut u64, bytes: usize, stream: sys::CUstream) -> i32;
    fn cudaFreeAsync(address: u64, stream: sys::CUstream) -> i32;
}
const INFERRED: i32 = 4;

fn address(slice: &CudaSlice<u8>, stream: &CudaStream) -> u64 {
    slice.device_ptr(stream).0
}

#[test]
#[ignore = "needs a GPU"]
fn a_read_back_and_a_wait_see_the_work_before_them() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let mut tracer = tracer_for(&device)?;
    for step in 0..6 {
        let result = tracer.run(|| {
            let x = add_ten(&scalar(step, &device)?)?;
            let x = add_ten(&scalar(2 * x.to_scalar::<f32>()? as usize, &device)?)?;
            device.synchronize()?;
            add_ten(&x)
        })??;
        assert_eq!(result.to_scalar::<f32>()?, (2 * (step + 10) + 20) as f32);
    }
    let ends = tracer.report().segment_ends;
    for cause in ["cuMemcpyDtoHAsync_v2", "cuStreamSynchronize", "end of run"] {
        assert_eq!(ends[cause], 6);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn uploads_copies_and_fills_of_any_size_and_alignment() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let stream = stream_of(&device)?;
    let mut tracer = tracer_for(&device)?;
    for bytes in [
        1,
        2,
        4,
        16,
        127,
        128,
        129,
        2048,
        2049,
        70_000,
        (4 << 20) + 1,
    ] {
        for offset in [0, 1, 2, 4, 16] {
            let value = |index| (index * 7 + offset + 1) as u8;
            let result = tracer.run(|| -> Result<_> {
                let sent = stream.clone_htod(&Vec::from_iter((0..bytes).map(value)))?;
                let mut whole = stream.alloc_zeros::<u8>(2 * bytes + 40)?;
                for start in [offset, offset + bytes] {
                    stream.memcpy_dtod(&sent, &mut whole.slice_mut(start..start + bytes))?;
                }
                stream.memset_zeros(&mut whole.slice_mut(offset..offset + bytes))?;
                stream.memcpy_htod(&[9], &mut whole.slice_mut(offset..offset + 1))?;
                Ok(whole)
            })??;
            let mut expected = vec![0; offset + bytes];
            expected[offset] = 9;
            expected.extend((0..bytes).map(value));
            expected.resize(2 * bytes + 40, 0);
            assert!(
                stream.clone_dtoh(&result)? == expected,
                "{bytes} bytes at {offset}"
            );
        }
    }
    assert!(tracer.report().launches > 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_from_pinned_memory_follows_the_download_into_it() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let stream = stream_of(&device)?;
    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { stream.context().alloc_pinned::<u32>(4) }?;
    let mut tracer = tracer_for(&device)?;
    for step in 1..6 {
        let result = tracer.run(|| {
            stream.memcpy_dtoh(&stream.clone_htod(&[step; 4])?, &mut pinned)?;
            stream.clone_htod(&pinned)
        })??;
        assert_eq!(stream.clone_dtoh(&result)?, [step; 4]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn random_numbers_keep_their_sequence_across_new_seeds() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let make = || {
        let device = device.clone();
        Ok(Box::new(move |step: usize| {
            let x = add_ten(&Tensor::randn(0f32, 1.0, 100, &device)?)?;
            if step.is_multiple_of(3) {
                device.set_seed(step as u64)?;
            }
            add_ten(&(x * Tensor::rand(0f32, 1.0, 100, &device)?)?)
        }) as _)
    };
    assert!(compare(&device, 10, make)?.launches > 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn tensors_cross_the_run_and_outlive_the_tracer() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let mut tracer = tracer_for(&device)?;
    let mut kept = Vec::new();
    for step in 0..8 {
        let made_before = scalar(step, &device)?;
        kept.push(tracer.run(move || add_ten(&made_before))??);
    }
    let on_other_thread = kept.pop();
    device.synchronize()?;
    std::thread::spawn(|| drop(on_other_thread))
        .join()
        .expect("a drop does not panic");
    drop(tracer);
    let mut tracer = tracer_for(&device)?;
    for (step, x) in kept.into_iter().enumerate() {
        let result = tracer.run(move || add_ten(&x))??;
        assert_eq!(result.to_scalar::<f32>()?, step as f32 + 20.0);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_work_before_a_panic_or_an_error_runs_once() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let total = candle_core::Var::zeros((), DType::F32, &device)?;
    let mut tracer = tracer_for(&device)?;
    for step in 1..=8 {
        let fail = || -> Result<()> {
            total.set(&add_ten(&total)?)?;
            assert!(step % 2 == 0, "a panic in the closure");
            Err(anyhow!("an error in the closure"))
        };
        match catch_unwind(AssertUnwindSafe(|| tracer.run(fail))) {
            Ok(returned) => assert!(step % 2 == 0 && returned?.is_err()),
            Err(_) => assert!(step % 2 == 1),
        }
        assert_eq!(total.to_scalar::<f32>()?, 10.0 * step as f32);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn runs_nest_on_one_stream_and_on_two() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let other = Device::new_cuda_with_stream(0)?;
    let mut outer = tracer_for(&device)?;
    let mut beside = tracer_for(&other)?;
    for step in 0..6 {
        let results = outer.run(|| -> Result<_> {
            let x = add_ten(&scalar(step, &device)?)?;
            let x = tracer_for(&device)?.run(|| add_ten(&x))??;
            let y = beside
                .run(|| -> Result<_> { Ok([add_ten(&scalar(step, &other)?)?, add_ten(&x)?]) })??;
            Ok([y[0].to_scalar::<f32>()?, y[1].to_scalar()?])
        })??;
        assert_eq!(results, [step as f32 + 10.0, step as f32 + 30.0]);
    }
    assert!(outer.report().launches > 0 && beside.report().launches > 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn fills_copies_and_allocations_round_the_hooks_keep_their_order() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let stream = stream_of(&device)?;
    let raw = stream.cu_stream();
    let mut tracer = tracer_for(&device)?;
    for step in 1..9u8 {
        let result = tracer.run(|| -> Result<_> {
            let source = stream.clone_htod(&[step; 8])?;
            let mut target = stream.alloc_zeros::<u8>(8)?;
            let from = address(&source, &stream);
            let to = address(&target, &stream);
            // SAFETY: each call stays inside its allocations.
            unsafe {
                assert_eq!(cudaMemsetAsync(from, 77, 2, raw), 0);
                stream.memcpy_dtod(&source.slice(..4), &mut target)?;
                if step > 4 {
                    let mut scratch = 0;
                    assert_eq!(cudaMallocAsync(&mut scratch, 4, raw), 0);
                    assert_eq!(cudaMemcpyAsync(scratch, to as _, 4, INFERRED, raw), 0);
                    assert_eq!(cudaMemcpyAsync(to + 4, scratch as _, 4, INFERRED, raw), 0);
                    assert_eq!(cudaFreeAsync(scratch, raw), 0);
                }
            }
            Ok(target.try_clone()?)
        })??;
        let half = [77, 77, step, step];
        let rest = if step > 4 { half } else { [0; 4] };
        assert_eq!(stream.clone_dtoh(&result)?, [half, rest].concat());
    }
    assert_eq!(
        tracer.report().segment_ends["work that is no chain of kernels"],
        4
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn what_cannot_be_captured_is_an_error_that_names_the_fix() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let stream = stream_of(&device)?;
    let target = stream.alloc_zeros::<u8>(4)?;
    let to = address(&target, &stream);
    // SAFETY: the stream is alive, and both sides of the copy have four bytes.
    let calls: [&dyn Fn() -> i32; 2] = unsafe {
        [&|| cudaStreamSynchronize(stream.cu_stream()), &|| {
            cudaMemcpyAsync(
                to,
                [5u8; 4].as_ptr().cast(),
                4,
                INFERRED,
                stream.cu_stream(),
            )
        }]
    };
    let total = candle_core::Var::zeros((), DType::F32, &device)?;
    let add = || total.set(&add_ten(&total)?);
    let mut tracer = tracer_for(&device)?;
    for call in calls {
        let error = tracer.run(|| (add(), call(), add())).unwrap_err();
        assert!(
            error.to_string().contains("graph_trace::untraced"),
            "{error}"
        );
        let status = tracer.run(|| add().map(|()| graph_trace::untraced(call)))??;
        assert_eq!(status, 0);
    }
    assert_eq!(total.to_scalar::<f32>()?, 60.0);
    assert_eq!(stream.clone_dtoh(&target)?, [5; 4]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_device_made_and_dropped_inside_takes_its_kernels_with_it() -> Result<()> {
    let mut tracer = tracer_for(&Device::new_cuda(0)?)?;
    for step in 0..5 {
        let result = tracer.run(|| {
            let device = Device::new_cuda(0)?;
            let x = scalar(step, &device)?;
            (0..4).try_fold(x, |x, _| add_ten(&x))?.to_scalar::<f32>()
        })??;
        assert_eq!(result, step as f32 + 40.0);
    }
    assert!(tracer.report().kernels >= 200);
    Ok(())
}
