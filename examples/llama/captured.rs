//! The baseline for one sequence: its kernels as NVRTC compiled them, launched by hand and captured.
//!
//! Each position has a frozen graph of its own, and the tokens stay on the device. So unlike the
//! example, it patches nothing, copies nothing and never waits between steps. The `project_*` kernels
//! hold their own `griddepcontrol`, so they are launched with the programmatic attribute.

use crate::batch::Request;
use crate::linear::Linear;
use crate::model::Model;
use crate::pretrained::Result;
use crate::raw::{self, Arguments, RawExec, RawGraph};
use graph_runtime::cudarc::driver::CudaFunction;
use graph_runtime::prelude::*;
use kernels::llama::{MODULE, NOMINEES, Place, Tiling};

const KERNELS: [&str; 8] = [
    "embed",
    "project_qkv",
    "attend",
    "project_residual",
    "project_gated",
    "project_logits",
    "nominate",
    "elect",
];

/// The steps after the prompt's. It must not outlive the model.
pub struct Captured {
    steps: Vec<RawExec>,
    /// Each step reads one and writes the next.
    tokens: Buffer<u32>,
    _activations: Vec<Buffer<u64>>,
    _functions: [CudaFunction; KERNELS.len()],
}

impl Captured {
    /// Whether a step of one sequence needs no cuBLAS.
    pub fn suits(model: &Model) -> bool {
        let fits = |linear: &Linear, tiling| linear.is_one_kernel(tiling, linear.inputs);
        fits(&model.head.linear, Tiling::NORMED)
            && model.layers.iter().all(|it| {
                [&it.qkv, &it.mlp_in]
                    .iter()
                    .all(|it| fits(&it.linear, Tiling::NORMED))
                    && [&it.attention_out, &it.mlp_out]
                        .iter()
                        .all(|it| fits(it, Tiling::RESIDUAL))
            })
    }

