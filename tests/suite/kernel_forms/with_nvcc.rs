//! Source that nvcc compiles. These tests need it beside the GPU.

use crate::rig::*;

on_every_executor!(gpu: a_whole_program_runs, its_kernels_can_launch_kernels);

#[cuda_kernels(module = PROGRAM, source = "tests/sources/host/program.cu", nvcc)]
unsafe extern "C" {
    #[name = "ops::total<float, 64>"]
    #[requires(x.len() == 64)]
    #[launch(grid = 1, block = 64)]
    safe fn total(x: &[f32], sum: &mut f32);

    #[requires(x.len() == 2)]
    #[launch(grid = 1, block = 1)]
    #[reads(OFFSETS)]
    safe fn square(x: &mut [f32]);

    #[name = "ops::OFFSETS"]
    static OFFSETS: [f32; 2];
}

#[cuda_graph]
fn total_and_square(x: &Slice<f32>, z: &mut Slice<f32>) {
    total(x, &mut z[..1]);
    square(&mut z);
}

fn a_whole_program_runs(rig: &Rig) -> Outcome {
    let x = rig.device.upload(&[0.25; 64])?;
    let mut z = rig.device.zeros(2)?;
    OFFSETS.on(&rig.device)?.copy_from_slice(&[-13.0, 1.0])?;
    rig.graph().launch(total_and_square(&x, &mut z))?;
    // Twice the square of 3 + i.
    assert_eq!(z.to_vec()?, [16.0, 12.0]);
    assert!(PROGRAM.plain_edges(90)?.is_empty());
    Ok(())
}

#[cuda_kernels(
    nvcc,
    dynamic_parallelism,
    code = "
    #include <vector>
    static __global__ void child(unsigned* x) { x[threadIdx.x] = 7 + threadIdx.x; }
    static __global__ void parent(unsigned* x) { child<<<1, 2>>>(x); }"
)]
unsafe extern "C" {
    #[requires(x.len() == 2)]
    #[launch(grid = 1, block = 1)]
    safe fn parent(x: &mut [u32]);
}

fn its_kernels_can_launch_kernels(rig: &Rig) -> Outcome {
    let [mut x] = rig.buffers(2);
    rig.graph().launch(parent(&mut x))?;
    assert_eq!(x.to_vec()?, [7, 8]);
    Ok(())
}
