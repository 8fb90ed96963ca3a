//! Language models with random weights.

use crate::Decoder;
use anyhow::Result;
use candle_core::quantized::gguf_file::{self, Content, TensorInfo, VersionedMagic};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_transformers::models::quantized_llama::ModelWeights;
use serde_json::{Value, json};
use std::collections::HashMap;

const DEVIATION: f32 = 0.03;

#[derive(Clone, Copy)]
pub struct Shapes {
    pub layers: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub vocabulary: usize,
}

pub const TINY: Shapes = Shapes {
    layers: 3,
    hidden: 256,
    intermediate: 512,
    heads: 4,
    kv_heads: 2,
    vocabulary: 1024,
};
pub const SMOLLM2_135M: Shapes = Shapes {
    layers: 30,
    hidden: 576,
    intermediate: 1536,
    heads: 9,
    kv_heads: 3,
    vocabulary: 49_152,
};
pub const LLAMA_1B: Shapes = Shapes {
    layers: 16,
    hidden: 2048,
    intermediate: 8192,
    heads: 32,
    kv_heads: 8,
    vocabulary: 128_256,
};

impl Shapes {
    /// A config.json for `"llama"` or `"qwen2"`.
    pub fn config(self, model_type: &str) -> Value {
        json!({
            "model_type": model_type,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "vocab_size": self.vocabulary,
            "max_position_embeddings": 16_384,
            "sliding_window": 16_384,
            "max_window_layers": self.layers,
            "use_sliding_window": false,
            "tie_word_embeddings": true,
            "rope_theta": 10_000.0,
            "rms_norm_eps": 1e-5,
            "hidden_act": "silu",
        })
    }

    /// The model in bf16.
    pub fn decoder(self, model_type: &str, device: &Device) -> Result<Decoder> {
        Decoder::load(&self.config(model_type), weights(DType::BF16, device))
    }

    /// A Llama in Q5_K. Its matrices overlap in one pool of blocks, as quantizing each would be slow.
    pub fn quantized(self, device: &Device) -> Result<Decoder> {
        let dtype = GgmlDType::Q5K;
        let sample = Tensor::randn(0.0, DEVIATION, (251, dtype.block_size()), device)?;
        let sample = QTensor::quantize(&sample.to_device(&Device::Cpu)?, dtype)?;
        let largest = self.vocabulary.max(self.intermediate) * self.hidden;
        let mut file = 1f32.to_le_bytes().repeat(self.hidden);
        let pool = file.len();
        file.extend(
            sample
                .data()?
                .repeat(largest / sample.shape().elem_count() + 2),
        );

        let mut tensors = HashMap::new();
        let mut add = |name: &str, shape: &[usize]| {
            let (ggml_dtype, offset) = match shape {
                [_] => (GgmlDType::F32, 0),
                _ => (dtype, pool + tensors.len() % 251 * dtype.type_size()),
            };
            let info = TensorInfo {
                ggml_dtype,
                shape: shape.into(),
                offset: offset as u64,
            };
            tensors.insert(format!("{name}.weight"), info);
        };
        let Self {
            hidden,
            intermediate,
            ..
        } = self;
        let head = hidden / self.heads;
        add("token_embd", &[self.vocabulary, hidden]);
        add("output_norm", &[hidden]);
        for layer in 0..self.layers {
            for (name, shape) in [
                ("attn_norm", &[hidden][..]),
                ("attn_q", &[hidden, hidden]),
                ("attn_k", &[self.kv_heads * head, hidden]),
                ("attn_v", &[self.kv_heads * head, hidden]),
                ("attn_output", &[hidden, hidden]),
                ("ffn_norm", &[hidden]),
                ("ffn_gate", &[intermediate, hidden]),
                ("ffn_up", &[intermediate, hidden]),
                ("ffn_down", &[hidden, intermediate]),
            ] {
                add(&format!("blk.{layer}.{name}"), shape);
            }
        }
        let count = |count| gguf_file::Value::U32(count as u32);
        let metadata = [
            ("attention.head_count", count(self.heads)),
            ("attention.head_count_kv", count(self.kv_heads)),
            (
                "attention.layer_norm_rms_epsilon",
                gguf_file::Value::F32(1e-5),
            ),
            ("block_count", count(self.layers)),
            ("embedding_length", count(hidden)),
            ("rope.dimension_count", count(head)),
        ];
        let content = Content {
            magic: VersionedMagic::GgufV3,
            metadata: metadata
                .map(|(key, value)| (format!("llama.{key}"), value))
                .into(),
            tensor_infos: tensors,
            tensor_data_offset: 0,
        };
        let model = ModelWeights::from_gguf(content, &mut std::io::Cursor::new(file), device)?;
        Ok(Decoder::Quantized(model))
    }
}

/// Gives any model the weights that it asks for, from the device's generator.
pub fn weights(dtype: DType, device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Random), dtype, device.clone())
}

struct Random;

impl SimpleBackend for Random {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        _: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let is_scale = shape.rank() == 1 && (name.ends_with("weight") || name.ends_with("var"));
        Tensor::randn(f32::from(is_scale), DEVIATION, shape, device)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> candle_core::Result<Tensor> {
        candle_core::bail!("a random `{name}` needs a shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        false
    }
}
