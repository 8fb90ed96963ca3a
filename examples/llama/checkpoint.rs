//! Lays the saved tensors out for the kernels, and uploads them.

use crate::config::Config;
use crate::linear::{Linear, NormedLinear};
use crate::model::{Layer, Model};
use crate::pretrained::{Result, Source, Tensors};
use graph_runtime::cublas::Cublas;
use graph_runtime::{Device, bf16};
use kernels::llama::Attention;

/// The model, with a cache for `slots` sequences of `context` positions.
pub fn load(
    device: &Device,
    source: &Source,
    config: &Config,
    slots: usize,
    context: usize,
) -> Result<Model> {
    let tensors = Tensors::read(source, "model.")?;
    let shape = Attention {
        head_size: config.head_size.try_into()?,
        heads: config.heads.try_into()?,
        kv_heads: config.kv_heads.try_into()?,
        context: context.try_into()?,
        slots: slots.try_into()?,
    };
    let loader = Loader {
        device,
        config,
        tensors,
        shape,
    };
    let per_word = |name| loader.matrix(name, config.vocabulary, config.width);
    let mut words = None;
    let mut head = per_word("embed_tokens")?;
    // As in `transformers`, a saved head that differs from the embeddings unties them.
    if !config.is_tied || loader.tensors.has("lm_head.weight") {
        let embeddings = std::mem::replace(&mut head, per_word("lm_head")?);
        if embeddings != head {
            words = Some(device.upload(&embeddings)?);
        }
    }
    let layers = (0..config.layers).map(|index| loader.layer(index));
    let model = Model {
        blas: Cublas::new(device)?,
        shape,
        words,
        frequencies: device.upload(&config.frequencies)?,
        layers: layers.collect::<Result<_>>()?,
        head: loader.normed("norm", &head)?,
        latest: device.zeros(slots)?,
    };
    // Old checkpoints hold RoPE's frequencies, which follow from config.json.
    loader.tensors.refuse_unread("rotary_emb.inv_freq")?;
    Ok(model)
}

struct Loader<'a> {
    device: &'a Device,
    config: &'a Config,
    tensors: Tensors,
    shape: Attention,
}

impl Loader<'_> {
    fn layer(&self, index: usize) -> Result<Layer> {
        let Config { width, inner, .. } = *self.config;
        let (queries, keys) = (self.shape.queries(), self.shape.keys());
        let name = |part| format!("layers.{index}.{part}");
        let matrix = |part, rows, columns| self.matrix(&name(part), rows, columns);

        // `transformers` turns each number of a head's first half with one of its second. Making
        // them neighbours in both queries and keys leaves the scores as they are.
        let mut qkv = Vec::new();
        for (part, rows) in [("self_attn.q_proj", queries), ("self_attn.k_proj", keys)] {
            for head in matrix(part, rows, width)?.chunks(self.config.head_size * width) {
                let (first, second) = head.split_at(head.len() / 2);
                qkv.extend(interleave(first, second, width));
            }
        }
        qkv.extend(matrix("self_attn.v_proj", keys, width)?);
        let gate = matrix("mlp.gate_proj", inner, width)?;
        let mlp_in = interleave(&gate, &matrix("mlp.up_proj", inner, width)?, width);

        let cache = self.device.zeros(self.shape.cache_len());
        Ok(Layer {
            qkv: self.normed(&name("input_layernorm"), &qkv)?,
            attention_out: self.linear(&matrix("self_attn.o_proj", width, queries)?, queries)?,
            mlp_in: self.normed(&name("post_attention_layernorm"), &mlp_in)?,
            mlp_out: self.linear(&matrix("mlp.down_proj", width, inner)?, inner)?,
            cache: cache.map_err(|error| {
                format!("no room for the KV cache; lower `--batch` or `--tokens`: {error}")
            })?,
        })
    }

    fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Vec<bf16>> {
        self.tensors
            .bf16s(&format!("{name}.weight"), &[rows, columns])
    }

    fn linear(&self, weights: &[bf16], inputs: usize) -> Result<Linear> {
        let weights = self.device.upload(weights)?;
        Ok(Linear { weights, inputs })
    }

    fn normed(&self, norm: &str, weights: &[bf16]) -> Result<NormedLinear> {
        let Config { width, epsilon, .. } = *self.config;
        let gain = self.tensors.bf16s(&format!("{norm}.weight"), &[width])?;
        Ok(NormedLinear {
            gain: self.device.upload(&gain)?,
            epsilon,
            linear: self.linear(weights, width)?,
        })
    }
}

/// The rows of `a` and of `b` in turn.
fn interleave(a: &[bf16], b: &[bf16], width: usize) -> Vec<bf16> {
    let pairs = a.chunks(width).zip(b.chunks(width));
    pairs.flat_map(|(a, b)| [a, b]).collect::<Vec<_>>().concat()
}
