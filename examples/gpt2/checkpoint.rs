//! Reads `model.safetensors` into host memory, laid out as `transformers` saves it.

use crate::Result;
use crate::config::Config;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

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
    pub fn parse(config: Config, bytes: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(bytes)
            .map_err(|error| format!("not a whole safetensors file ({error})"))?;
        let file = Tensors(file);
        let Config {
            layers,
            width,
            inner,
            ..
        } = config;
        if file.find(&format!("h.{layers}.ln_1.weight")).is_some() {
            return Err(format!("it has more layers than the {layers} of config.json").into());
        }
        let block = |index| {
            let part = |name, shape: &[usize]| file.affine(&format!("h.{index}.{name}"), shape);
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
            words: file.numbers("wte.weight", &[config.vocabulary, width])?,
            positions: file.numbers("wpe.weight", &[config.context, width])?,
            blocks: (0..layers).map(block).collect::<Result<_>>()?,
            final_norm: file.affine("ln_f", &[width])?,
        })
    }
}

struct Tensors<'a>(SafeTensors<'a>);

impl Tensors<'_> {
    /// The names have a prefix if the model was saved with its head.
    fn find(&self, name: &str) -> Option<TensorView<'_>> {
        let prefixed = self.0.tensor(&format!("transformer.{name}"));
        prefixed.or_else(|_| self.0.tensor(name)).ok()
    }

    fn numbers(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.find(name).ok_or_else(|| {
            format!("it has no tensor `{name}`, so it is not the model of config.json")
        })?;
        let (dtype, found) = (tensor.dtype(), tensor.shape());
        if dtype != Dtype::F32 {
            return Err(format!("`{name}` is {dtype}; save the model as float32").into());
        }
        if found != shape {
            return Err(format!("`{name}` is {found:?}, but config.json needs {shape:?}").into());
        }
        let (words, _) = tensor.data().as_chunks();
        let numbers: Vec<_> = words.iter().copied().map(f32::from_le_bytes).collect();
        if !numbers.iter().all(|number| number.is_finite()) {
            return Err(format!("`{name}` holds a NaN or an infinity").into());
        }
        Ok(numbers)
    }

    fn affine(&self, name: &str, shape: &[usize]) -> Result<Affine> {
        Ok(Affine {
            weight: self.numbers(&format!("{name}.weight"), shape)?,
            bias: self.numbers(&format!("{name}.bias"), &shape[shape.len() - 1..])?,
        })
    }
}
