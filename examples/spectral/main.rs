//! A pseudo-spectral solver in `f64`, with cuFFT, that the GPU stops by itself.
//!
//! It solves Burgers' equation for a potential, `dφ/dt = ∇²φ + |∇φ|² / 2`, on a periodic square,
//! until the flow has lost most of its energy. With `φ = 2 ln θ` that is the heat equation for `θ`
//! (the Cole-Hopf transformation), which gives the exact solution to compare with.
//!
//! It writes a picture to the path given as its argument, or to `spectral.png`.

#[path = "../common/mod.rs"]
mod common;
mod fft;

use fft::{FORWARD, Fft, INVERSE};
use graph_runtime::prelude::*;
use kernels::spectral::{Complex, advance, half_square, judge};
use std::f64::consts::TAU;

const SIDE: usize = 128;
const CELLS: usize = SIDE * SIDE;
const TIME_STEP: f64 = 2e-4;
const MAX_STEPS: u32 = 10_000;
/// The waves of `θ - 1`: amplitude, wave numbers and phase.
const WAVES: [[f64; 4]; 4] = [
    [0.35, 1.0, 1.0, 0.0],
    [0.25, 2.0, -1.0, 1.0],
    [0.15, 0.0, 3.0, 2.0],
    [0.10, 3.0, 2.0, 0.5],
];

struct Solver {
    fft: Fft,
    /// The transform of φ.
    spectrum: Buffer<Complex>,
    /// By turns the gradient, as one complex field, and the nonlinear term.
    work: Buffer<Complex>,
    steps: Buffer<u32>,
    goes_on: Buffer<u32>,
}

impl Solver {
    /// From the transform of the gradient to that of the nonlinear term.
    #[cuda_graph]
    fn nonlinear_term(&mut self) {
        self.fft.transform(&mut self.work, INVERSE);
        half_square(&mut self.work);
        self.fft.transform(&mut self.work, FORWARD);
    }

    /// Takes midpoint steps, up to the first that begins with no more energy than `limit`. It
    /// leaves φ in `spectrum`, times the number of cells.
    #[cuda_graph]
    fn solve(&mut self, start: &Slice<Complex>, limit: f64) {
        let (side, half) = (SIDE as u32, TIME_STEP / 2.0);
        copy(&mut self.spectrum, &start);
        self.fft.transform(&mut self.spectrum, FORWARD);
        fill(&mut self.work, Complex::default());
        advance(&mut self.spectrum, &mut self.work, side, 0.0, 0.0, 0);
        fill(&mut self.steps, 0);
        fill(&mut self.goes_on, 1);
        while on_device!(&self.goes_on, max = MAX_STEPS) {
            self.nonlinear_term();
            // The zeroth coefficient is the sum of the energy over all cells.
            judge(
                &self.work[..1],
                limit * CELLS as f64,
                &mut self.goes_on,
                &mut self.steps,
            );
            advance(&mut self.spectrum, &mut self.work, side, half, half, 0);
            self.nonlinear_term();
            advance(&mut self.spectrum, &mut self.work, side, TIME_STEP, half, 1);
        }
        self.fft.transform(&mut self.spectrum, INVERSE);
    }
}

/// For each cell, the exact φ and the energy `|∇φ|² / 2`.
fn exact(time: f64) -> impl Iterator<Item = [f64; 2]> {
    (0..CELLS).map(move |cell| {
        let [x, y] = [cell % SIDE, cell / SIDE].map(|index| TAU * index as f64 / SIDE as f64);
        let (mut theta, mut dx, mut dy) = (1.0, 0.0, 0.0);
        for [amplitude, kx, ky, phase] in WAVES {
            let amplitude = amplitude * (-(kx * kx + ky * ky) * time).exp();
            let (sin, cos) = (kx * x + ky * y + phase).sin_cos();
            theta += amplitude * cos;
            (dx, dy) = (dx - kx * amplitude * sin, dy - ky * amplitude * sin);
        }
        [
            2.0 * f64::ln(theta),
            2.0 * (dx * dx + dy * dy) / (theta * theta),
        ]
    })
}

fn mean_energy(time: f64) -> f64 {
    exact(time).map(|[_, energy]| energy).sum::<f64>() / CELLS as f64
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("spectral.png".to_owned());
    let device = common::device()?;
    let mut solver = Solver {
        fft: Fft::new(&device, SIDE as u16)?,
        spectrum: device.zeros(CELLS)?,
        work: device.zeros(CELLS)?,
        steps: device.zeros(1)?,
        goes_on: device.zeros(1)?,
    };
    let start: Vec<_> = exact(0.0).map(|[re, _]| Complex { re, im: 0.0 }).collect();
    let (start, limit) = (device.upload(&start)?, mean_energy(0.0) / 3.0);
    Graph::new(&device).launch(solver.solve(&start, limit))?;

    let steps = solver.steps.to_vec()?[0];
    let time = f64::from(steps) * TIME_STEP;
    let found: Vec<_> = (solver.spectrum.to_vec()?.iter())
        .map(|it| it.re / CELLS as f64)
        .collect();
    let errors = found
        .iter()
        .zip(exact(time))
        .map(|(found, [phi, _])| (found - phi).abs());
    let error = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    println!("stopped after {steps} steps, at time {time:.4}, with a largest error of {error:.1e}");

    // The start is on the left, and the result on the right.
    let before: Vec<_> = exact(0.0).map(|[phi, _]| phi).collect();
    let rows = before.chunks(SIDE).zip(found.chunks(SIDE));
    let cells = rows.flat_map(|(left, right)| left.iter().chain(right));
    let shades: Vec<_> = cells.map(|phi| (phi + 3.0) as f32 / 4.3).collect();
    common::write_picture(&path, 2 * SIDE as u32, &shades)?;

    common::time_beside_streams(&device, |graph| graph.launch(solver.solve(&start, limit)))?;
    let [last, earlier] = [1.0, 2.0].map(|back| mean_energy(time - back * TIME_STEP));
    common::verdict(
        error < 1e-5 && last <= limit && limit < earlier,
        "the field and the step at which it stopped, against the exact solution",
    );
    Ok(())
}
