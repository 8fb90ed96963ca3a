//! Reads `config.json`, and refuses the variants of GPT-2 that the kernels do not compute.

use crate::Result;
use kernels::gpt2::HEAD_SIZE;
use serde_json::{Value, json};

/// The sizes of a model.
#[derive(Clone, Copy)]
pub struct Config {
    pub layers: usize,
    /// The numbers that stand for one position between layers.
    pub width: usize,
    /// The numbers inside a layer's MLP.
    pub inner: usize,
    /// The most positions that the model can see.
    pub context: usize,
    pub vocabulary: usize,
    pub epsilon: f32,
}

impl Config {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(text)?;
        if json["model_type"] != "gpt2" {
            return Err(format!("`model_type` is {}, not \"gpt2\"", json["model_type"]).into());
        }
        for (key, supported) in [
            ("activation_function", json!("gelu_new")),
            ("scale_attn_weights", json!(true)),
            ("scale_attn_by_inverse_layer_idx", json!(false)),
            ("tie_word_embeddings", json!(true)),
        ] {
            if let Some(found) = json.get(key).filter(|&found| *found != supported) {
                return Err(format!("`{key}` is {found}; only {supported} is supported").into());
            }
        }
        let size = |key: &str| match json[key].as_u64().map(u32::try_from) {
            Some(Ok(size @ 1..)) => Ok(size as usize),
            _ => Err(format!(
                "`{key}` is {}, not a positive 32-bit integer",
                json[key]
            )),
        };
        let (width, heads) = (size("n_embd")?, size("n_head")?);
        if width != heads * HEAD_SIZE {
            let found = format!("`n_embd` is {width} and `n_head` is {heads}");
            return Err(format!("{found}; only heads of {HEAD_SIZE} are supported").into());
        }
        let inner = match json["n_inner"] {
            Value::Null => 4 * width,
            _ => size("n_inner")?,
        };
        if !inner.is_multiple_of(4) {
            return Err(format!("`n_inner` is {inner}; only multiples of 4 are supported").into());
        }
        let epsilon = json["layer_norm_epsilon"].as_f64().filter(|&e| e > 0.0);
        Ok(Self {
            layers: size("n_layer")?,
            width,
            inner,
            context: size("n_positions")?,
            vocabulary: size("vocab_size")?,
            epsilon: epsilon.ok_or("`layer_norm_epsilon` is not a positive number")? as f32,
        })
    }

    /// Checks that the model can continue `prompt` by `count` tokens.
    pub fn admit(&self, prompt: &[u32], count: usize) -> Result<()> {
        let (len, context, vocabulary) = (prompt.len(), self.context, self.vocabulary);
        let problem = if len == 0 {
            "the prompt is empty; give at least one token".to_owned()
        } else if let Some(id) = prompt.iter().find(|&&id| id as usize >= vocabulary) {
            format!("the prompt has token {id}, but the model's tokens are 0..{vocabulary}")
        } else if len > context {
            format!("the prompt has {len} tokens, but the context holds {context}; shorten it")
        } else if count > context - len + 1 {
            // The last token is only chosen, and so needs no position.
            format!(
                "a prompt of {len} tokens and {count} more do not fit the context of {context}; \
                 pass `--tokens {}` or fewer",
                context - len + 1
            )
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}
