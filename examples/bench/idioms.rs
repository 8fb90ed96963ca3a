//! A chain of `const __restrict__` kernels, whose text cannot say whether their variants are faster.

use crate::duel::{Duel, chain};
use crate::harness::{Result, Row, hash_all, hash_floats, seed};
use crate::raw::{self, Call};
use graph_runtime::prelude::*;
use kernels::habits::{self, triple};
use kernels::idioms::{MODULE, add_residual, rms_norm, rotate, silu_times};

const LAYERS: usize = 16;
const WIDTH: usize = 2048;
const LEN: usize = 4 * WIDTH;
/// Each thread of `triple` goes round its loop 32 times, which a variant does far more slowly.
const LOOP_BLOCKS: u32 = 32;
const LOOP_WORDS: usize = 1 << 18;

struct State {
    activations: [Buffer<f32>; 4],
    weights: Buffer<f32>,
    looped: [Buffer<u32>; 2],
}

#[cuda_graph]
fn layers(has_loops: bool, state: &mut State) {
    let [x, normed, rotated, gated] = &mut state.activations;
    let [to, from] = &mut state.looped;
    for _ in 0..LAYERS {
        rms_norm(&mut normed, &x, &state.weights);
        rotate(&mut rotated, &normed, &state.weights);
        add_residual(&mut x, &rotated);
        rms_norm(&mut normed, &x, &state.weights);
        silu_times(&mut gated, &normed, &rotated);
        add_residual(&mut x, &gated);
        if has_loops {
            triple(&mut to, &from).grid(LOOP_BLOCKS).block(256);
        }
    }
}

fn wave(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at as f32).sin()).collect()
}

/// With `has_loops`, each layer ends in a kernel whose variant is slower than the original.
pub fn run(device: &Device, case: &'static str, has_loops: bool) -> Result<Vec<Row>> {
    let floats = || device.zeros(LEN);
    let state = State {
        activations: [floats()?, floats()?, floats()?, floats()?],
        weights: device.upload(&wave(WIDTH))?,
        looped: [device.zeros(LOOP_WORDS)?, device.zeros(LOOP_WORDS)?],
    };
    let stream = raw::stream_of(device)?;
    let names = ["rms_norm", "rotate", "silu_times", "add_residual"];
    let [norm, rotate, silu, add] = raw::load(&stream, &MODULE, names)?;
    let [triple] = raw::load(&stream, &habits::MODULE, ["triple"])?;
    let [x, normed, rotated, gated] = raw::addresses(device, &state.activations)?[..].try_into()?;
    let [to, from] = raw::addresses(device, &state.looped)?[..].try_into()?;
    let weights = raw::address(device, &state.weights)?;
    let [width, len] = [WIDTH, LEN].map(|size| size as u64);
    let blocks = LEN as u32 / 256;
    let norm = Call::new(
        &norm,
        (LEN / WIDTH) as u32,
        1024,
        &[normed, x, weights, width],
    );
    let mut layer = vec![
        norm,
        Call::new(
            &rotate,
            blocks / 2,
            256,
            &[rotated, normed, weights, width, len],
        ),
        Call::new(&add, blocks, 256, &[x, rotated, len]),
        norm,
        Call::new(&silu, blocks, 256, &[gated, normed, rotated, len]),
        Call::new(&add, blocks, 256, &[x, gated, len]),
    ];
    if has_loops {
        layer.push(Call::new(
            &triple,
            LOOP_BLOCKS,
            256,
            &[to, from, LOOP_WORDS as u64],
        ));
    }
    let duel = Duel {
        case,
        steps: LAYERS,
        state,
        reset: |state| {
            state.activations[0].copy_from_slice(&wave(LEN))?;
            seed(&mut state.looped)
        },
        digest: |state| Ok(hash_floats(&state.activations[0])? ^ hash_all(&state.looped)?),
    };
    let replay = chain(device, layer.repeat(LAYERS).into_iter())?;
    duel.run(device, replay, |graph, state| {
        graph.launch(layers(has_loops, state))
    })
}
