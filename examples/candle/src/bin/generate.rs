//! Generates text with candle's unchanged Llama or Qwen2, without the tracer and then with it.
//!
//! ```sh
//! cargo run --release --features cuda -- --prompt "The capital of France is"
//! ```

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::{D, Device, Tensor};
use candle_example::Decoder;
use candle_nn::VarBuilder;
use clap::Parser;
use graph_trace::Tracer;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;
use tokenizers::Tokenizer;

/// The first steps load kernels and build graphs.
const WARM_UP_TOKENS: usize = 8;

#[derive(Parser)]
struct Arguments {
    /// A folder with config.json, tokenizer.json and safetensors, or a model on the Hugging Face Hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M")]
    model: String,
    #[arg(long, default_value = "Once upon a time")]
    prompt: String,
    /// The most tokens to generate
    #[arg(long, default_value_t = 128)]
    tokens: usize,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let model = &arguments.model;
    let device = Device::new_cuda(0).unwrap_or_else(|error| {
        println!("running on candle's CPU device, where there is nothing to trace: {error}");
        Device::Cpu
    });
    let config = read_json(&fetch(model, "config.json")?)?;
    let tokenizer = Tokenizer::from_file(fetch(model, "tokenizer.json")?)
        .map_err(|error| anyhow!("cannot read tokenizer.json: {error}"))?;
    let files = weight_files(model)?;
    let dtype = device.bf16_default_to_f32();
    // SAFETY: nothing changes the files while they are mapped.
    let weights = unsafe { VarBuilder::from_mmaped_safetensors(&files, dtype, &device) }?;
    let decoder = Decoder::load(&config, weights)?;

    let prompt = tokenizer
        .encode(&*arguments.prompt, true)
        .map_err(|error| anyhow!(error))?;
    let prompt = prompt.get_ids();
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    let positions = config["max_position_embeddings"]
        .as_u64()
        .unwrap_or(u64::MAX) as usize;
    ensure!(
        prompt.len().saturating_add(arguments.tokens) <= positions,
        "the model has {positions} positions; shorten the prompt, or lower --tokens"
    );
    let job = Job {
        decoder,
        device,
        prompt: prompt.to_vec(),
        stops: match &config["eos_token_id"] {
            Value::Array(stops) => stops.clone(),
            stop => vec![stop.clone()],
        },
    };

    let (tokens, eager) = job.timed(arguments.tokens, None)?;
    let text = tokenizer
        .decode(&tokens, true)
        .map_err(|error| anyhow!(error))?;
    println!("{}{text}\n", arguments.prompt);
    println!("without the tracer: {eager:.1} tokens a second");
    #[cfg(feature = "cuda")]
    if let Device::Cuda(cuda) = &job.device {
        let mut tracer = Tracer::new(&cuda.cuda_stream())?;
        let (traced_tokens, traced) = job.timed(arguments.tokens, Some(&mut tracer))?;
        ensure!(traced_tokens == tokens, "the tracer changed the text");
        println!("with the tracer: {traced:.1} tokens a second, and the same text");
        println!("{}", tracer.report());
    }
    Ok(())
}

struct Job {
    decoder: Decoder,
    device: Device,
    prompt: Vec<u32>,
    stops: Vec<Value>,
}

impl Job {
    /// The tokens, and how many came in a second.
    fn timed(&self, most: usize, mut tracer: Option<&mut Tracer>) -> Result<(Vec<u32>, f64)> {
        if self.device.is_cuda() {
            self.generate(most.min(WARM_UP_TOKENS), tracer.as_deref_mut())?;
        }
        let start = Instant::now();
        let tokens = self.generate(most, tracer)?;
        let rate = tokens.len() as f64 / start.elapsed().as_secs_f64();
        Ok((tokens, rate))
    }

    fn generate(&self, most: usize, mut tracer: Option<&mut Tracer>) -> Result<Vec<u32>> {
        let mut decoder = self.decoder.clone();
        let mut tokens = self.prompt.clone();
        let mut position = 0;
        for _ in 0..most {
            let input = Tensor::new(&tokens[position..], &self.device)?.unsqueeze(0)?;
            let logits = match &mut tracer {
                Some(tracer) => tracer.run(|| decoder.forward(&input, position))??,
                None => decoder.forward(&input, position)?,
            };
            let next: u32 = logits.flatten_all()?.argmax(D::Minus1)?.to_scalar()?;
            position = tokens.len();
            tokens.push(next);
            if self.stops.contains(&next.into()) {
                break;
            }
        }
        Ok(tokens.split_off(self.prompt.len()))
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let text = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| path.display().to_string())
}

/// The model's one file of weights, or the shards that its index names.
fn weight_files(model: &str) -> Result<Vec<PathBuf>> {
    let whole = fetch(model, "model.safetensors");
    let index = match whole {
        Ok(file) => return Ok(vec![file]),
        Err(error) => fetch(model, "model.safetensors.index.json").map_err(|_| error)?,
    };
    let index = read_json(&index)?;
    let Some(places) = index["weight_map"].as_object() else {
        bail!("model.safetensors.index.json has no `weight_map`");
    };
    let shards = BTreeSet::from_iter(places.values().filter_map(Value::as_str));
    shards
        .into_iter()
        .map(|shard| fetch(model, shard))
        .collect()
}

fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        let path = Path::new(model).join(file);
        ensure!(path.is_file(), "the folder `{model}` has no {file}");
        return Ok(path);
    }
    download(model, file)
        .with_context(|| format!("`{model}` is no folder, and the Hub did not give its {file}"))
}

#[cfg(feature = "hub")]
fn download(model: &str, file: &str) -> Result<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    let repository = hf_hub::HFClientSync::new()?.model(owner, name);
    Ok(repository.download_file().filename(file).send()?)
}

#[cfg(not(feature = "hub"))]
fn download(_: &str, _: &str) -> Result<PathBuf> {
    bail!("this program was built without its feature `hub`")
}
