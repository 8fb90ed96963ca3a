//! What stands in for each kernel on the host.
#![allow(
    clippy::too_many_arguments,
    reason = "a twin has its kernel's parameters"
)]

use super::{Attention, NOMINEES, Place, Rotation};
use graph_runtime::bf16;
use std::f64::consts::TAU;

/// Unlike `bf16::to_f32` it has no branch for NaN, so loops over it use vector instructions.
fn widen(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

fn widened(values: &[bf16]) -> Vec<f32> {
    values.iter().copied().map(widen).collect()
}

/// The lengths are multiples of 8.
fn dot(a: &[bf16], b: &[f32]) -> f32 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        sums = std::array::from_fn(|k| sums[k] + widen(a[k]) * b[k]);
    }
    sums.iter().sum()
}

fn product(weights: &[bf16], x: &[f32]) -> Vec<f32> {
    weights.chunks(x.len()).map(|row| dot(row, x)).collect()
}

fn normed(x: &[f32], gain: &[bf16], epsilon: f32) -> Vec<f32> {
    let mean_square = x.iter().map(|x| x * x).sum::<f32>() / x.len() as f32;
    let scale = (mean_square + epsilon).sqrt().recip();
    let scaled = x.iter().zip(gain).map(|(x, &gain)| x * scale * widen(gain));
    scaled.collect()
}

fn store(to: &mut [bf16], values: &[f32]) {
    for (to, &value) in to.iter_mut().zip(values) {
        *to = bf16::from_f32(value);
    }
}

pub fn embed(
    tokens: &[u32],
    first: Place,
    words: &[bf16],
    frequencies: &[f64],
    x: &mut [f32],
    places: &mut [Place],
    rotations: &mut [Rotation],
    vocabulary: u32,
    width: u32,
    _: u32,
) {
    let width = width as usize;
    for (row, &token) in tokens.iter().enumerate() {
        let word = &words[token.min(vocabulary - 1) as usize * width..][..width];
        x[row * width..][..width].copy_from_slice(&widened(word));
        let position = first.position.wrapping_add(row as u32);
        places[row] = Place { position, ..first };
        for (pair, frequency) in frequencies.iter().enumerate() {
            let angle = TAU * frequency * f64::from(position);
            rotations[row * frequencies.len() + pair] = Rotation {
                cos: angle.cos() as f32,
                sin: angle.sin() as f32,
            };
        }
    }
}

pub fn project_qkv(
    x: &[f32],
    gain: &[bf16],
    epsilon: f32,
    weights: &[bf16],
    shape: Attention,
    place: &Place,
    rotations: &[Rotation],
    queries: &mut [bf16],
    cache: &mut [bf16],
    _: u32,
) {
    let sums = product(weights, &normed(x, gain, epsilon));
    rotate(&sums, shape, &[*place], rotations, queries, cache);
}

pub fn project_gated(
    x: &[f32],
    gain: &[bf16],
    epsilon: f32,
    weights: &[bf16],
    y: &mut [bf16],
    _: u32,
    pairs: u32,
) {
    let sums = product(weights, &normed(x, gain, epsilon));
    gate(&sums, y, pairs as usize);
}

pub fn project_logits(
    x: &[f32],
    gain: &[bf16],
    epsilon: f32,
    weights: &[bf16],
    y: &mut [f32],
    _: u32,
    _: u32,
) {
    y.copy_from_slice(&product(weights, &normed(x, gain, epsilon)));
}

pub fn project_residual(x: &[bf16], weights: &[bf16], y: &mut [f32], _: u32, _: u32) {
    for (y, sum) in y.iter_mut().zip(product(weights, &widened(x))) {
        *y += sum;
    }
}

pub fn normalize(x: &[f32], gain: &[bf16], epsilon: f32, y: &mut [bf16], _: u32) {
    for (x, y) in x.chunks(gain.len()).zip(y.chunks_mut(gain.len())) {
        store(y, &normed(x, gain, epsilon));
    }
}

