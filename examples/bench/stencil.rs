//! Sound on a grid of a million cells: four kernels a time step, and eight steps a launch.

use crate::fields::{self, noise};
use crate::harness::{Result, Row};
use crate::raw::{self, RawGraph};
use graph_runtime::prelude::*;
use kernels::waves::{MODULE, accelerate, compress, listen};

const SIDE: usize = 1024;
const STEPS: usize = 8;
/// Where the row of microphones starts.
const MICROPHONES: usize = 16 * SIDE;

#[cuda_graph]
fn propagate([pressure, along_x, along_y, stiffness, energy]: &mut [Buffer<f32>; 5]) {
    for _ in 0..STEPS {
        accelerate(&mut along_x, &pressure, false, SIDE as u32);
        accelerate(&mut along_y, &pressure, true, SIDE as u32);
        compress(&mut pressure, &along_x, &along_y, &stiffness, SIDE as u32);
        listen(&mut energy, &pressure[MICROPHONES..][..SIDE]);
    }
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let (stream, cells) = (raw::stream_of(device)?, SIDE * SIDE);
    let [accelerate, compress, listen] =
        raw::load(&stream, &MODULE, ["accelerate", "compress", "listen"])?;
    let strata = Vec::from_iter((0..cells).map(|at| 1.0 + (at / (128 * SIDE)) as f32 / 16.0));
    let zeros = |len| vec![0.0; len];
    let start = [
        noise(cells, 1.0),
        zeros(cells),
        zeros(cells),
        strata,
        zeros(SIDE),
    ];
    let (duel, [pressure, along_x, along_y, stiffness, energy]) =
        fields::duel(device, "stencil", STEPS, start)?;
    let each_cell = |function, arguments: &raw::Arguments| {
        raw::launch(function, [SIDE, SIDE], [32, 8], arguments, &stream)
    };
    let row = pressure + 4 * MICROPHONES as u64;
    let step = |_| {
        each_cell(&accelerate, &[&along_x, &pressure, &false, &SIDE])?;
        each_cell(&accelerate, &[&along_y, &pressure, &true, &SIDE])?;
        each_cell(
            &compress,
            &[&pressure, &along_x, &along_y, &stiffness, &SIDE],
        )?;
        raw::launch(
            &listen,
            [SIDE, 1],
            [256, 1],
            &[&energy, &row, &SIDE],
            &stream,
        )
    };
    let replay = RawGraph::capture(&stream, || (0..STEPS).try_for_each(step))?;
    duel.run(device, replay, |graph, state| {
        graph.launch(propagate(&mut state.buffers))
    })
}
