//! Times candle with and without the tracer, on random weights. Arguments choose cases by name.

use anyhow::{Context, Result, bail, ensure};
use candle_core::cuda::cudarc::driver::sys;
use candle_core::{DType, Device, Tensor};
use candle_example::random::{LLAMA_1B, SMOLLM2_135M};
use candle_example::workloads::{self, Step};
use graph_trace::Tracer;
use std::time::Instant;

const CASES: [&str; 9] = [
    "llama",
    "qwen2",
    "llama_1b",
    "batch_8",
    "quantized_1b",
    "prefill",
    "training",
    "unrepeated",
    "frozen",
];
const WARM_UP_STEPS: usize = 8;
const TOKENS: usize = 256;

/// Makes a fresh copy of a workload.
type Maker = Box<dyn Fn(&Device) -> candle_core::Result<Step>>;

fn main() -> Result<()> {
    let mut names = Vec::from_iter(std::env::args().skip(1));
    if names.is_empty() {
        names.extend(CASES.map(String::from));
    }
    let device = Device::new_cuda(0)?;
    let stream = device.as_cuda_device()?.cuda_stream();
    println!("ms a step on an {}", stream.context().name()?);
    for name in names {
        if name == "frozen" {
            frozen()?;
            continue;
        }
        let (make, steps) = case(&name, &device)?;
        // This pass has cuBLAS choose and load its kernels for each size, which neither side pays for.
        time(&make, steps, &device, None)?;
        let mut tracer = Tracer::new(&stream)?;
        let (traced, result) = time(&make, steps, &device, Some(&mut tracer))?;
        let report = tracer.report();
        drop(tracer);
        let (eager, expected) = time(&make, steps, &device, None)?;
        ensure!(result == expected, "{name}: the tracer changed the result");
        println!(
            "{name}: eager {eager:.2}, traced {traced:.2}, ratio {:.2}",
            eager / traced
        );
        println!("    {}", report.to_string().replace('\n', "; "));
    }
    Ok(())
}

/// A case's workload, and how many of its steps are timed.
fn case(name: &str, device: &Device) -> Result<(Maker, usize)> {
    let decode = |decoder, batch| -> (Maker, usize) {
        (
            Box::new(move |device| Ok(workloads::decode(&decoder, batch, device))),
            TOKENS,
        )
    };
    Ok(match name {
        "llama" | "qwen2" => decode(SMOLLM2_135M.decoder(name, device)?, 1),
        "llama_1b" => decode(LLAMA_1B.decoder("llama", device)?, 1),
        "batch_8" => decode(SMOLLM2_135M.decoder("llama", device)?, 8),
        "quantized_1b" => decode(LLAMA_1B.quantized(device)?, 1),
        "prefill" => {
            let decoder = SMOLLM2_135M.decoder("llama", device)?;
            (
                Box::new(move |device| Ok(workloads::prefill(&decoder, device))),
                40,
            )
        }
        "training" => (Box::new(workloads::train), 100),
        "unrepeated" => (Box::new(unrepeated), 100),
        _ => bail!("there is no case `{name}`; choose from {CASES:?}"),
    })
}

/// For scale: one step at the middle position of the decoding cases, captured from the stream and
/// replayed. That runs no host code, and cannot generate text.
fn frozen() -> Result<()> {
    let device = Device::new_cuda_with_stream(0)?;
    let cuda = device.as_cuda_device()?;
    let stream = cuda.cuda_stream();
    // SAFETY: this device has one stream.
    unsafe { cuda.disable_event_tracking() };
    for (name, shapes, model_type) in [
        ("llama", SMOLLM2_135M, "llama"),
        ("qwen2", SMOLLM2_135M, "qwen2"),
        ("llama_1b", LLAMA_1B, "llama"),
    ] {
        let position = workloads::PROMPT + WARM_UP_STEPS + TOKENS / 2;
        let mut decoder = shapes.decoder(model_type, &device)?;
        decoder.forward(&Tensor::zeros((1, position), DType::U32, &device)?, 0)?;
        let token = Tensor::zeros((1, 1), DType::U32, &device)?;
        let step = || decoder.clone().forward(&token, position).map(drop);
        let _cached_uploads = cuda.enable_cuda_graph_htod_cache();
        step()?;
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        step()?;
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let graph = stream.end_capture(flags)?.context("nothing was captured")?;
        let replay = |_| graph.launch().and_then(|()| stream.synchronize());
        (0..WARM_UP_STEPS).try_for_each(replay)?;
        let start = Instant::now();
        (0..TOKENS).try_for_each(replay)?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3 / TOKENS as f64;
        println!("{name}: a frozen capture {milliseconds:.2}");
    }
    Ok(())
}

/// 400 operations, whose order and sizes are new at each step.
fn unrepeated(device: &Device) -> candle_core::Result<Step> {
    let matrix = Tensor::randn(0f32, 0.06, (256, 256), device)?;
    Ok(Box::new(move |step| {
        let mut x = matrix.narrow(0, 0, 1 + step)?;
        let mut random = step as u32;
        for _ in 0..400 {
            random = random.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            x = match random >> 30 {
                0 => x.matmul(&matrix)?,
                1 => x.tanh()?,
                2 => x.sin()?,
                _ => x.affine(1.1, 0.1)?,
            };
        }
        Ok(x)
    }))
}

/// The mean time of a step in milliseconds, and the last result. After each step the host reads the
/// result's greatest element, as a sampler would.
fn time(
    make: &Maker,
    steps: usize,
    device: &Device,
    mut tracer: Option<&mut Tracer>,
) -> Result<(f64, Vec<f32>)> {
    device.set_seed(1)?;
    let mut step = make(device)?;
    let mut run = |index| -> Result<Tensor> {
        let result = match &mut tracer {
            Some(tracer) => tracer.run(|| step(index))??,
            None => step(index)?,
        };
        let result = result.flatten_all()?;
        result.argmax(0)?.to_scalar::<u32>()?;
        Ok(result)
    };
    let mut result = run(0)?;
    for index in 1..WARM_UP_STEPS {
        result = run(index)?;
    }
    let start = Instant::now();
    for index in WARM_UP_STEPS..WARM_UP_STEPS + steps {
        result = run(index)?;
    }
    let milliseconds = start.elapsed().as_secs_f64() * 1e3 / steps as f64;
    Ok((milliseconds, result.to_dtype(DType::F32)?.to_vec1()?))
}
