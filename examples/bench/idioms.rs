//! A chain of `const __restrict__` kernels, whose text cannot say whether their variants are faster.

use crate::duel::{Duel, chain};
use crate::harness::{Result, Row, hash_floats};
use crate::raw::{self, Call};
use graph_runtime::prelude::*;
use kernels::idioms::{MODULE, add_residual, negate_rows, rms_norm, rotate, silu_times};

const LAYERS: usize = 16;
const WIDTH: usize = 2048;
const LEN: usize = 4 * WIDTH;

struct State {
    activations: [Buffer<f32>; 4],
    weights: Buffer<f32>,
}

#[cuda_graph]
fn layers(has_slow_variant: bool, state: &mut State) {
    let [x, normed, rotated, gated] = &mut state.activations;
    for _ in 0..LAYERS {
        rms_norm(&mut normed, &x, &state.weights);
        rotate(&mut rotated, &normed, &state.weights);
        add_residual(&mut x, &rotated);
        rms_norm(&mut normed, &x, &state.weights);
        if has_slow_variant {
            negate_rows(&mut rotated, &normed, WIDTH as u32);
        }
        silu_times(&mut gated, &normed, &rotated);
        add_residual(&mut x, &gated);
    }
}

fn wave(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at as f32).sin()).collect()
}

/// With `has_slow_variant`, each layer has a kernel whose variant is slower than the original.
pub fn run(device: &Device, case: &'static str, has_slow_variant: bool) -> Result<Vec<Row>> {
    let floats = || device.zeros(LEN);
    let state = State {
        activations: [floats()?, floats()?, floats()?, floats()?],
        weights: device.upload(&wave(WIDTH))?,
    };
    let stream = raw::stream_of(device)?;
    let names = [
        "rms_norm",
        "rotate",
        "silu_times",
        "add_residual",
        "negate_rows",
    ];
    let [norm, rotate, silu, add, negate] = raw::load(&stream, &MODULE, names)?;
    let [x, normed, rotated, gated] = raw::addresses(device, &state.activations)?[..].try_into()?;
    let weights = raw::address(device, &state.weights)?;
    let [width, len] = [WIDTH, LEN].map(|size| size as u64);
    let rows = (LEN / WIDTH) as u32;
    let blocks = LEN as u32 / 256;
    let norm = Call::new(&norm, rows, 1024, &[normed, x, weights, width]);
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
    if has_slow_variant {
        layer.insert(4, Call::new(&negate, rows, 64, &[rotated, normed, width]));
    }
    let duel = Duel {
        case,
        steps: LAYERS,
        state,
        reset: |state| Ok(state.activations[0].copy_from_slice(&wave(LEN))?),
        digest: |state| hash_floats(&state.activations[0]),
    };
    let replay = chain(device, layer.repeat(LAYERS).into_iter())?;
    duel.run(device, replay, |graph, state| {
        graph.launch(layers(has_slow_variant, state))
    })
}
