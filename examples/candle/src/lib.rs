//! What the example, its benchmark and its tests share. No model here knows of the tracer.

pub mod random;
pub mod workloads;

use anyhow::{Result, bail};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, quantized_llama, qwen2};
use serde_json::Value;

/// A language model of `candle-transformers` with its KV cache. Clones share the weights.
#[derive(Clone)]
pub enum Decoder {
    Llama(llama::Llama, llama::Cache),
    Qwen2(qwen2::ModelForCausalLM),
    Quantized(quantized_llama::ModelWeights),
}

impl Decoder {
    /// `config` is a model's config.json.
    pub fn load(config: &Value, weights: VarBuilder) -> Result<Self> {
        match config["model_type"].as_str() {
            Some("llama") => {
                let config: llama::LlamaConfig = serde_json::from_value(config.clone())?;
                let config = config.into_config(false);
                let cache = llama::Cache::new(true, weights.dtype(), &config, weights.device())?;
                Ok(Self::Llama(llama::Llama::load(weights, &config)?, cache))
            }
            Some("qwen2") => {
                let config = serde_json::from_value(config.clone())?;
                Ok(Self::Qwen2(qwen2::ModelForCausalLM::new(&config, weights)?))
            }
            _ => bail!(
                "the model's type is {}, and this example takes \"llama\" or \"qwen2\"",
                config["model_type"]
            ),
        }
    }

    /// The logits after the last of `tokens`, whose first stands at `position`.
    pub fn forward(&mut self, tokens: &Tensor, position: usize) -> candle_core::Result<Tensor> {
        match self {
            Self::Llama(model, cache) => model.forward(tokens, position, cache),
            Self::Qwen2(model) => model.forward(tokens, position),
            Self::Quantized(model) => model.forward(tokens, position),
        }
    }
}
