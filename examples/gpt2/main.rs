//! Greedy text generation with GPT-2, one launch for each token. The graph is in `decoder.rs`.

mod checkpoint;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod decoder;
mod generation;
#[path = "../pretrained/mod.rs"]
mod pretrained;
mod projection;
mod reference;

use checkpoint::Checkpoint;
use clap::Parser;
use config::Config;
use decoder::Decoder;
use generation::Generation;
use graph_runtime::Graph;
use graph_runtime::inspect::Plan;
use pretrained::{Result, Source};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

/// Continues a prompt with GPT-2, always choosing the likeliest token.
#[derive(Parser)]
struct Arguments {
    /// The text to continue
    #[arg(default_value = "The city of Paris is known for its")]
    prompt: String,
    /// A model on the Hugging Face Hub, or a folder that `transformers` saved
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// How many tokens to generate
    #[arg(long, default_value = "32")]
    tokens: NonZeroUsize,
    /// The prompt as token ids, separated by commas; the model then needs no tokenizer
    #[arg(long, value_delimiter = ',', conflicts_with = "prompt")]
    ids: Option<Vec<u32>>,
    /// Write the graph for Graphviz
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Write the tokens and every step's logits as safetensors
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Show the time of each kernel in the last step
    #[arg(long)]
    profile: bool,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(Arguments::parse()))
}

fn run(arguments: Arguments) -> Result<()> {
    let source = Source::new(&arguments.model)?;
    let count = arguments.tokens.get();
    let config = source.read("config.json", |text| Config::parse(&text))?;
    let (prompt, tokenizer) = match arguments.ids {
        Some(ids) => (ids, None),
        None => {
            let tokenizer = source.tokenizer()?;
            let encoded = tokenizer.encode(arguments.prompt, true)?;
            (encoded.get_ids().to_vec(), Some(tokenizer))
        }
    };
    pretrained::admit(&prompt, count, config.context, config.vocabulary)?;
    let model = Checkpoint::read(config, &source)?;

    let device = common::device()?;
    let (mut decoder, prompt) = (Decoder::new(&device, &model)?, device.upload(&prompt)?);
    let plan = Plan::of(&device, decoder.step(0, &prompt))?;
    println!("{plan}");
    if let Some(path) = &arguments.dot {
        pretrained::write(path, plan.to_dot().as_bytes())?;
    }

    let mut graph = Graph::new(&device);
    let generation = Generation::run(&mut graph, &mut decoder, &prompt, count)?;
    match tokenizer {
        Some(tokenizer) => println!("\n{}\n", tokenizer.decode(&generation.tokens, false)?),
        None => println!("\n{:?}\n", generation.tokens),
    }
    println!("{}", graph.stats());
    if let Some(path) = &arguments.save {
        generation.save(path)?;
    }
    if arguments.profile {
        let last = generation.tokens.len() as u32 - 2;
        println!("{}", graph.profile(decoder.step(last, &prompt))?);
    }
    if !device.is_host() {
        generation.time(&device, &mut decoder, &prompt)?;
    }
    common::verdict(graph.stats().builds == 1, "one build served every step");
    generation.verify(&model);
    Ok(())
}
