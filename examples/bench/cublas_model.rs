//! The 135M shape with cuBLAS products, written in the ways that come to mind first. The host waits
//! for each step, as it does to pick a token.

use crate::duel::Duel;
use crate::harness::{Result, Row, STEADY, hash_floats};
use crate::llama_shapes::{HEAD, LLAMA_135M};
use crate::raw::{self, Call, RawBlas, RawExec, RawGraph};
use graph_runtime::cublas::{Cublas, linear};
use graph_runtime::cudarc::cublas::GemmConfig;
use graph_runtime::cudarc::driver::{CudaFunction, CudaStream};
use graph_runtime::prelude::*;
use graph_runtime::{Loan, bf16};
use kernels::decoder_shapes::{MODULE, squash, squash_into, unit_groups};
use std::ops::Deref;
use std::sync::Arc;

const WIDTH: usize = LLAMA_135M.width;
const HIDDEN: usize = LLAMA_135M.hidden;
/// One token's share of each of a layer's temporaries.
const TEMPORARIES: [usize; 7] = [
    WIDTH,
    WIDTH + 2 * LLAMA_135M.keys,
    WIDTH,
    WIDTH,
    WIDTH,
    2 * HIDDEN,
    HIDDEN,
];
/// How many steps one timing has.
const STEPS: usize = 16;

struct Activations {
    x: Buffer<bf16>,
    kept: Vec<Buffer<bf16>>,
}

/// The product of a layer's row-major matrix and a vector for each token.
fn product(matrix: usize, tokens: usize) -> GemmConfig<bf16> {
    let (rows, columns) = LLAMA_135M.matrices()[matrix];
    linear([rows, columns], tokens)
}

struct Model<W> {
    blas: Cublas,
    weights: Vec<W>,
}

impl<W: Deref<Target = Slice<bf16>>> Model<W> {
    #[cuda_graph]
    fn layer(&self, matrices: &[W], x: &mut Slice<bf16>, temporaries: [&mut Slice<bf16>; 7]) {
        let [normed, qkv, rotated, attended, update, gate_up, gated] = temporaries;
        let (blas, tokens) = (&self.blas, x.len() / WIDTH);
        unit_groups(&mut normed, &x, WIDTH as u32);
        blas.gemm(product(0, tokens), &matrices[0], &normed, &mut qkv);
        squash(&mut rotated, &qkv[..tokens * WIDTH]);
        unit_groups(&mut attended, &rotated, HEAD as u32);
        blas.gemm(product(1, tokens), &matrices[1], &attended, &mut update);
        squash_into(&mut x, &update);
        unit_groups(&mut normed, &x, WIDTH as u32);
        blas.gemm(product(2, tokens), &matrices[2], &normed, &mut gate_up);
        squash(&mut gated, &gate_up[..tokens * HIDDEN]);
        blas.gemm(product(3, tokens), &matrices[3], &gated, &mut update);
        squash_into(&mut x, &update);
    }

    #[cuda_graph]
    fn step(&self, tokens: usize, state: &mut Activations) {
        for matrices in self.weights.chunks(4) {
            let mut kept = state.kept.iter_mut();
            let temporaries = TEMPORARIES
                .map(|len| &mut kept.next().expect("there is one for each")[..tokens * len]);
            self.layer(matrices, &mut state.x[..tokens * WIDTH], temporaries);
        }
    }

    #[cuda_graph]
    fn step_with_scratch(&self, x: &mut Slice<bf16>) {
        for matrices in self.weights.chunks(4) {
            let mut scratch = Vec::with_capacity(TEMPORARIES.len());
            for len in TEMPORARIES {
                let temporary = scratch!(bf16, x.len() / WIDTH * len);
                #[host]
                scratch.push(temporary);
            }
            let mut scratch = scratch.iter_mut();
            let temporaries =
                TEMPORARIES.map(|_| &mut **scratch.next().expect("there is one for each"));
            self.layer(matrices, &mut x, temporaries);
        }
    }
}

/// The same step as calls of the driver and of cuBLAS, with a handle of its own.
struct RawModel {
    stream: Arc<CudaStream>,
    blas: RawBlas,
    functions: [CudaFunction; 3],
    weights: Vec<u64>,
    x: u64,
    kept: [u64; 7],
}

impl RawModel {
    fn new(device: &Device, weights: &[Buffer<bf16>], state: &Activations) -> Result<Self> {
        let stream = raw::stream_of(device)?;
        Ok(Self {
            blas: RawBlas::new(device)?,
            functions: raw::load(&stream, &MODULE, ["unit_groups", "squash", "squash_into"])?,
            weights: raw::addresses(device, weights)?,
            x: raw::address(device, &state.x)?,
            kept: raw::addresses(device, &state.kept)?[..].try_into()?,
            stream,
        })
    }

