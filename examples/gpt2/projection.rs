//! Lays a linear layer out for the kernels, and folds a layer norm into it.

use crate::checkpoint::Affine;
use graph_runtime::prelude::*;
use kernels::gpt2::Float4;

/// A matrix with one row for each output, and its bias, on the device.
pub struct Projection {
    pub weights: Buffer<Float4>,
    pub bias: Buffer<f32>,
}

impl Projection {
    /// `linear` alone.
    pub fn plain(device: &Device, linear: &Affine) -> Result<Self, Error> {
        Self::upload(device, &rows_by_output(linear), &linear.bias)
    }

    /// `norm` and then `linear`, for a normed product.
    pub fn normed(device: &Device, norm: &Affine, linear: &Affine) -> Result<Self, Error> {
        Self::folded(device, norm, rows_by_output(linear), linear.bias.clone())
    }

    /// `norm` and then a product with each word's embedding, for a normed product.
    pub fn logits(device: &Device, norm: &Affine, words: &[f32]) -> Result<Self, Error> {
        let bias = vec![0.0; words.len() / norm.weight.len()];
        Self::folded(device, norm, words.to_vec(), bias)
    }

    /// For a row `w`, `w . (gain * (x - mean(x)) / deviation + shift)` is
    /// `(w * gain - mean(w * gain)) . x / deviation + w . shift`. Only the division needs `x`.
    fn folded(
        device: &Device,
        norm: &Affine,
        mut rows: Vec<f32>,
        mut bias: Vec<f32>,
    ) -> Result<Self, Error> {
        let dot = |a: &[f32], b: &[f32]| -> f64 {
            a.iter()
                .zip(b)
                .map(|(&a, &b)| f64::from(a) * f64::from(b))
                .sum()
        };
        for (row, bias) in rows.chunks_exact_mut(norm.weight.len()).zip(&mut bias) {
            *bias += dot(row, &norm.bias) as f32;
            let mean = (dot(row, &norm.weight) / row.len() as f64) as f32;
            for (weight, gain) in row.iter_mut().zip(&norm.weight) {
                *weight = *weight * gain - mean;
            }
        }
        Self::upload(device, &rows, &bias)
    }

    fn upload(device: &Device, rows: &[f32], bias: &[f32]) -> Result<Self, Error> {
        Ok(Self {
            weights: device.upload(&Float4::pack(rows))?,
            bias: device.upload(bias)?,
        })
    }
}

fn rows_by_output(linear: &Affine) -> Vec<f32> {
    let outputs = linear.bias.len();
    let column = |output| linear.weight[output..].iter().step_by(outputs);
    (0..outputs).flat_map(column).copied().collect()
}
