//! Reads `config.json`, and refuses the variants of GPT-2 that the kernels do not compute.

use crate::pretrained::{Result, Settings};
use kernels::gpt2::HEAD_SIZE;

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
        let settings = Settings::of_model(text, "gpt2")?;
        settings.support_only("activation_function", "gelu_new")?;
        settings.support_only("scale_attn_weights", true)?;
        settings.support_only("scale_attn_by_inverse_layer_idx", false)?;
        settings.support_only("tie_word_embeddings", true)?;
        let (width, heads) = (settings.size("n_embd")?, settings.size("n_head")?);
        if width != heads * HEAD_SIZE {
            let found = format!("`n_embd` is {width} and `n_head` is {heads}");
            return Err(format!("{found}; only heads of {HEAD_SIZE} are supported").into());
        }
        let inner = settings.size_or("n_inner", 4 * width)?;
        if !inner.is_multiple_of(4) {
            return Err(format!("`n_inner` is {inner}; only multiples of 4 are supported").into());
        }
        Ok(Self {
            layers: settings.size("n_layer")?,
            width,
            inner,
            context: settings.size("n_positions")?,
            vocabulary: settings.size("vocab_size")?,
            epsilon: settings.positive("layer_norm_epsilon")? as f32,
        })
    }
}
