//! A traced closure gives, bit for bit, what it gives untraced. Run these with
//! `cargo test --release --features cuda --test gpu -- --ignored --test-threads=1`.

mod closures;
mod models;
mod threads;

use anyhow::{Result, ensure};
use candle_core::cuda::cudarc::driver::CudaStream;
use candle_core::{DType, Device, Tensor};
use candle_example::workloads::Step;
use graph_trace::{Report, Tracer};
use std::sync::Arc;

fn stream_of(device: &Device) -> Result<Arc<CudaStream>> {
    Ok(device.as_cuda_device()?.cuda_stream())
}

fn tracer_for(device: &Device) -> Result<Tracer> {
    Ok(Tracer::new(&stream_of(device)?)?)
}

fn bits(tensor: &Tensor) -> Result<Vec<u32>> {
    let values = tensor
        .flatten_all()?
        .to_dtype(DType::F32)?
        .to_vec1::<f32>()?;
    ensure!(
        values.iter().all(|it| it.is_finite()),
        "a result is not finite"
    );
    Ok(values.into_iter().map(f32::to_bits).collect())
}

/// Runs two copies of a workload, one of them traced, and compares each step's result.
fn compare(
    device: &Device,
    steps: usize,
    make: impl Fn() -> candle_core::Result<Step>,
) -> Result<Report> {
    device.set_seed(1)?;
    let mut step = make()?;
    let expected = (0..steps).map(|index| bits(&step(index)?));
    let expected = expected.collect::<Result<Vec<_>>>()?;
    ensure!(
        expected[1] != expected[2],
        "the steps must differ for this to show anything"
    );

    device.set_seed(1)?;
    let mut step = make()?;
    let mut tracer = tracer_for(device)?;
    for (index, expected) in expected.iter().enumerate() {
        let result = bits(&tracer.run(|| step(index))??)?;
        ensure!(
            result == *expected,
            "step {index} differs\n{}",
            tracer.report()
        );
    }
    println!("{}", tracer.report());
    Ok(tracer.report())
}

/// `x + 10`, in ten kernels.
fn add_ten(x: &Tensor) -> candle_core::Result<Tensor> {
    (0..10).try_fold(x.clone(), |x, _| x + 1.0)
}

fn scalar(value: usize, device: &Device) -> candle_core::Result<Tensor> {
    Tensor::new(value as f32, device)
}
