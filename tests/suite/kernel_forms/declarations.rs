//! One declaration for each form.

use graph_runtime::prelude::*;
use graph_runtime::{AtomicF32, Geometry, bf16, f16};
use std::sync::atomic::Ordering;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Affine {
    pub shift: u8,
    pub scale: f64,
    pub shifts: [f32; 2],
}

#[cuda_kernels(
    source = "tests/suite/cuda/forms.cu",
    options = ["-DFROM_OPTIONS=1"],
    headers = ["tests/suite/cuda/include/listed.cuh"],
    module = FORMS,
)]
unsafe extern "C" {
    #[name = "ops::scale<__half, 2>"]
    #[launch(grid = 1, block = n)]
    #[twin(|x, offset, _| x.iter_mut().for_each(|x| *x = *x + *x + offset))]
    pub safe fn double_f16(x: &mut [f16], offset: f16, #[len(x)] n: u32);

    #[name = "ops::scale<__nv_bfloat16, -1>"]
    #[launch(grid = 1, block = n)]
    #[twin(|x, offset, _| x.iter_mut().for_each(|x| *x = offset - *x))]
    pub safe fn negate_bf16(x: &mut [bf16], offset: bf16, #[len(x)] n: u32);

    #[launch(grid = 1, block = n)]
    #[twin(transform_twin)]
    pub safe fn transform(
        affine: Affine,
        negate: bool,
        bias: Option<&[f64]>,
        x: &mut [f64],
        total: Option<&AtomicF32>,
        #[len(x, bias)] n: u32,
    );

    #[requires(x.len() == 3)]
    #[launch(grid = 1, block = 1)]
    pub safe fn constants(x: &mut [u32]);

    pub static WEIGHTS: [u32; 3];
    pub static CALLS: u32;

    #[reads(WEIGHTS)]
    #[writes(CALLS)]
    #[requires(x.len() == 1)]
    #[launch(grid = 1, block = 1)]
    #[twin(|x, weights, calls| (x[0], calls[0]) = (x[0] * weights[0] + weights[2], calls[0] + 1))]
    pub safe fn weigh(x: &mut [u32]);

    #[writes(CALLS)]
    #[launch(grid = 1, block = 1)]
    #[twin(|calls| calls[0] += 100)]
    pub safe fn count_call();

    #[requires(out.len() == 7)]
    #[twin(report_geometry_twin, geometry)]
    pub safe fn report_geometry(out: &mut [u32]);

    #[launch(grid = 1, block = 256, shared = 4 * x.len())]
    #[twin(|x, _| x.reverse())]
    pub safe fn reverse(x: &mut [u32], #[len(x)] n: u32);

    #[launch(grid = n, block = 1)]
    pub safe fn ask_neighbour(base: u32, out: &mut [u32], #[len(out)] n: u32);

    #[launch(grid = n, block = 1, cooperative)]
    pub safe fn rotate(base: u32, x: &mut [u32], #[len(x)] n: u32);
}

#[cuda_kernels(ptx = "tests/suite/cuda/increment.ptx")]
unsafe extern "C" {
    #[name = "increment"]
    #[requires(!x.is_empty())]
    #[launch(grid = 1, block = 1)]
    pub safe fn increment_ptx(x: &mut [u32], by: u32);
}

#[cuda_kernels(cubin = "tests/suite/cuda/increment.cubin")]
unsafe extern "C" {
    #[name = "increment"]
    #[requires(!x.is_empty())]
    #[launch(grid = 1, block = 1)]
    pub safe fn increment_cubin(x: &mut [u32], by: u32);
}

fn transform_twin(
    affine: Affine,
    negate: bool,
    bias: Option<&[f64]>,
    x: &mut [f64],
    total: Option<&AtomicF32>,
    _: u32,
) {
    for (at, x) in x.iter_mut().enumerate() {
        let shift = f64::from(affine.shifts[usize::from(affine.shift & 1)]);
        let value = affine.scale * *x + shift + bias.map_or(0.0, |bias| bias[at]);
        *x = if negate { -value } else { value };
        total.inspect(|total| _ = total.fetch_add(value as f32, Ordering::Relaxed));
    }
}

fn report_geometry_twin(
    Geometry {
        grid,
        block,
        shared_bytes,
        ..
    }: Geometry,
    out: &mut [u32],
) {
    out.copy_from_slice(&[&grid[..], &block, &[shared_bytes]].concat());
}