    fn step(&self, tokens: usize) -> Result<()> {
        let [normed, qkv, rotated, attended, update, gate_up, gated] = self.kept;
        let [unit, squash, squash_into] = &self.functions;
        let unit = |to, from, size: usize| {
            let grid = (tokens * WIDTH / size) as u32;
            Call::new(unit, grid, 256, &[to, from, size as u64]).launch(&self.stream)
        };
        let each = |function, to, from, width: usize| {
            let n = (tokens * width) as u32;
            Call::new(function, n.div_ceil(256), 256, &[to, from, n.into()]).launch(&self.stream)
        };
        for matrices in self.weights.chunks(4) {
            let times = |index: usize, from, to| {
                (self.blas).gemm(product(index, tokens), [matrices[index], from, to])
            };
            unit(normed, self.x, WIDTH)?;
            times(0, normed, qkv)?;
            each(squash, rotated, qkv, WIDTH)?;
            unit(attended, rotated, HEAD)?;
            times(1, attended, update)?;
            each(squash_into, self.x, update, WIDTH)?;
            unit(normed, self.x, WIDTH)?;
            times(2, normed, gate_up)?;
            each(squash, gated, gate_up, HIDDEN)?;
            times(3, gated, update)?;
            each(squash_into, self.x, update, WIDTH)?;
        }
        Ok(())
    }

    /// Runs the step first, so that cuBLAS has nothing left to set up within the capture.
    fn capture(&self, tokens: usize) -> Result<RawExec> {
        self.step(tokens)?;
        raw::synchronize(&self.stream)?;
        RawGraph::capture(&self.stream, || self.step(tokens))?.instantiate()
    }
}

/// The model, and a duel with room for so many tokens.
fn set_up(
    device: &Device,
    case: &'static str,
    tokens: usize,
) -> Result<(Model<Buffer<bf16>>, Duel<Activations>)> {
    let model = Model {
        blas: Cublas::new(device)?,
        weights: LLAMA_135M.weights(device)?,
    };
    let buffer = |len| Ok(device.zeros(tokens * len)?);
    let duel = Duel {
        case,
        steps: STEPS,
        state: Activations {
            x: buffer(WIDTH)?,
            kept: TEMPORARIES.into_iter().map(buffer).collect::<Result<_>>()?,
        },
        reset: |Activations { x, .. }| {
            let start = (0..x.len()).map(|at| bf16::from_f32((at as f32).sin()));
            Ok(x.copy_from_slice(&Vec::from_iter(start))?)
        },
        digest: |state| hash_floats(&state.x),
    };
    device.synchronize()?;
    Ok((model, duel))
}

/// Each step has one of the batch sizes from 1 to `sizes`. On average, each size has had `visits`
/// steps before the timings.
pub fn decode(
    device: &Device,
    case: &'static str,
    sizes: usize,
    visits: usize,
) -> Result<Vec<Row>> {
    let (model, duel) = set_up(device, case, sizes)?;
    let by_hand = RawModel::new(device, &model.weights, &duel.state)?;
    let replays = (1..=sizes).map(|batch| by_hand.capture(batch));
    let replays = replays.collect::<Result<Vec<_>>>()?;
    let mut random = fastrand::Rng::with_seed(1);
    duel.run_steps(
        device,
        visits * sizes,
        std::iter::repeat_with(move || random.usize(1..=sizes)),
        ("replay", |_, batch| {
            replays[batch - 1].launch(&by_hand.stream)?;
            raw::synchronize(&by_hand.stream)
        }),
        |graph, state, batch| Ok(graph.launch(model.step(batch, state))?.wait()?),
    )
}

pub fn prefill(device: &Device) -> Result<Vec<Row>> {
    const LENGTHS: std::ops::Range<usize> = 32..288;
    let (model, duel) = set_up(device, "prefill", LENGTHS.end)?;
    let by_hand = RawModel::new(device, &model.weights, &duel.state)?;
    // What cuBLAS learns of a size, and the kernels that it loads, outlive the handle. So a third
    // handle meets each length first, and neither variant pays for the other.
    let pioneer = RawModel::new(device, &model.weights[..4], &duel.state)?;
    let mut lengths = Vec::from_iter(LENGTHS);
    fastrand::Rng::with_seed(1).shuffle(&mut lengths);
    lengths.iter().try_for_each(|&len| pioneer.step(len))?;
    duel.run_steps(
        device,
        2 * STEPS,
        lengths.into_iter(),
        ("streams", |_, length| {
            by_hand.step(length)?;
            raw::synchronize(&by_hand.stream)
        }),
        |graph, state, length| Ok(graph.launch(model.step(length, state))?.wait()?),
    )
}

/// Batch 1, against the model with its own weights and kept buffers.
fn against_kept(
    device: &Device,
    case: &'static str,
    launch: impl Fn(&mut Graph, &Model<Buffer<bf16>>, &mut Activations) -> Result<()>,
) -> Result<Vec<Row>> {
    let (model, duel) = set_up(device, case, 1)?;
    let mut kept = Graph::new(device);
    duel.run_steps(
        device,
        STEADY,
        std::iter::repeat(1),
        ("kept", |state, batch| {
            Ok(kept.launch(model.step(batch, state))?.wait()?)
        }),
        |graph, state, _| launch(graph, &model, state),
    )
}

pub fn temporaries(device: &Device) -> Result<Vec<Row>> {
    against_kept(device, "temporaries", |graph, model, state| {
        Ok(graph
            .launch(model.step_with_scratch(&mut state.x))?
            .wait()?)
    })
}

pub fn shared_weights(device: &Device) -> Result<Vec<Row>> {
    let (blas, mut weights) = (Cublas::new(device)?, Vec::new());
    for matrix in LLAMA_135M.weights(device)? {
        let owner = Arc::new(matrix.into_cuda_slice(device)?);
        weights.push(Loan::new(device, owner)?);
    }
    let lent = Model { blas, weights };
    against_kept(device, "shared_weights", |graph, _, state| {
        Ok(graph.launch(lent.step(1, state))?.wait()?)
    })
}
