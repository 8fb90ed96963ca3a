//! GPT-2 as the textbook has it, on the weights as they were saved. It shares no arithmetic with
//! the kernels or their twins: it takes all positions at once, has no cache, and folds nothing.

use crate::checkpoint::{Affine, Checkpoint};
use kernels::gpt2::HEAD_SIZE;
use std::f32::consts::FRAC_2_PI;
use std::thread;

type Vector = Vec<f32>;

/// The logits after each of `tokens`.
pub fn logits(model: &Checkpoint, tokens: &[u32]) -> Vec<Vector> {
    let (width, epsilon) = (model.config.width, model.config.epsilon);
    let places = model.positions.chunks(width);
    let mut xs: Vec<_> = (tokens.iter().zip(places))
        .map(|(&token, place)| add(&model.words[token as usize * width..], place))
        .collect();
    for block in &model.blocks {
        let qkvs = each(xs.len(), |t| {
            linear(
                &block.qkv,
                &normalize(&block.attention_norm, &xs[t], epsilon),
            )
        });
        xs = each(xs.len(), |t| {
            let x = add(
                &xs[t],
                &linear(&block.attention_out, &attention(&qkvs[..=t])),
            );
            let inner = linear(&block.mlp_in, &normalize(&block.mlp_norm, &x, epsilon));
            let inner: Vector = inner.into_iter().map(gelu).collect();
            add(&x, &linear(&block.mlp_out, &inner))
        });
    }
    each(xs.len(), |t| {
        let x = normalize(&model.final_norm, &xs[t], epsilon);
        model
            .words
            .chunks(width)
            .map(|word| dot(word, &x))
            .collect()
    })
}

/// Computes a vector for each of `count` positions, on all cores.
fn each(count: usize, compute: impl Fn(usize) -> Vector + Sync) -> Vec<Vector> {
    let share = count.div_ceil(thread::available_parallelism().map_or(1, usize::from));
    let (mut results, compute) = (vec![Vector::new(); count], &compute);
    thread::scope(|scope| {
        for (part, results) in results.chunks_mut(share).enumerate() {
            scope.spawn(move || {
                for (t, result) in (part * share..).zip(results) {
                    *result = compute(t);
                }
            });
        }
    });
    results
}

fn add(a: &[f32], b: &[f32]) -> Vector {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn add_scaled(sum: &mut [f32], scale: f32, values: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += scale * value;
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn gelu(x: f32) -> f32 {
    x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

fn linear(layer: &Affine, x: &[f32]) -> Vector {
    let mut y = layer.bias.clone();
    for (&x, row) in x.iter().zip(layer.weight.chunks(layer.bias.len())) {
        add_scaled(&mut y, x, row);
    }
    y
}

fn normalize(norm: &Affine, x: &[f32], epsilon: f32) -> Vector {
    let mean = x.iter().sum::<f32>() / x.len() as f32;
    let centred: Vector = x.iter().map(|x| x - mean).collect();
    let deviation = (dot(&centred, &centred) / x.len() as f32 + epsilon).sqrt();
    (0..x.len())
        .map(|i| centred[i] / deviation * norm.weight[i] + norm.bias[i])
        .collect()
}

/// The attention of the last position to all, from each position's queries, keys and values.
fn attention(qkvs: &[Vector]) -> Vector {
    let (last, width) = (qkvs.len() - 1, qkvs[0].len() / 3);
    let mut y = vec![0.0; width];
    for (head, y) in y.chunks_mut(HEAD_SIZE).enumerate() {
        let part =
            |t: usize, third: usize| &qkvs[t][third * width + head * HEAD_SIZE..][..HEAD_SIZE];
        let scores: Vector = (0..=last)
            .map(|t| dot(part(last, 0), part(t, 1)) / (HEAD_SIZE as f32).sqrt())
            .collect();
        let peak = scores.iter().copied().fold(f32::MIN, f32::max);
        let weights: Vector = scores.iter().map(|score| (score - peak).exp()).collect();
        let total: f32 = weights.iter().sum();
        for (t, weight) in weights.iter().enumerate() {
            add_scaled(y, weight / total, part(t, 2));
        }
    }
    y
}
