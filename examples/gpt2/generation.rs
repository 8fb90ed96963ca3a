//! Runs the decode step over a prompt and its continuation: once for the result, and for speed.

use crate::checkpoint::Checkpoint;
use crate::decoder::Decoder;
use crate::pretrained::{self, Result};
use crate::{common, reference};
use graph_runtime::prelude::*;
use graph_runtime::{Executor, Options};
use std::path::Path;

const TOLERANCE: f32 = 1e-3;
const TIMED_RUNS: usize = 9;

/// What one generation computed.
pub struct Generation {
    /// The prompt, and then the new tokens.
    pub tokens: Vec<u32>,
    /// For each step, the token that it chose, which the prompt overrules while it lasts.
    choices: Vec<u32>,
    logits: Vec<Vec<f32>>,
}

impl Generation {
    /// Continues `prompt` by `count` tokens, and reads every step's logits back for checking.
    pub fn run(
        graph: &mut Graph,
        decoder: &mut Decoder,
        prompt: &Slice<u32>,
        count: usize,
    ) -> Result<Self> {
        let steps = prompt.len() + count - 1;
        let mut logits = Vec::new();
        for position in 0..steps as u32 {
            graph.launch(decoder.step(position, prompt))?;
            logits.push(decoder.logits.to_vec()?);
        }
        let choices = decoder.choices[..steps].to_vec()?;
        let tokens = [&prompt.to_vec()?, &choices[prompt.len() - 1..]].concat();
        Ok(Self {
            tokens,
            choices,
            logits,
        })
    }

    /// Repeats the generation as a graph and on plain streams in turn, and prints the medians.
    pub fn time(&self, device: &Device, decoder: &mut Decoder, prompt: &Slice<u32>) -> Result<()> {
        let steps = self.choices.len();
        let mut variants = [
            ("graph", Executor::Graph),
            ("plain streams", Executor::Streams),
        ]
        .map(|(name, executor)| {
            let graph = Graph::with_options(device, Options::new().executor(executor));
            (name, graph, Vec::new())
        });
        let (mut cleaner, mut all_agree) = (Graph::new(device), true);
        for _ in 0..TIMED_RUNS {
            for (_, graph, times) in &mut variants {
                cleaner.launch(decoder.forget())?;
                times.push(common::microseconds(device, || {
                    (0..steps as u32).try_for_each(|position| {
                        graph.launch(decoder.step(position, prompt)).map(drop)
                    })
                })?);
                all_agree &= decoder.choices[..steps].to_vec()? == self.choices
                    && decoder.logits.to_vec()? == self.logits[steps - 1];
            }
        }
        for (name, _, times) in &mut variants {
            times.sort_by(f64::total_cmp);
            let step = times[TIMED_RUNS / 2] / steps as f64;
            println!("{name}: {:.0} tokens/s, {step:.1} us a token", 1e6 / step);
        }
        common::verdict(all_agree, "every timed run against the first generation");
        Ok(())
    }

    /// Exits unless each step chose its greatest logit, and the logits are the reference's.
    pub fn verify(&self, model: &Checkpoint) {
        let is_greedy = self
            .choices
            .iter()
            .zip(&self.logits)
            .all(|(&choice, logits)| {
                let chosen = logits.get(choice as usize);
                chosen.is_some_and(|chosen| logits.iter().all(|logit| logit <= chosen))
            });
        common::verdict(is_greedy, "each token against its step's greatest logit");

        let expected = reference::logits(model, &self.tokens[..self.logits.len()]);
        let errors = self.logits.iter().zip(&expected).map(|(found, expected)| {
            let differences = found.iter().zip(expected).map(|(a, b)| a - b);
            largest(differences) / largest(expected.iter().copied())
        });
        let error = largest(errors);
        common::verdict(
            error <= TOLERANCE,
            &format!("logits against plain Rust, with a relative error of {error:.1e}"),
        );
    }

    /// Writes the tensors `tokens` and `logits` to a safetensors file.
    pub fn save(&self, path: &Path) -> Result<()> {
        pretrained::save(path, &self.tokens, &self.logits)
    }
}

/// The largest magnitude, or a NaN if there is one, which `f32::max` would hide.
fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.map(f32::abs).max_by(f32::total_cmp).unwrap_or(0.0)
}
