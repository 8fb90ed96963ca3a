//! What stands in for each kernel on the host.
#![allow(
    clippy::too_many_arguments,
    reason = "a twin has its kernel's parameters"
)]

use super::HEAD_SIZE;
use super::float4::{Float4, floats, floats_mut};

/// Four separate sums, which the compiler can keep in one vector register.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; 4];
    for (a, b) in a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0) {
        sums = std::array::from_fn(|k| sums[k] + a[k] * b[k]);
    }
    sums.iter().sum()
}

fn product(x: &[f32], weights: &[Float4], bias: &[f32], scale: f32) -> impl Iterator<Item = f32> {
    let rows = floats(weights).chunks_exact(x.len());
    rows.zip(bias)
        .map(move |(row, bias)| dot(row, x) * scale + bias)
}

fn normed_product(
    x: &[Float4],
    weights: &[Float4],
    bias: &[f32],
    epsilon: f32,
) -> impl Iterator<Item = f32> {
    let x = floats(x);
    let mean = x.iter().sum::<f32>() / x.len() as f32;
    let variance = (dot(x, x) / x.len() as f32 - mean * mean).max(0.0);
    product(x, weights, bias, (variance + epsilon).sqrt().recip())
}

pub fn embed(
    position: u32,
    token: &u32,
    words: &[Float4],
    positions: &[Float4],
    x: &mut [Float4],
    words_len: u32,
    width: u32,
) {
    let word = (*token).min(words_len / width - 1);
    let word = floats(&words[word as usize * x.len()..]);
    let place = floats(&positions[position as usize * x.len()..]);
    for ((x, word), place) in floats_mut(x).iter_mut().zip(word).zip(place) {
        *x = word + place;
    }
}

pub fn project_qkv(
    position: u32,
    x: &[Float4],
    weights: &[Float4],
    bias: &[f32],
    epsilon: f32,
    query: &mut [Float4],
    cache: &mut [Float4],
    _: u32,
    _: u32,
) {
    let entry = floats_mut(&mut cache[position as usize * 2 * x.len()..]);
    let outputs = floats_mut(query).iter_mut().chain(entry);
    for (y, value) in outputs.zip(normed_product(x, weights, bias, epsilon)) {
        *y = value;
    }
}

pub fn attend(position: u32, query: &[Float4], cache: &[Float4], y: &mut [Float4], _: u32) {
    let query = floats(query);
    let entries = floats(cache).chunks_exact(2 * query.len());
    let entries = entries.take(position as usize + 1);
    for (head, y) in floats_mut(y).chunks_exact_mut(HEAD_SIZE).enumerate() {
        let start = head * HEAD_SIZE;
        let query_of_head = &query[start..][..HEAD_SIZE];
        let score = |entry: &[f32]| dot(query_of_head, &entry[start..]) / (HEAD_SIZE as f32).sqrt();
        let scores: Vec<_> = entries.clone().map(score).collect();
        let peak = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - peak).exp()).sum();
        y.fill(0.0);
        for (entry, score) in entries.clone().zip(scores) {
            let weight = (score - peak).exp() / total;
            for (y, value) in y.iter_mut().zip(&entry[query.len() + start..]) {
                *y += weight * value;
            }
        }
    }
}

pub fn project_residual(x: &[Float4], weights: &[Float4], bias: &[f32], y: &mut [Float4], _: u32) {
    for (y, value) in floats_mut(y)
        .iter_mut()
        .zip(product(floats(x), weights, bias, 1.0))
    {
        *y += value;
    }
}

pub fn project_gelu(
    x: &[Float4],
    weights: &[Float4],
    bias: &[f32],
    epsilon: f32,
    y: &mut [Float4],
    _: u32,
    _: u32,
) {
    for (y, v) in floats_mut(y)
        .iter_mut()
        .zip(normed_product(x, weights, bias, epsilon))
    {
        *y = 0.5 * v * (1.0 + (0.797_884_6 * (v + 0.044_715 * v * v * v)).tanh());
    }
}

pub fn project_logits(
    x: &[Float4],
    weights: &[Float4],
    bias: &[f32],
    epsilon: f32,
    logits: &mut [f32],
    _: u32,
    _: u32,
) {
    for (logit, value) in logits
        .iter_mut()
        .zip(normed_product(x, weights, bias, epsilon))
    {
        *logit = value;
    }
}

pub fn argmax(logits: &[f32], token: &mut u32, _: u32) {
    let mut best = (0, f32::MIN);
    for (index, &logit) in (0..).zip(logits) {
        if logit > best.1 {
            best = (index, logit);
        }
    }
    *token = best.0;
}
