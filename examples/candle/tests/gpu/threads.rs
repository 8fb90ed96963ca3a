//! Other threads and other streams.

use crate::{add_ten, bits, compare, scalar, stream_of, tracer_for};
use anyhow::Result;
use candle_core::cuda::cudarc::driver::{CudaContext, sys};
use candle_core::{Device, Tensor};
use candle_example::random::TINY;
use candle_example::workloads;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().expect("the thread does not panic"))
}

/// Runs `work` while another thread repeats `noise`.
fn beside<T>(
    noise: impl Fn(usize) -> Result<()> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            (0..)
                .take_while(|_| !is_done.load(SeqCst))
                .try_for_each(&noise)
        });
        let value = work();
        is_done.store(true, SeqCst);
        other.join().expect("the thread does not panic").and(value)
    })
}

#[test]
#[ignore = "needs a GPU"]
fn another_thread_waits_for_the_context_and_uses_the_default_stream() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let decoder = TINY.decoder("llama", &device)?;
    let noise = |step| {
        let device = Device::new_cuda(0)?;
        Tensor::randn(0f32, 1.0, 10, &device)?;
        let context = CudaContext::new(0)?;
        let stream = context.default_stream();
        assert_eq!(stream.clone_dtoh(&stream.clone_htod(&[step])?)?, [step]);
        Ok(context.synchronize()?)
    };
    let work = || compare(&device, 300, || Ok(workloads::decode(&decoder, 1, &device)));
    assert!(beside(noise, work)?.kernels > 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn two_threads_trace_one_device() -> Result<()> {
    for device in [Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?] {
        let work = |start| {
            let mut tracer = tracer_for(&device)?;
            for step in start..start + 200 {
                let x = tracer.run(|| add_ten(&add_ten(&scalar(step, &device)?)?))??;
                assert_eq!(x.to_scalar::<f32>()?, step as f32 + 20.0);
            }
            Ok(())
        };
        beside(work, || work(5000))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_tracer_moves_between_threads() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let decoder = TINY.decoder("llama", &device)?;
    device.synchronize()?;
    let mut eager = workloads::decode(&decoder, 1, &device);
    let mut step = workloads::decode(&decoder, 1, &device);
    let mut tracer = tracer_for(&device)?;
    for index in 0..12 {
        let expected = bits(&eager(index)?)?;
        let result = on_another_thread(|| bits(&tracer.run(|| step(index))??))?;
        assert!(result == expected, "step {index}");
    }
    assert!(tracer.report().launches > 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_closure_that_waits_for_a_thread_that_waits_for_it_is_told_so() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let context = CudaContext::new(0)?;
    let wait = || on_another_thread(|| context.synchronize());
    let mut tracer = tracer_for(&device)?;
    let x = tracer.run(|| {
        let x = add_ten(&scalar(1, &device)?)?;
        assert!(wait().is_err());
        assert!(graph_trace::untraced(wait).is_ok());
        add_ten(&x)
    })??;
    assert_eq!(x.to_scalar::<f32>()?, 21.0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn events_order_another_stream_both_ways() -> Result<()> {
    for device in [Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?] {
        let stream = stream_of(&device)?;
        let other = stream.context().new_stream()?;
        let timed = Some(sys::CUevent_flags::CU_EVENT_DEFAULT);
        let mut tracer = tracer_for(&device)?;
        for step in 0..20u32 {
            let result = tracer.run(|| -> Result<_> {
                let start = stream.record_event(timed)?;
                let mut x = stream.clone_htod(&[step; 64])?;
                for _ in 0..10 {
                    x = stream.clone_dtod(&x)?;
                }
                let there = on_another_thread(|| other.clone_dtod(&x))?;
                let back = stream.clone_dtod(&there)?;
                assert!(start.elapsed_ms(&stream.record_event(timed)?)? > 0.0);
                Ok(back)
            })??;
            assert_eq!(other.clone_dtoh(&result)?, [step; 64]);
        }
    }
    Ok(())
}
