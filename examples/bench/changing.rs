//! Steps that differ from the one before, against a captured graph for each form that they take.

use crate::duel::chain;
use crate::fields::{self, noise};
use crate::habits;
use crate::harness::{Result, Row, STEADY, VISITS};
use crate::raw::{self, Call, RawGraph};
use graph_runtime::prelude::*;
use kernels::heat::{self, Plate, diffuse};
use kernels::workloads::{self, LAYER_WORDS, blend, layer};

const SIDE: usize = 1024;
const PLATE: Plate = Plate {
    width: SIDE as u32,
    height: SIDE as u32,
    diffusion: 0.2,
};
/// Each outer column, and the inner column on the far side whose values it takes.
const WRAPPED: [(usize, usize); 2] = [(0, SIDE - 2), (SIDE - 1, 1)];

#[cuda_graph]
fn wrap_and_diffuse([now, next, column]: &mut [Buffer<f32>; 3]) {
    for (outer, inner) in WRAPPED {
        copy_2d(&mut column, 1, &now[inner..], SIDE, 1, SIDE);
        copy_2d(&mut now[outer..], SIDE, &column, 1, 1, SIDE);
    }
    diffuse(PLATE, &now, &mut next);
}

pub fn halo(device: &Device) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let [function] = raw::load(&stream, &heat::MODULE, ["diffuse"])?;
    let start = [SIDE * SIDE, SIDE * SIDE, SIDE].map(|len| noise(len, 1.0));
    // The numbers of steps are even, so every timing finds the buffers in their first order.
    let (duel, [a, b, column]) = fields::duel(device, "halo", 512, start)?;
    let capture = |now: u64, next: u64| {
        let step = || {
            for (outer, inner) in WRAPPED {
                let [outer, inner] = [outer, inner].map(|at| (now + 4 * at as u64, 4 * SIDE));
                raw::copy_2d((column, 4), inner, 4, SIDE, &stream)?;
                raw::copy_2d(outer, (column, 4), 4, SIDE, &stream)?;
            }
            let arguments: &raw::Arguments = &[&PLATE, &now, &next];
            raw::launch(&function, [SIDE, SIDE], [32, 8], arguments, &stream)
        };
        RawGraph::capture(&stream, step)?.instantiate()
    };
    let replays = [capture(a, b)?, capture(b, a)?];
    duel.run_steps(
        device,
        STEADY.next_multiple_of(2),
        (0..2).cycle(),
        ("replay", |_, parity| replays[parity].launch(&stream)),
        |graph, state, _| {
            graph.launch(wrap_and_diffuse(&mut state.buffers))?;
            state.buffers.swap(0, 1);
            Ok(())
        },
    )
}

const SHAPES: usize = 64;
const PAIRS: usize = 100;

/// The bits of `shape` choose the first kernel of each pair.
fn starts_with_layer(shape: usize, pair: usize) -> bool {
    (shape >> (pair % SHAPES.ilog2() as usize)) & 1 == 1
}

#[cuda_graph]
fn shaped(shape: usize, state: &mut [Buffer<u32>]) {
    let [a, b] = state else { return };
    for pair in 0..PAIRS {
        if starts_with_layer(shape, pair) {
            layer(pair as u32, &a, &mut b);
        } else {
            blend(&a, &mut b, 0);
        }
        blend(&b, &mut a, 0);
    }
}

pub fn many_shapes(device: &Device) -> Result<Vec<Row>> {
    let stream = raw::stream_of(device)?;
    let [layer, blend] = raw::load(&stream, &workloads::MODULE, ["layer", "blend"])?;
    let (state, at) = habits::buffers(device, 2, LAYER_WORDS)?;
    let blend = |from, to| Call::new(&blend, 32, 256, &[from, to, 0, LAYER_WORDS as u64]);
    let capture = |shape| {
        let first = |pair| match starts_with_layer(shape, pair) {
            true => Call::new(&layer, 32, 256, &[pair as u64, at[0], at[1]]),
            false => blend(at[0], at[1]),
        };
        let calls = (0..PAIRS).flat_map(|pair| [first(pair), blend(at[1], at[0])]);
        chain(device, calls)?.instantiate()
    };
    let replays = (0..SHAPES).map(capture).collect::<Result<Vec<_>>>()?;
    habits::duel("many_shapes", SHAPES, state).run_steps(
        device,
        VISITS * SHAPES,
        (0..SHAPES).cycle(),
        ("replay", |_, shape| replays[shape].launch(&stream)),
        |graph, state, shape| Ok(graph.launch(shaped(shape, state)).map(drop)?),
    )
}
