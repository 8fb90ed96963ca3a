//! A perceptron's forward pass, backward pass and update by Adam, on a batch of 128 small images.

use crate::fields::{self, noise};
use crate::harness::{Result, Row};
use crate::raw::{self, RawGraph};
use graph_runtime::prelude::*;
use kernels::training::{
    MODULE, adam, add_bias, column_sums, count_step, loss_gradient, matrix_product,
    rectifier_gradient,
};
use std::ops::Range;

const BATCH: usize = 128;
const CLASSES: usize = 10;
const WIDTHS: [usize; 5] = [784, 512, 256, 128, CLASSES];

/// Where a layer lies among all the parameters, and among all the activations. Their gradients lie
/// in the same places of other buffers.
struct Layer {
    inputs: u32,
    outputs: u32,
    weights: Range<usize>,
    bias: Range<usize>,
    input: Range<usize>,
    output: Range<usize>,
}

fn layers() -> Vec<Layer> {
    let (mut weights, mut input) = (0, 0);
    Vec::from_iter(WIDTHS.windows(2).map(|pair| {
        let (bias, output) = (weights + pair[0] * pair[1], input + BATCH * pair[0]);
        let layer = Layer {
            inputs: pair[0] as u32,
            outputs: pair[1] as u32,
            weights: weights..bias,
            bias: bias..bias + pair[1],
            input: input..output,
            output: output..output + BATCH * pair[1],
        };
        (weights, input) = (layer.bias.end, output);
        layer
    }))
}

impl Layer {
    fn is_first(&self) -> bool {
        self.input.start == 0
    }

    fn is_hidden(&self) -> bool {
        self.outputs as usize != CLASSES
    }

    fn input_and_output<'a>(
        &self,
        all: &'a mut Slice<f32>,
    ) -> (&'a mut Slice<f32>, &'a mut Slice<f32>) {
        all[self.input.start..self.output.end].split_at_mut(self.input.len())
    }
}

#[cuda_graph]
fn train(layers: &[Layer], labels: &Slice<u32>, state: &mut [Buffer<f32>; 7]) {
    let [
        parameters,
        gradients,
        means,
        squares,
        activations,
        deltas,
        step,
    ] = state;
    let batch = BATCH as u32;
    for layer in layers {
        let (x, y) = layer.input_and_output(activations);
        let weights = &parameters[layer.weights.clone()];
        matrix_product(
            &mut y,
            &x,
            false,
            &weights,
            false,
            batch,
            layer.outputs,
            layer.inputs,
        );
        add_bias(&mut y, &parameters[layer.bias.clone()], layer.is_hidden());
    }
    let logits = activations.len() - BATCH * CLASSES;
    loss_gradient(
        &mut deltas[logits..],
        &activations[logits..],
        &labels,
        CLASSES as u32,
    );
    for layer in layers.iter().rev() {
        let (dx, dy) = layer.input_and_output(deltas);
        let x = &activations[layer.input.clone()];
        let weights = &parameters[layer.weights.clone()];
        let dw = &mut gradients[layer.weights.clone()];
        matrix_product(
            &mut dw,
            &x,
            true,
            &dy,
            false,
            layer.inputs,
            layer.outputs,
            batch,
        );
        column_sums(&mut gradients[layer.bias.clone()], &dy, batch);
        if !layer.is_first() {
            matrix_product(
                &mut dx,
                &dy,
                false,
                &weights,
                true,
                batch,
                layer.inputs,
                layer.outputs,
            );
            rectifier_gradient(&mut dx, &x);
        }
    }
    count_step(&mut step);
    adam(&mut parameters, &mut means, &mut squares, &gradients, &step);
}

pub fn run(device: &Device) -> Result<Vec<Row>> {
    let (stream, layers) = (raw::stream_of(device)?, layers());
    let names = [
        "matrix_product",
        "add_bias",
        "loss_gradient",
        "rectifier_gradient",
        "column_sums",
        "count_step",
        "adam",
    ];
    let [product, bias, loss, rectifier, sums, count, adam] = raw::load(&stream, &MODULE, names)?;
    let last = &layers[layers.len() - 1];
    let (n, values) = (last.bias.end, last.output.end);
    let zeros = |len| vec![0.0; len];
    let start = [
        noise(n, 0.08),
        zeros(n),
        zeros(n),
        zeros(n),
        noise(values, 1.0),
        zeros(values),
        zeros(1),
    ];
    let (
        duel,
        [
            parameters,
            gradients,
            means,
            squares,
            activations,
            deltas,
            step,
        ],
    ) = fields::duel(device, "training_step", 1, start)?;
    let labels = device.upload(&Vec::from_iter(
        (0..BATCH).map(|row| (row % CLASSES) as u32),
    ))?;
    let labels_at = raw::address(device, &labels)?;

    let at = |buffer: u64, part: &Range<usize>| buffer + 4 * part.start as u64;
    let each = |function, threads, arguments: &raw::Arguments| {
        raw::launch(function, [threads, 1], [256, 1], arguments, &stream)
    };
    let product = |out: u64, a: (u64, bool), b: (u64, bool), [rows, columns, depth]: [u32; 3]| {
        let arguments: &raw::Arguments = &[&out, &a.0, &a.1, &b.0, &b.1, &rows, &columns, &depth];
        let threads = [columns as usize, rows as usize];
        raw::launch(&product, threads, [16, 16], arguments, &stream)
    };
    let replay = RawGraph::capture(&stream, || {
        let batch = BATCH as u32;
        for layer @ &Layer {
            inputs, outputs, ..
        } in &layers
        {
            let (x, y) = (
                at(activations, &layer.input),
                at(activations, &layer.output),
            );
            let (weights, b) = (at(parameters, &layer.weights), at(parameters, &layer.bias));
            product(y, (x, false), (weights, false), [batch, outputs, inputs])?;
            let len = layer.output.len();
            each(&bias, len, &[&y, &b, &layer.is_hidden(), &outputs, &len])?;
        }
        let (logits, dy) = (at(activations, &last.output), at(deltas, &last.output));
        each(&loss, BATCH, &[&dy, &logits, &labels_at, &CLASSES, &BATCH])?;
        for layer @ &Layer {
            inputs, outputs, ..
        } in layers.iter().rev()
        {
            let (dx, dy) = (at(deltas, &layer.input), at(deltas, &layer.output));
            let (dw, db) = (at(gradients, &layer.weights), at(gradients, &layer.bias));
            let (x, weights) = (
                at(activations, &layer.input),
                at(parameters, &layer.weights),
            );
            product(dw, (x, true), (dy, false), [inputs, outputs, batch])?;
            each(&sums, layer.bias.len(), &[&db, &dy, &batch, &outputs])?;
            if !layer.is_first() {
                product(dx, (dy, false), (weights, true), [batch, inputs, outputs])?;
                each(
                    &rectifier,
                    layer.input.len(),
                    &[&dx, &x, &layer.input.len()],
                )?;
            }
        }
        raw::launch(&count, [1, 1], [1, 1], &[&step], &stream)?;
        each(
            &adam,
            n,
            &[&parameters, &means, &squares, &gradients, &step, &n],
        )
    })?;
    duel.run(device, replay, |graph, state| {
        graph.launch(train(&layers, &labels, &mut state.buffers))
    })
}
