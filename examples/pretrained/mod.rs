//! What the language models share: reading a model that `transformers` saved, and saving results.
#![allow(dead_code, reason = "each example uses a part")]

pub mod hub;
mod settings;
mod source;
mod tensors;

pub use settings::Settings;
pub use source::Source;
pub use tensors::Tensors;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use std::path::Path;
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Prints an error as text, where returning it from `main` would print its `Debug` form.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Checks that a model can continue `prompt` by `count` tokens.
pub fn admit(prompt: &[u32], count: usize, context: usize, vocabulary: usize) -> Result<()> {
    let len = prompt.len();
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

/// Writes a file. An error names it.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::write(path, bytes).map_err(|error| format!("{}: {error}", path.display()).into())
}

/// Writes the tensors `tokens` and `logits`, the latter from its rows, to a safetensors file.
pub fn save(path: &Path, tokens: &[u32], logits: &[Vec<f32>]) -> Result<()> {
    let ids = tokens.iter().flat_map(|&id| i64::from(id).to_le_bytes());
    let ids: Vec<_> = ids.collect();
    let numbers = logits.iter().flatten();
    let numbers: Vec<_> = numbers.flat_map(|logit| logit.to_le_bytes()).collect();
    let shape = vec![logits.len(), logits.first().map_or(0, Vec::len)];
    let tensors = [
        (
            "tokens",
            TensorView::new(Dtype::I64, vec![tokens.len()], &ids)?,
        ),
        ("logits", TensorView::new(Dtype::F32, shape, &numbers)?),
    ];
    write(path, &safetensors::serialize(tensors, None)?)
}
