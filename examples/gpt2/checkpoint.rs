//! The model's weights in host memory, laid out as `transformers` saves them.

use crate::config::Config;
use crate::pretrained::{Result, Source, Tensors};

/// A layer norm's gain and shift, or a linear layer with one row for each input.
pub struct Affine {
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

/// The weights of one transformer block.
pub struct Block {
    pub attention_norm: Affine,
    pub qkv: Affine,
    pub attention_out: Affine,
    pub mlp_norm: Affine,
    pub mlp_in: Affine,
    pub mlp_out: Affine,
}

/// A model whose tensors all have the shapes that its configuration asks for.
pub struct Checkpoint {
    pub config: Config,
    /// A row for each token. The logits come from the same matrix.
    pub words: Vec<f32>,
    pub positions: Vec<f32>,
    pub blocks: Vec<Block>,
    pub final_norm: Affine,
}

impl Checkpoint {
    pub fn read(config: Config, source: &Source) -> Result<Self> {
        let tensors = Tensors::read(source, "transformer.")?;
        let Config {
            layers,
            width,
            inner,
            ..
        } = config;
        tensors.refuse_extra_layer(&format!("h.{layers}.ln_1.weight"), layers)?;
        let block = |index| {
            let part =
                |name, shape: &[usize]| Affine::read(&tensors, &format!("h.{index}.{name}"), shape);
            Ok(Block {
                attention_norm: part("ln_1", &[width])?,
                qkv: part("attn.c_attn", &[width, 3 * width])?,
                attention_out: part("attn.c_proj", &[width, width])?,
                mlp_norm: part("ln_2", &[width])?,
                mlp_in: part("mlp.c_fc", &[width, inner])?,
                mlp_out: part("mlp.c_proj", &[inner, width])?,
            })
        };
        Ok(Self {
            config,
            words: tensors.f32s("wte.weight", &[config.vocabulary, width])?,
            positions: tensors.f32s("wpe.weight", &[config.context, width])?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            final_norm: Affine::read(&tensors, "ln_f", &[width])?,
        })
    }
}

impl Affine {
    fn read(tensors: &Tensors, name: &str, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            weight: tensors.f32s(&format!("{name}.weight"), shape)?,
            bias: tensors.f32s(&format!("{name}.bias"), &shape[shape.len() - 1..])?,
        })
    }
}
