//! GPT-2 on the device, with its decode step as a graph function.

use crate::checkpoint::{Block, Checkpoint};
use crate::config::Config;
use crate::projection::Projection;
use graph_runtime::prelude::*;
use kernels::gpt2::{
    Float4, argmax, attend, embed, project_gelu, project_logits, project_qkv, project_residual,
};

/// A model, and the state of one generation.
pub struct Decoder {
    words: Buffer<Float4>,
    positions: Buffer<Float4>,
    layers: Vec<Layer>,
    head: Projection,
    epsilon: f32,
    activations: Activations,
    /// The latest step's score for each token.
    pub logits: Buffer<f32>,
    /// For each position so far, the likeliest token to follow it.
    pub choices: Buffer<u32>,
}

struct Layer {
    qkv: Projection,
    attention_out: Projection,
    mlp_in: Projection,
    mlp_out: Projection,
    cache: Buffer<Float4>,
}

/// The vectors of one position, which all layers share.
struct Activations {
    residual: Buffer<Float4>,
    query: Buffer<Float4>,
    attended: Buffer<Float4>,
    inner: Buffer<Float4>,
}

impl Decoder {
    /// Reads the token at `position`, from the prompt or else from the step before, and chooses
    /// the next. Tokens stay on the device, so the host need not wait between steps.
    #[cuda_graph]
    pub fn step(&mut self, position: u32, prompt: &Slice<u32>) {
        let at = position as usize;
        let token = prompt
            .get(at..=at)
            .unwrap_or_else(|| &self.choices[at - 1..at]);
        let (x, head) = (&mut self.activations, &self.head);

        embed(
            position,
            token,
            &self.words,
            &self.positions,
            &mut x.residual,
        );
        for layer in &mut self.layers {
            layer.step(position, self.epsilon, &mut x);
        }
        project_logits(
            &x.residual,
            &head.weights,
            &head.bias,
            self.epsilon,
            &mut self.logits,
        );
        argmax(&self.logits, &mut self.choices[at..=at]);
    }

    pub fn new(device: &Device, model: &Checkpoint) -> Result<Self, Error> {
        let config = &model.config;
        let layer = |block| Layer::new(device, config, block);
        Ok(Self {
            words: device.upload(&Float4::pack(&model.words))?,
            positions: device.upload(&Float4::pack(&model.positions))?,
            layers: model.blocks.iter().map(layer).collect::<Result<_, _>>()?,
            head: Projection::logits(device, &model.final_norm, &model.words)?,
            epsilon: config.epsilon,
            activations: Activations {
                residual: device.zeros(config.width / 4)?,
                query: device.zeros(config.width / 4)?,
                attended: device.zeros(config.width / 4)?,
                inner: device.zeros(config.inner / 4)?,
            },
            logits: device.zeros(config.vocabulary)?,
            choices: device.zeros(config.context)?,
        })
    }

    /// Clears what earlier steps left, so that one run cannot pass on the results of another.
    #[cuda_graph]
    pub fn forget(&mut self) {
        fill(&mut self.choices, u32::MAX);
        for layer in &mut self.layers {
            fill(&mut layer.cache, Float4::default());
        }
    }
}

impl Layer {
    #[cuda_graph]
    fn step(&mut self, position: u32, epsilon: f32, x: &mut Activations) {
        let Projection { weights, bias } = &self.qkv;
        project_qkv(
            position,
            &x.residual,
            weights,
            bias,
            epsilon,
            &mut x.query,
            &mut self.cache,
        );
        attend(position, &x.query, &self.cache, &mut x.attended);
        let Projection { weights, bias } = &self.attention_out;
        project_residual(&x.attended, weights, bias, &mut x.residual);

        let Projection { weights, bias } = &self.mlp_in;
        project_gelu(&x.residual, weights, bias, epsilon, &mut x.inner);
        let Projection { weights, bias } = &self.mlp_out;
        project_residual(&x.inner, weights, bias, &mut x.residual);
    }

    fn new(device: &Device, config: &Config, block: &Block) -> Result<Self, Error> {
        Ok(Self {
            qkv: Projection::normed(device, &block.attention_norm, &block.qkv)?,
            attention_out: Projection::plain(device, &block.attention_out)?,
            mlp_in: Projection::normed(device, &block.mlp_norm, &block.mlp_in)?,
            mlp_out: Projection::plain(device, &block.mlp_out)?,
            cache: device.zeros(config.context * 2 * config.width / 4)?,
        })
    }
}