pub fn rotate(
    sums: &[f32],
    shape: Attention,
    places: &[Place],
    rotations: &[Rotation],
    queries: &mut [bf16],
    cache: &mut [bf16],
) {
    for (row, place) in places.iter().enumerate() {
        let mut sums = sums[row * shape.outputs()..][..shape.outputs()].to_vec();
        let (pairs, _) = sums[..shape.queries() + shape.keys()].as_chunks_mut();
        let rotations = &rotations[row * shape.pairs()..][..shape.pairs()];
        for ([a, b], Rotation { cos, sin }) in pairs.iter_mut().zip(rotations.iter().cycle()) {
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
        let (query, entry) = sums.split_at(shape.queries());
        store(&mut queries[row * shape.queries()..], query);
        store(&mut cache[shape.entry(place.slot, place.position)..], entry);
    }
}

pub fn gate(sums: &[f32], y: &mut [bf16], _: usize) {
    for (y, [gate, up]) in y.iter_mut().zip(sums.as_chunks().0) {
        *y = bf16::from_f32(gate / (1.0 + (-gate).exp()) * up);
    }
}

pub fn attend(
    queries: &[bf16],
    cache: &[bf16],
    shape: Attention,
    places: &[Place],
    y: &mut [bf16],
) {
    let (size, heads) = (shape.head_size as usize, shape.heads as usize);
    for (index, (query, y)) in queries.chunks(size).zip(y.chunks_mut(size)).enumerate() {
        let (place, query) = (places[index / heads], widened(query));
        let kv_head = index % heads / (heads / shape.kv_heads as usize);
        let entries = (0..=place.position.min(shape.context - 1))
            .map(|position| &cache[shape.entry(place.slot, position) + kv_head * size..]);
        let score = |entry: &[bf16]| dot(&entry[..size], &query) / (size as f32).sqrt();
        let scores: Vec<_> = entries.clone().map(score).collect();
        let peak = scores.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = scores.iter().map(|score| (score - peak).exp()).sum();
        let mut sums = vec![0.0; size];
        for (entry, score) in entries.zip(scores) {
            let weight = (score - peak).exp() / total;
            for (sum, &value) in sums.iter_mut().zip(&entry[shape.keys()..]) {
                *sum += weight * widen(value);
            }
        }
        store(y, &sums);
    }
}

/// The kernel's generator, so that a seed draws the same tokens on either device.
fn splitmix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

fn noise(place: &Place, token: u32) -> f32 {
    let bits =
        splitmix(splitmix(place.seed) ^ (u64::from(place.position) << 32 | u64::from(token)));
    let uniform = ((bits >> 41) as f32 + 0.5) / (1 << 23) as f32;
    -(-uniform.ln()).ln()
}

pub fn nominate(
    logits: &[f32],
    places: &[Place],
    temperature: f32,
    candidates: &mut [u64],
    vocabulary: u32,
) {
    candidates.fill(0);
    for (row, place) in places.iter().enumerate() {
        for (token, &logit) in (0..vocabulary).zip(&logits[row * vocabulary as usize..]) {
            let score = match temperature > 0.0 {
                true => logit + temperature * noise(place, token),
                false => logit,
            };
            let rank = match score.is_sign_negative() {
                true => !score.to_bits(),
                false => score.to_bits() | 1 << 31,
            };
            let best = &mut candidates[row * NOMINEES + token as usize / 256 % NOMINEES];
            if !score.is_nan() {
                *best = (*best).max(u64::from(rank) << 32 | u64::from(!token));
            }
        }
    }
}

pub fn elect(candidates: &[u64], places: &[Place], tokens: &mut [u32], _: u32) {
    for (candidates, place) in candidates.chunks(NOMINEES).zip(places) {
        if let Some(token) = tokens.get_mut(place.slot as usize) {
            *token = !(candidates.iter().copied().fold(0, u64::max) as u32);
        }
    }
}
