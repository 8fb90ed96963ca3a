//! Text generation with Llama, one launch for each step. The graph is in `model.rs`.

mod batch;
mod captured;
mod checkpoint;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod linear;
mod model;
#[path = "../pretrained/mod.rs"]
mod pretrained;
#[path = "../common/raw.rs"]
mod raw;
mod speed;
#[cfg(test)]
mod tests;
mod text;

use batch::{Batch, Request};
use clap::Parser;
use config::Config;
use graph_runtime::{Device, Graph};
use kernels::llama::Place;
use model::{Input, Output};
use pretrained::{Result, Source};
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

/// Continues or answers prompts with a model of Llama's architecture.
#[derive(Parser)]
struct Arguments {
    /// The prompts, which are decoded together
    #[arg(default_value = "What is the capital of France?")]
    prompts: Vec<String>,
    /// A model on the Hugging Face Hub, or a folder that `transformers` saved
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The most tokens to generate: one count, or one for each prompt, separated by commas
    #[arg(long, default_value = "128", value_delimiter = ',')]
    tokens: Vec<NonZeroUsize>,
    /// The most prompts in one step; the others join as these end
    #[arg(long, default_value = "8")]
    batch: NonZeroUsize,
    /// Sample at this temperature; 0 always chooses the likeliest token
    #[arg(long, default_value = "0", value_parser = temperature)]
    temperature: f32,
    /// The first prompt's seed for sampling; each later prompt has the next
    #[arg(long, default_value = "0")]
    seed: u64,
    /// Continue the prompts as they are, without the model's chat template
    #[arg(long)]
    raw: bool,
    /// A prompt as token ids, separated by commas; repeat it for more. It needs no tokenizer
    #[arg(long, conflicts_with = "prompts")]
    ids: Vec<String>,
    /// Go on past the end token
    #[arg(long)]
    ignore_end: bool,
    /// Write each prompt's tokens and logits to 0.safetensors, 1.safetensors and so on in this folder
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    /// Time the generation as a graph, with plain edges, on plain streams and as captured graphs
    #[arg(long, conflicts_with = "save")]
    time: bool,
    /// Show the time of each kernel in a step of one sequence
    #[arg(long)]
    profile: bool,
}

fn temperature(text: &str) -> Result<f32> {
    let number = Some(text.parse::<f32>()?).filter(|it| (0.0..=1e6).contains(it));
    Ok(number.ok_or("it must be between 0 and a million")?)
}

fn main() -> ExitCode {
    pretrained::exit_code(pollster::block_on(run(Arguments::parse())))
}

async fn run(arguments: Arguments) -> Result<()> {
    let source = Source::new(&arguments.model)?;
    let config = Config::read(&source)?;
    let tokenizer = arguments.ids.is_empty().then(|| source.tokenizer());
    let tokenizer = tokenizer.transpose()?;
    let prompts = match &tokenizer {
        Some(tokenizer) => text::encode(&source, tokenizer, &arguments.prompts, arguments.raw)?,
        None => arguments
            .ids
            .iter()
            .map(|list| ids(list))
            .collect::<Result<_>>()?,
    };
    let requests = arguments.requests(prompts, &config)?;

    let device = common::device()?;
    let slots = requests.len().min(arguments.batch.get());
    let positions = requests.iter().map(|it| it.prompt.len() + it.limit - 1);
    let model = checkpoint::load(
        &device,
        &source,
        &config,
        slots,
        positions.fold(1, usize::max),
    )?;
    let mut batch = Batch::new(&device, model, arguments.save.is_some())?;
    batch.temperature = arguments.temperature;
    if !arguments.ignore_end {
        batch.end_tokens = config.end_tokens;
    }

    let mut graph = Graph::new(&device);
    let mut print = text::printer(tokenizer.as_ref(), requests.len(), std::io::stdout());
    let mut results: Vec<_> = requests
        .iter()
        .map(|it| (it.prompt.clone(), Vec::new()))
        .collect();
    let mut batch_sizes = BTreeSet::new();
    let generation = batch.generate(&mut graph, &requests, |token| {
        let (tokens, logits) = &mut results[token.request];
        tokens.push(token.id);
        logits.extend(token.logits.map(<[f32]>::to_vec));
        batch_sizes.insert(token.batch_size);
        print(&token)
    });
    generation.await?;
    println!("batch sizes {batch_sizes:?}; {}", graph.stats());

    if let Some(folder) = &arguments.save {
        std::fs::create_dir_all(folder)
            .map_err(|error| format!("{}: {error}", folder.display()))?;
        for (index, (tokens, logits)) in results.iter().enumerate() {
            pretrained::save(&folder.join(format!("{index}.safetensors")), tokens, logits)?;
        }
    }
    if arguments.time {
        speed::compare(&device, &mut batch, &requests).await?;
    }
    if arguments.profile {
        profile(&device, &mut batch)?;
    }
    Ok(())
}

fn ids(list: &str) -> Result<Vec<u32>> {
    let id = |id: &str| {
        Ok(id
            .trim()
            .parse()
            .map_err(|_| format!("`--ids` has {id:?}, which is no token id"))?)
    };
    list.split(',').map(id).collect()
}

impl Arguments {
    fn requests(&self, prompts: Vec<Vec<u32>>, config: &Config) -> Result<Vec<Request>> {
        let (counts, needed) = (self.tokens.len(), prompts.len());
        if counts != 1 && counts != needed {
            return Err(format!(
                "`--tokens` has {counts} counts; give one, or one for each of the {needed} prompts"
            )
            .into());
        }
        let request = |(index, prompt): (usize, Vec<u32>)| {
            let limit = self.tokens[index % counts].get();
            pretrained::admit(&prompt, limit, config.context, config.vocabulary)
                .map_err(|error| format!("prompt {index}: {error}"))?;
            let seed = self.seed.wrapping_add(index as u64);
            Ok(Request {
                prompt,
                limit,
                seed,
            })
        };
        prompts.into_iter().enumerate().map(request).collect()
    }
}

/// Profiles a step of the first slot at its last position.
fn profile(device: &Device, batch: &mut Batch) -> Result<()> {
    let model = &mut batch.model;
    let input = Input::Latest(vec![Place {
        slot: 0,
        position: model.shape.context - 1,
        seed: 0,
    }]);
    let mut output = Output {
        tokens: device.pinned(model.latest.len())?,
        logits: None,
    };
    let step = model.step(&input, batch.temperature, &mut output);
    println!("{}", Graph::new(device).profile(step)?);
    Ok(())
}
