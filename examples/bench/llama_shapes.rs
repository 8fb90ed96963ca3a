//! A decode step with the shapes of a Llama model: bf16, batch 1, eleven plain kernels a layer.

use crate::duel::{Duel, chain};
use crate::harness::{Result, Row, hash_floats};
use crate::raw::{self, Call};
use graph_runtime::bf16;
use graph_runtime::prelude::*;
use kernels::decoder_shapes::{MODULE, matrix_vector, scatter_weights, squash_into, unit_groups};

pub const HEAD: usize = 64;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub width: usize,
    /// The width of the keys, and of the values.
    pub keys: usize,
    pub hidden: usize,
    pub layers: usize,
}

const fn sizes(width: usize, keys: usize, hidden: usize, layers: usize) -> Sizes {
    Sizes {
        width,
        keys,
        hidden,
        layers,
    }
}

pub const LLAMA_135M: Sizes = sizes(576, 192, 1536, 30);
pub const LLAMA_500M: Sizes = sizes(896, 128, 4864, 24);
pub const LLAMA_1B: Sizes = sizes(2048, 512, 8192, 16);
/// Eight of its layers.
pub const LLAMA_8B: Sizes = sizes(4096, 1024, 14336, 8);

impl Sizes {
    /// The rows and columns of a layer's matrices.
    pub fn matrices(self) -> [(usize, usize); 4] {
        let Self {
            width,
            keys,
            hidden,
            ..
        } = self;
        [
            (width + 2 * keys, width),
            (width, width),
            (2 * hidden, width),
            (width, hidden),
        ]
    }

    /// Four matrices for each layer.
    pub fn weights(self, device: &Device) -> Result<Vec<Buffer<bf16>>> {
        let (mut graph, mut weights) = (Graph::new(device), Vec::new());
        for (rows, columns) in self.matrices().repeat(self.layers) {
            let mut matrix = device.zeros(rows * columns)?;
            graph.launch(scatter_weights(&mut matrix, 7919 * weights.len() as u32))?;
            weights.push(matrix);
        }
        Ok(weights)
    }
}

/// The residual, and three buffers for what lies between the kernels.
type Activations = [Buffer<bf16>; 4];

#[cuda_graph]
pub fn step(sizes: Sizes, weights: &[Buffer<bf16>], [x, normed, product, mixed]: &mut Activations) {
    let Sizes {
        width,
        keys,
        hidden,
        ..
    } = sizes;
    let (x, normed) = (&mut x[..width], &mut normed[..width]);
    for layer in weights.chunks(4) {
        unit_groups(&mut normed, &x, width as u32);
        matrix_vector(&mut product[..width + 2 * keys], &layer[0], &normed);
        squash_into(&mut mixed[..width], &product[..width]);
        unit_groups(&mut normed, &mixed[..width], HEAD as u32);
        matrix_vector(&mut product[..width], &layer[1], &normed);
        squash_into(&mut x, &product[..width]);
        unit_groups(&mut normed, &x, width as u32);
        matrix_vector(&mut product[..2 * hidden], &layer[2], &normed);
        squash_into(&mut mixed[..hidden], &product[..hidden]);
        matrix_vector(&mut product[..width], &layer[3], &mixed[..hidden]);
        squash_into(&mut x, &product[..width]);
    }
}

pub fn duel(device: &Device, case: &'static str, sizes: Sizes) -> Result<Duel<Activations>> {
    let buffer = || device.zeros(2 * sizes.hidden);
    Ok(Duel {
        case,
        steps: 1,
        state: [buffer()?, buffer()?, buffer()?, buffer()?],
        reset: |state| {
            let start = vec![bf16::from_f32(0.01); state[0].len()];
            Ok(state
                .iter_mut()
                .try_for_each(|it| it.copy_from_slice(&start))?)
        },
        digest: |state| hash_floats(&state[0]),
    })
}

pub fn run(device: &Device, case: &'static str, sizes: Sizes) -> Result<Vec<Row>> {
    let Sizes { width, hidden, .. } = sizes;
    let (weights, duel) = (sizes.weights(device)?, duel(device, case, sizes)?);
    let names = ["matrix_vector", "unit_groups", "squash_into"];
    let [times, unit, squash] = raw::load(&*raw::stream_of(device)?, &MODULE, names)?;
    let at = |index: usize| raw::address(device, &duel.state[index]);
    let (x, normed, product, mixed) = (at(0)?, at(1)?, at(2)?, at(3)?);
    let unit = |from, size: usize| {
        Call::new(
            &unit,
            (width / size) as u32,
            256,
            &[normed, from, size as u64],
        )
    };
    let squash = |to, n: usize| {
        Call::new(
            &squash,
            n.div_ceil(256) as u32,
            256,
            &[to, product, n as u64],
        )
    };
    let mut calls = Vec::new();
    for layer in weights.chunks(4) {
        let times = |index: usize, from| {
            let ((rows, columns), matrix) = (
                sizes.matrices()[index],
                raw::address(device, &layer[index])?,
            );
            Result::Ok(Call::new(
                &times,
                rows as u32 / 4,
                128,
                &[product, matrix, from, columns as u64],
            ))
        };
        calls.extend([unit(x, width), times(0, normed)?, squash(mixed, width)]);
        calls.extend([unit(mixed, HEAD), times(1, normed)?, squash(x, width)]);
        calls.extend([unit(x, width), times(2, normed)?, squash(mixed, hidden)]);
        calls.extend([times(3, mixed)?, squash(x, width)]);
    }
    let replay = chain(device, calls.into_iter())?;
    duel.run(device, replay, |graph, state| {
        graph.launch(step(sizes, &weights, state))
    })
}
