//! Every option, attribute and kind of parameter of `#[cuda_kernels]`.

use crate::{Outcome, on_host};
use graph_runtime::cudarc::driver::LaunchConfig;
use graph_runtime::inspect::Plan;
use graph_runtime::prelude::*;
use graph_runtime::{
    AtomicF32, AtomicF64, Bind, Dim, Geometry, Kernel, Module, Set, Symbol, Unset,
};
use graph_runtime::{ErrorKind, bf16, f16};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

#[cuda_kernels(
    source = "cuda/scale.cu",
    headers = ["cuda/factor.cuh"],
    options = ["--use_fast_math"],
    module = SCALE
)]
unsafe extern "C" {
    #[twin(|x, _| x.iter_mut().for_each(|x| *x *= 3))]
    pub safe fn scale(x: &mut [u32], #[len(x)] n: u32);
}

#[cuda_kernels(ptx = "tests/release/cuda/idle.ptx")]
unsafe extern "C" {
    #[name = "idle"]
    #[launch(grid = 1, block = 1, cooperative)]
    #[twin(|| ())]
    safe fn from_ptx();
}

#[cuda_kernels(cubin = "cuda/idle.cubin")]
unsafe extern "C" {
    #[name = "idle"]
    #[launch(grid = (2, 1), block = (1, 1, 1), shared = 16, cluster = 2)]
    #[twin(|| ())]
    safe fn from_cubin();
}

#[cuda_kernels(code = "__global__ void parent() {}", dynamic_parallelism)]
unsafe extern "C" {
    #[twin(|| ())]
    safe fn parent();
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Line<T> {
    slope: T,
    points: [u32; 2],
}

// Only their twins run.
#[cuda_kernels(code = "")]
unsafe extern "C" {
    static WEIGHTS: [u32; 2];
    #[name = "space::calls"]
    static CALLS: u32;

    #[reads(WEIGHTS)]
    #[writes(CALLS)]
    #[twin(weigh_twin, geometry)]
    safe fn weigh();

    #[name = "ops::values<__half, 2>"]
    #[launch(grid = 1, block = 1)]
    #[twin(|out, line, on, a, b, c| {
        let floats = a.to_f32() + b.to_f32();
        *out = line.slope + line.points[1] + u32::from(on) + floats as u32 + u32::from(c[1])
    })]
    safe fn values(out: &mut u32, line: Line<u32>, on: bool, a: f16, b: bf16, c: [u8; 2]);

    #[requires(!to.is_empty(), to.is_aligned_to(4))]
    #[launch(grid = n.div_ceil(32), block = 32)]
    #[twin(|to, from, _, by, _| to[0] += from.map_or(0, |from| from[0]) + by)]
    safe fn add(
        to: &mut [u32],
        from: Option<&[u32]>,
        log: Option<&mut [u32]>,
        by: &u32,
        #[len(to, from)] n: u32,
    );

    #[launch(grid = 1, block = 1)]
    #[twin(|one, _, _, _, _, _, _| _ = one.fetch_add(1, Relaxed))]
    safe fn count(
        one: &AtomicU32,
        a: &[AtomicU32],
        b: &[AtomicI32],
        c: &[AtomicU64],
        d: &[AtomicI64],
        e: &[AtomicF32],
        f: &[AtomicF64],
    );

    #[twin(|to, from| {
        // SAFETY: by the caller's promise.
        unsafe { *to = *from }
    })]
    fn raw(to: *mut u32, from: *const u32);
}

fn weigh_twin(geometry: Geometry, weights: &[u32], calls: &mut [u32]) {
    calls[0] = weights[1] * geometry.threads() as u32;
}

#[test]
fn every_kind_of_module() -> Outcome {
    let (device, module): (_, &Module) = (Device::host(), &SCALE);
    module.load(&device)?;
    let _compiles: fn(&Module, u32) -> Result<String, Error> = Module::ptx;
    let (mut graph, mut x) = (Graph::new(&device), device.upload(&[1, 2])?);
    graph.launch(scale(&mut x).grid(1).block(2))?;
    graph.launch(from_ptx())?;
    graph.launch(from_cubin())?;
    device.set_pending_launch_limit(4096)?;
    graph.launch(parent().grid(1).block(1))?;
    assert_eq!((x.to_vec()?, graph.stats().launches), (vec![3, 6], 4));
    Ok(())
}

#[test]
fn geometry() -> Outcome {
    fn sized(call: Kernel<impl Bind, Unset, Unset>) -> Kernel<impl Bind, Set, Set> {
        call.grid((4, 2)).block(Dim::from(8usize))
    }
    let device = Device::host();
    let of = |plan: Plan| plan.nodes()[0].geometry.ok_or("a kernel has a geometry");
    let clustered = of(Plan::of(&device, sized(weigh()).shared(64).cluster(2))?)?;
    assert_eq!((clustered.grid, clustered.block), ([4, 2, 1], [8, 1, 1]));
    assert_eq!(clustered.shared_bytes, 64);
    let config = LaunchConfig::for_num_elems(2048);
    let configured = of(Plan::of(&device, weigh().config(config).cooperative())?)?;
    assert_eq!(configured.threads(), 2048);
    Ok(())
}

#[test]
fn symbols() -> Outcome {
    let (device, weights): (_, &Symbol<u32>) = (Device::host(), &WEIGHTS);
    weights.on(&device)?.copy_from_slice(&[0, 5])?;
    Graph::new(&device).launch(weigh().grid(2).block(3))?;
    assert_eq!(CALLS.on(&device)?.to_vec()?, [30]);
    Ok(())
}

#[test]
fn values_slices_and_pointers() -> Outcome {
    let (mut graph, [mut x, mut y, mut log]) = on_host(1);
    let line = Line {
        slope: 1,
        points: [0, 2],
    };
    graph.launch(values(&mut x, line, true, f16::ONE, bf16::ONE, [0, 4]))?;
    graph.launch(add(&mut y, Some(&x), Some(&mut log), &x))?;
    graph.launch(add(&mut y, None, None, &x))?;
    // SAFETY: both buffers have an element.
    graph.launch(unsafe { raw(&log, &y) }.grid(1).block(1))?;
    assert_eq!(log.to_vec()?, [30]);
    let unmet = graph.launch(add(&mut y[..0], None, None, &x));
    assert_eq!(
        unmet.err().map(|error| error.kind()),
        Some(ErrorKind::InvalidArgument)
    );
    Ok(())
}

#[test]
fn atomics() -> Outcome {
    let device = Device::host();
    let (n, b, c) = (device.zeros(1)?, device.zeros(1)?, device.zeros(1)?);
    let (d, e, f) = (device.zeros(1)?, device.zeros(1)?, device.zeros(1)?);
    Graph::new(&device).launch(count(&n, &n, &b, &c, &d, &e, &f))?;
    assert_eq!(n.to_vec()?, [1]);
    Ok(())
}
