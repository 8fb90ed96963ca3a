//! Kernels that nvcc compiles in `build.rs`, so that the program needs no compiler where it runs.

use graph_runtime::prelude::*;

#[cuda_kernels(ptx = include_str!(concat!(env!("OUT_DIR"), "/waves.ptx")), module = WAVES)]
unsafe extern "C" {
    #[name = "waves::PHASE"]
    static PHASE: f32;

    #[name = "waves::real_part<float>"]
    #[reads(PHASE)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(real_part_twin)]
    safe fn real_part(x: &mut [f32], #[len(x)] n: u32);
}

// A cubin or a fatbin loads in the same way, but its kernels keep plain edges.
#[cuda_kernels(cubin = include_bytes!(concat!(env!("OUT_DIR"), "/waves.fatbin")))]
unsafe extern "C" {
    #[name = "waves::PHASE"]
    static FATBIN_PHASE: f32;

    #[name = "waves::real_part<float>"]
    #[reads(FATBIN_PHASE)]
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(real_part_twin)]
    safe fn from_fatbin(x: &mut [f32], #[len(x)] n: u32);
}

fn real_part_twin(x: &mut [f32], _: u32, phase: &[f32]) {
    x.iter_mut().for_each(|x| *x *= phase[0].cos());
}

#[cuda_graph]
fn both(x: &mut Slice<f32>) {
    real_part(&mut x);
    from_fatbin(&mut x);
}

fn main() -> Result<(), Error> {
    WAVES.ptx(75)?; // checks the names and the parameters' sizes, with no GPU
    let device = Device::cuda(0).unwrap_or_else(|error| {
        println!("using the host executor, because {error}");
        Device::host()
    });
    PHASE
        .on(&device)?
        .copy_from_slice(&[std::f32::consts::FRAC_PI_3])?;
    FATBIN_PHASE
        .on(&device)?
        .copy_from_slice(&[std::f32::consts::PI])?;
    let mut x = device.upload(&[8.0; 1000])?;
    Graph::new(&device).launch(both(&mut x))?;
    assert!(x.to_vec()?.iter().all(|x| (x + 4.0).abs() < 1e-5));
    println!("verified");
    Ok(())
}