    /// Captures the steps that bring the request, in the first slot, to `count` new tokens.
    pub fn new(
        device: &Device,
        model: &Model,
        request: &Request,
        temperature: f32,
        count: usize,
    ) -> Result<Self> {
        let stream = raw::stream_of(device)?;
        let functions = raw::load(&stream, &MODULE, KERNELS)?;
        let [
            embed,
            qkv,
            attend,
            residual,
            gated,
            to_logits,
            nominate,
            elect,
        ] = &functions;
        let Model { shape, head, .. } = model;
        let width = head.linear.inputs;
        let vocabulary = model.vocabulary();
        let pairs = shape.pairs();
        let hidden = model.layers[0].mlp_out.inputs;

        // No element is larger than a word, and a place is two.
        let queries = shape.queries();
        let lengths = [
            width, 2, pairs, queries, queries, hidden, vocabulary, NOMINEES,
        ];
        let activations = lengths.into_iter().map(|len| Ok(device.zeros(len)?));
        let activations = activations.collect::<Result<Vec<_>>>()?;
        let [
            x,
            place,
            rotations,
            queries,
            attended,
            inner,
            logits,
            candidates,
        ]: [u64; 8] = raw::addresses(device, &activations)?[..].try_into()?;
        let tokens = device.zeros(count)?;

        // Asking for an address waits for the stream, which a capture forbids.
        let at = |buffer: &Buffer<bf16>| raw::address(device, buffer);
        let words = at(model.words.as_ref().unwrap_or(&head.linear.weights))?;
        let head_gain = at(&head.gain)?;
        let head_weights = at(&head.linear.weights)?;
        let frequencies = raw::address(device, &model.frequencies)?;
        let first_token = raw::address(device, &tokens)?;
        let mut layers = Vec::new();
        for it in &model.layers {
            let gains = [at(&it.qkv.gain)?, at(&it.mlp_in.gain)?];
            let linears = [
                &it.qkv.linear,
                &it.attention_out,
                &it.mlp_in.linear,
                &it.mlp_out,
            ];
            let weights = linears.iter().map(|it| at(&it.weights));
            layers.push((
                it,
                gains,
                weights.collect::<Result<Vec<_>>>()?,
                at(&it.cache)?,
            ));
        }

        let launch = |function, [x, y]: [usize; 2], block: usize, arguments: &Arguments| {
            raw::launch(
                function,
                [x * block, y],
                [block as u32, 1],
                arguments,
                &stream,
            )
        };
        let has_griddepcontrol = stream.context().compute_capability()? >= (9, 0);
        let launch_product = match has_griddepcontrol {
            true => raw::launch_programmatic,
            false => raw::launch,
        };
        let project = |function, tiling: Tiling, linear: &Linear, arguments: &Arguments| {
            let inputs = linear.inputs as u32;
            let block = tiling.block(inputs);
            let threads = [tiling.grid(linear.outputs(), inputs) * block, 1];
            launch_product(function, threads, [block as u32, 1], arguments, &stream)
        };
        let add = |linear: &Linear, from: u64, weights: u64| {
            let arguments: &Arguments = &[&from, &weights, &x, &linear.inputs, &width];
            project(residual, Tiling::RESIDUAL, linear, arguments)
        };
        let step = |index: usize| {
            let [token, next] = [index, index + 1].map(|at| first_token + 4 * at as u64);
            let first = Place {
                slot: 0,
                position: (request.prompt.len() + index) as u32,
                seed: request.seed,
            };
            let arguments: &Arguments = &[
                &token,
                &first,
                &words,
                &frequencies,
                &x,
                &place,
                &rotations,
                &vocabulary,
                &width,
                &pairs,
            ];
            launch(embed, [1, width.max(pairs).div_ceil(256)], 256, arguments)?;
            for (layer, gains, weights, cache) in &layers {
                let arguments: &Arguments = &[
                    &x,
                    &gains[0],
                    &layer.qkv.epsilon,
                    &weights[0],
                    shape,
                    &place,
                    &rotations,
                    &queries,
                    cache,
                    &width,
                ];
                project(qkv, Tiling::NORMED, &layer.qkv.linear, arguments)?;
                let arguments: &Arguments = &[&queries, cache, shape, &place, &attended];
                launch(attend, [1, shape.heads as usize], 512, arguments)?;
                add(&layer.attention_out, attended, weights[1])?;
                let epsilon = &layer.mlp_in.epsilon;
                let arguments: &Arguments =
                    &[&x, &gains[1], epsilon, &weights[2], &inner, &width, &hidden];
                project(gated, Tiling::NORMED, &layer.mlp_in.linear, arguments)?;
                add(&layer.mlp_out, inner, weights[3])?;
            }
            let arguments: &Arguments = &[
                &x,
                &head_gain,
                &head.epsilon,
                &head_weights,
                &logits,
                &width,
                &vocabulary,
            ];
            project(to_logits, Tiling::NORMED, &head.linear, arguments)?;
            let arguments: &Arguments = &[&logits, &place, &temperature, &candidates, &vocabulary];
            launch(nominate, [1, NOMINEES], 256, arguments)?;
            launch(elect, [1, 1], 32, &[&candidates, &place, &next, &1u32])
        };
        let capture = |index| RawGraph::capture(&stream, || step(index))?.instantiate();
        Ok(Self {
            steps: (0..count - 1).map(capture).collect::<Result<_>>()?,
            tokens,
            _activations: activations,
            _functions: functions,
        })
    }

    /// Continues a prompt that is in the model's cache, and whose step chose `first`. Returns all the
    /// new tokens, and the microseconds for each step.
    pub fn run(&mut self, device: &Device, first: u32) -> Result<(Vec<u32>, f64)> {
        let stream = raw::stream_of(device)?;
        let mut start = vec![0; self.tokens.len()];
        start[0] = first;
        self.tokens.copy_from_slice(&start)?;
        let replay = || self.steps.iter().try_for_each(|step| step.launch(&stream));
        let time = crate::common::microseconds(device, replay)?;
        Ok((self.tokens.to_vec()?, time / self.steps.len() as f64))
    }
}
