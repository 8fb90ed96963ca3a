//! The pointwise parts of a pseudo-spectral solver.

use graph_runtime::prelude::*;
use std::ops::{Add, Mul};

/// A complex number, laid out as cuFFT's.
#[derive(Clone, Copy, Debug, Default, Plain)]
#[repr(C, align(16))]
pub struct Complex {
    /// The real part.
    pub re: f64,
    /// The imaginary part.
    pub im: f64,
}

#[cuda_kernels(source = "cuda/spectral.cu", module = MODULE)]
unsafe extern "C" {
    /// Replaces each value with half its squared magnitude.
    #[launch(grid = n.div_ceil(256), block = 256)]
    #[twin(half_square_twin)]
    pub safe fn half_square(field: &mut [Complex], #[len(field)] n: u32);

    /// Moves `spectrum` on by `step`: diffusion exactly, plus the nonlinear term in `work`, which
    /// diffuses for `lag`. The result is stored only if it `commits`. `work` gets its gradient,
    /// `d/dx + i d/dy`, scaled for an inverse transform.
    #[requires(spectrum.len() == side as usize * side as usize, work.len() == spectrum.len())]
    #[launch(grid = side.saturating_mul(side).div_ceil(256), block = 256)]
    #[twin(advance_twin)]
    pub safe fn advance(
        spectrum: &mut [Complex],
        work: &mut [Complex],
        side: u32,
        step: f64,
        lag: f64,
        commits: u32,
    );

    /// Counts a step, and says whether the real part of `energy` is still above `limit`.
    #[launch(grid = 1, block = 1)]
    #[twin(|energy, limit, goes_on, steps| (*goes_on, *steps) = ((energy.re > limit).into(), *steps + 1))]
    pub safe fn judge(energy: &Complex, limit: f64, goes_on: &mut u32, steps: &mut u32);
}

fn half_square_twin(field: &mut [Complex], _: u32) {
    for Complex { re, im } in field {
        (*re, *im) = ((*re * *re + *im * *im) / 2.0, 0.0);
    }
}

fn advance_twin(
    spectrum: &mut [Complex],
    work: &mut [Complex],
    side: u32,
    step: f64,
    lag: f64,
    commits: u32,
) {
    let (side, cells) = (side as usize, spectrum.len() as f64);
    let wave_number =
        |index: usize| index as f64 - if index < side / 2 { 0.0 } else { side as f64 };
    for (at, (value, work)) in spectrum.iter_mut().zip(work).enumerate() {
        let (kx, ky) = (wave_number(at % side), wave_number(at / side));
        let decay = |time: f64| (-(kx * kx + ky * ky) * time).exp();
        let next = *value * decay(step) + *work * (step * decay(lag));
        if commits != 0 {
            *value = next;
        }
        *work = next * Complex { re: -ky, im: kx } * cells.recip();
    }
}

impl Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            re: self.re + other.re,
            im: self.im + other.im,
        }
    }
}

impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

impl Mul<f64> for Complex {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            re: self.re * factor,
            im: self.im * factor,
        }
    }
}
