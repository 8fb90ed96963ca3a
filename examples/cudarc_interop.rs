//! An ordinary cudarc and cuBLAS loop, and the same loop as a graph over the same memory.

mod common;

use graph_runtime::cublas::Cublas;
use graph_runtime::cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use graph_runtime::cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use graph_runtime::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use graph_runtime::cudarc::nvrtc::Ptx;
use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use kernels::recurrent::{MODULE, activate};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const UNITS: usize = 64;
const BATCH: usize = 16;
const STATE: usize = UNITS * BATCH;
const STEPS: u32 = 1000;
const PRODUCT: GemmConfig<f32> = GemmConfig {
    transa: CUBLAS_OP_N,
    transb: CUBLAS_OP_N,
    m: UNITS as i32,
    n: BATCH as i32,
    k: UNITS as i32,
    alpha: 1.0,
    lda: UNITS as i32,
    ldb: UNITS as i32,
    beta: 0.0,
    ldc: UNITS as i32,
};

fn input(step: u32) -> f32 {
    (step as f32 * 0.1).sin()
}

#[cuda_graph]
fn recur(blas: &Cublas, weights: &Slice<f32>, state: &mut Slice<f32>, sums: &mut Slice<f32>) {
    #[relaunch]
    for step in 0..STEPS {
        blas.gemm(PRODUCT, &weights, &state, &mut sums);
        activate(input(step), &sums, &mut state);
    }
}

/// Runs the loop both ways on cudarc's slices, and returns both final states.
fn on_gpu(weights: &[f32]) -> Result<Vec<Vec<f32>>> {
    // The program as it was: its own context, stream, memory, handle and kernel.
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let (major, minor) = context.compute_capability()?;
    let module = context.load_module(Ptx::from_src(MODULE.ptx((major * 10 + minor) as u32)?))?;
    let (function, handle) = (
        module.load_function("activate")?,
        CudaBlas::new(stream.clone())?,
    );
    let weights = stream.clone_htod(weights)?;
    let (mut state, mut sums) = (
        stream.alloc_zeros::<f32>(STATE)?,
        stream.alloc_zeros::<f32>(STATE)?,
    );

    // What a graph adds to it.
    let device = Device::from_stream(&stream)?;
    let (mut graph, blas) = (Graph::new(&device), Cublas::new(&device)?);

    let mut results = Vec::new();
    for name in ["cudarc loop", "graph", "cudarc loop, warm", "graph, warm"] {
        stream.memset_zeros(&mut state)?;
        let time = common::microseconds(&device, || -> Result<()> {
            if name.starts_with("graph") {
                device.lend(|s| {
                    graph.launch(recur(
                        &blas,
                        s.read(&weights),
                        s.write(&mut state),
                        s.write(&mut sums),
                    ))
                })?;
                return Ok(());
            }
            for step in 0..STEPS {
                let (input, len) = (input(step), STATE as u32);
                // SAFETY: the sizes fit the slices, and the arguments are the kernel's.
                unsafe {
                    handle.gemm(PRODUCT, &weights, &state, &mut sums)?;
                    let mut call = stream.launch_builder(&function);
                    call.arg(&input)
                        .arg(&sums)
                        .arg(&mut state)
                        .arg(&len)
                        .launch(LaunchConfig::for_num_elems(len))?;
                }
            }
            Ok(())
        })?;
        println!("{name}: {:.2} us a step", time / f64::from(STEPS));
        results.push(stream.clone_dtoh(&state)?);
    }
    println!("{}", graph.stats());
    Ok(results)
}

fn main() -> Result<()> {
    let device = common::device()?;
    let mut random = fastrand::Rng::with_seed(4);
    let weights: Vec<_> = (0..UNITS * UNITS)
        .map(|_| (random.f32() - 0.5) * 0.2)
        .collect();

    // With our own buffers, which also works on the host.
    let (blas, on_device) = (Cublas::new(&device)?, device.upload(&weights)?);
    let (mut state, mut sums) = (device.zeros(STATE)?, device.zeros(STATE)?);
    println!(
        "{}",
        Plan::of(&device, recur(&blas, &on_device, &mut state, &mut sums))?
    );
    let mut graph = Graph::new(&device);
    graph.launch(recur(&blas, &on_device, &mut state, &mut sums))?;
    println!("{}", graph.stats());

    let mut results = vec![state.to_vec()?];
    if !device.is_host() {
        results.extend(on_gpu(&weights)?);
    }
    let are_equal = results.iter().all(|result| *result == results[0]);
    let is_close =
        common::largest_difference(&results[0], &reference(&weights).repeat(BATCH)) < 1e-4;
    common::verdict(
        are_equal && is_close,
        "all runs are equal, and match a plain Rust loop",
    );
    Ok(())
}

/// The state of one member of the batch; they all start alike.
fn reference(weights: &[f32]) -> Vec<f32> {
    (0..STEPS).fold(vec![0.0; UNITS], |state, step| {
        let sum = |unit: usize| {
            (0..UNITS)
                .map(|from| weights[from * UNITS + unit] * state[from])
                .sum::<f32>()
        };
        (0..UNITS)
            .map(|unit| (sum(unit) + input(step)).tanh())
            .collect()
    })
}
