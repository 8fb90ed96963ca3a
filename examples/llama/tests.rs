//! The example on the host, with a tiny random model. `compare.py` checks it against `transformers`.

mod hub;
mod text;

use crate::batch::{Batch, Request};
use crate::config::Config;
use crate::pretrained::{Result, Source};
use crate::{Arguments, checkpoint, common, run};
use clap::Parser;
use graph_runtime::prelude::*;
use kernels::llama::{self, NOMINEES, Place};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

const FIRST_SHARD: &str = "a.safetensors";

/// One layer, in two shards.
fn tiny_model(changes: Value) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let mut config = json!({
        "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 96,
        "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 32,
        "vocab_size": 48, "rms_norm_eps": 1e-5,
    });
    for (key, value) in changes.as_object().into_iter().flatten() {
        config[key] = value.clone();
    }
    fs::write(folder.path().join("config.json"), config.to_string())?;

    let shapes: [(&str, &[usize]); 12] = [
        ("embed_tokens", &[48, 64]),
        ("layers.0.input_layernorm", &[64]),
        ("layers.0.self_attn.q_proj", &[64, 64]),
        ("layers.0.self_attn.k_proj", &[32, 64]),
        ("layers.0.self_attn.v_proj", &[32, 64]),
        ("layers.0.self_attn.o_proj", &[64, 64]),
        ("layers.0.post_attention_layernorm", &[64]),
        ("layers.0.mlp.gate_proj", &[96, 64]),
        ("layers.0.mlp.up_proj", &[96, 64]),
        ("layers.0.mlp.down_proj", &[64, 96]),
        ("norm", &[64]),
        ("lm_head", &[48, 64]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut index = json!({});
    for (shard, shapes) in [FIRST_SHARD, "b.safetensors"]
        .into_iter()
        .zip(shapes.chunks(6))
    {
        let mut tensors = Vec::new();
        for (name, shape) in shapes {
            let centre = if shape.len() == 1 { 1.0 } else { 0.0 };
            let number = |_| bf16::from_f32(centre + (random.f32() - 0.5) / 2.0).to_le_bytes();
            let bytes: Vec<_> = (0..shape.iter().product::<usize>())
                .flat_map(number)
                .collect();
            index["weight_map"][format!("{name}.weight")] = shard.into();
            tensors.push((format!("{name}.weight"), shape, bytes));
        }
        let views = tensors.iter().map(|(name, shape, bytes)| {
            (
                name,
                TensorView::new(Dtype::BF16, shape.to_vec(), bytes).expect("the sizes agree"),
            )
        });
        fs::write(
            folder.path().join(shard),
            safetensors::serialize(views, None)?,
        )?;
    }
    fs::write(
        folder.path().join("model.safetensors.index.json"),
        index.to_string(),
    )?;
    Ok(folder)
}

/// Adds a shard with one vector.
fn add_tensor(folder: &TempDir, name: &str) -> Result<()> {
    let tensors = [(name, TensorView::new(Dtype::BF16, vec![64], &[0; 128])?)];
    let bytes = safetensors::serialize(tensors, None)?;
    fs::write(folder.path().join("c.safetensors"), bytes)?;
    let path = folder.path().join("model.safetensors.index.json");
    let mut index: Value = serde_json::from_slice(&fs::read(&path)?)?;
    index["weight_map"][name] = "c.safetensors".into();
    Ok(fs::write(path, index.to_string())?)
}

fn batch(slots: usize) -> Result<(Batch, Graph)> {
    batch_of(&tiny_model(json!({}))?, slots)
}

fn batch_of(folder: &TempDir, slots: usize) -> Result<(Batch, Graph)> {
    let (source, device) = (Source::Folder(folder.path().into()), Device::host());
    let model = checkpoint::load(&device, &source, &Config::read(&source)?, slots, 32)?;
    Ok((Batch::new(&device, model, true)?, Graph::new(&device)))
}

fn request(prompt: &[u32], limit: usize) -> Request {
    Request {
        prompt: prompt.to_vec(),
        limit,
        seed: prompt[0].into(),
    }
}

#[derive(Clone, Default)]
struct Answer {
    tokens: Vec<u32>,
    batch_sizes: Vec<usize>,
    last_logits: Vec<f32>,
}

fn answers((batch, graph): &mut (Batch, Graph), requests: &[Request]) -> Result<Vec<Answer>> {
    let mut answers = vec![Answer::default(); requests.len()];
    pollster::block_on(batch.generate(graph, requests, |token| {
        let answer = &mut answers[token.request];
        answer.tokens.push(token.id);
        answer.batch_sizes.push(token.batch_size);
        if token.is_last {
            answer.last_logits = token.logits.unwrap_or_default().to_vec();
        }
        Ok(())
    }))?;
    Ok(answers)
}

/// The two ways round differently, while the logits are about 1.
fn assert_close(a: &Answer, b: &Answer) {
    assert_eq!(a.last_logits.len(), 48);
    let difference = common::largest_difference(&a.last_logits, &b.last_logits);
    assert!(difference < 0.05, "the logits differ by {difference}");
}

#[test]
fn decoding_gives_the_logits_of_a_prefill() -> Result<()> {
    let mut batch = batch(1)?;
    let decoded = answers(&mut batch, &[request(&[5], 9)])?.remove(0);
    let text = [&[5], &decoded.tokens[..8]].concat();
    assert_close(&decoded, &answers(&mut batch, &[request(&text, 1)])?[0]);
    Ok(())
}

#[test]
fn a_request_gets_the_same_answer_in_a_changing_batch() -> Result<()> {
    let requests = [
        request(&[1, 2, 3], 12),
        request(&[4], 3),
        request(&[5, 6], 1),
        request(&[7, 8, 9, 10], 6),
        request(&[11], 2),
    ];
    let (mut alone, mut together) = (batch(1)?, batch(3)?);
    (alone.0.temperature, together.0.temperature) = (1.0, 1.0);
    let (alone, together) = (
        answers(&mut alone, &requests)?,
        answers(&mut together, &requests)?,
    );
    for ((alone, together), request) in alone.iter().zip(&together).zip(&requests) {
        assert_eq!(together.tokens.len(), request.limit);
        assert_eq!(together.tokens, alone.tokens);
        assert_close(alone, together);
    }
    assert!((1..=3).all(|size| together[0].batch_sizes[1..].contains(&size)));
    Ok(())
}

#[test]
fn an_end_token_ends_a_request_and_frees_its_slot() -> Result<()> {
    let (mut batch, requests) = (batch(1)?, [request(&[1, 2], 10), request(&[3], 10)]);
    let endless = answers(&mut batch, &requests)?;
    let end = endless[0].tokens[3];
    batch.0.end_tokens = vec![end];
    for (ended, endless) in answers(&mut batch, &requests)?.iter().zip(&endless) {
        let mut pieces = endless.tokens.split_inclusive(|&token| token == end);
        assert_eq!(Some(&ended.tokens[..]), pieces.next());
    }
    Ok(())
}

#[test]
fn sampling_follows_the_softmax() -> Result<()> {
    const DRAWS: u32 = 8000;
    let device = Device::host();
    let place = |slot| Place {
        slot,
        position: slot % 100,
        seed: (slot / 100).into(),
    };
    let places = device.upload(&(0..DRAWS).map(place).collect::<Vec<_>>())?;
    let chances = [0.5, 0.0, 0.3, 0.15, 0.05];
    let logits = chances
        .map(|chance: f32| 2.0 * chance.ln())
        .repeat(places.len());
    let mut candidates = device.zeros(places.len() * NOMINEES)?;
    let (mut graph, mut tokens) = (Graph::new(&device), device.zeros(places.len())?);
    graph.launch(llama::nominate(
        &device.upload(&logits)?,
        &places,
        2.0,
        &mut candidates,
        5,
    ))?;
    graph.launch(llama::elect(&candidates, &places, &mut tokens))?;
    let tokens = tokens.to_vec()?;
    for (token, chance) in (0..).zip(chances) {
        let share = tokens.iter().filter(|&&it| it == token).count() as f32 / DRAWS as f32;
        assert!(
            (share - chance).abs() < 0.02,
            "{token} came {share} of the time"
        );
    }
    Ok(())
}

fn assert_refused(folder: &TempDir, options: &str, reason: &str) {
    let model = folder.path().to_string_lossy();
    let words = ["llama", "--model", &model]
        .into_iter()
        .chain(options.split(' '));
    let error = pollster::block_on(run(Arguments::parse_from(words))).expect_err(reason);
    assert!(error.to_string().contains(reason), "{error}");
}

#[test]
fn an_unsupported_model_is_refused() -> Result<()> {
    for (changes, reason) in [
        (json!({"model_type": "qwen2"}), "`model_type` is \"qwen2\""),
        (json!({"attention_bias": true}), "`attention_bias` is true"),
        (
            json!({"rope_scaling": {"type": "yarn"}}),
            "`rope_type` is \"yarn\"",
        ),
        (json!({"quantization_config": {}}), "the model is quantized"),
        (json!({"rope_scaling": {"factor": 8}}), "no `rope_type`"),
        (json!({"rope_scaling": "linear"}), "not an object"),
        (
            json!({"rope_scaling": {}, "rope_parameters": {"rope_type": "yarn"}}),
            "`rope_type` is \"yarn\"",
        ),
        (json!({"is_causal": false}), "`is_causal` is false"),
        (json!({"rms_norm_eps": 1e300}), "`rms_norm_eps` is 1e+300"),
        (json!({"head_dim": 80}), "a head has 80 numbers"),
        (
            json!({"num_key_value_heads": 3}),
            "does not divide the 2 heads",
        ),
        (json!({"num_hidden_layers": 2}), "no tensor `layers.1."),
        (json!({"vocab_size": 50}), "config.json needs [50, 64]"),
    ] {
        assert_refused(&tiny_model(changes)?, "--ids 1 --tokens 1", reason);
    }
    Ok(())
}

#[test]
fn a_tensor_that_would_go_unused_is_refused() -> Result<()> {
    for (name, reason) in [
        (
            "layers.0.self_attn.q_proj.bias",
            "q_proj.bias`, which is no",
        ),
        ("layers.1.input_layernorm.weight", "which is no part"),
        ("model.norm.weight", "`model.norm.weight` twice"),
    ] {
        let folder = tiny_model(json!({}))?;
        add_tensor(&folder, name)?;
        assert_refused(&folder, "--ids 1 --tokens 1", reason);
    }
    Ok(())
}

#[test]
fn other_ways_to_save_a_model_give_the_same_logits() -> Result<()> {
    let folder = tiny_model(json!({
        "tie_word_embeddings": true, "attention_bias": null, "partial_rotary_factor": 1,
        "rope_scaling": {}, "sliding_window": 32,
    }))?;
    add_tensor(&folder, "layers.0.self_attn.rotary_emb.inv_freq")?;
    let requests = [request(&[1, 2], 3)];
    assert_eq!(
        answers(&mut batch_of(&folder, 1)?, &requests)?[0].last_logits,
        answers(&mut batch(1)?, &requests)?[0].last_logits
    );
    Ok(())
}

#[test]
fn a_damaged_model_is_refused() -> Result<()> {
    let (folder, options) = (tiny_model(json!({}))?, "--ids 1 --tokens 1");
    let shard = folder.path().join(FIRST_SHARD);
    let bytes = fs::read(&shard)?;
    let cut = &bytes[..bytes.len() - 2];
    fs::write(&shard, [cut, &bf16::NAN.to_le_bytes()].concat())?;
    assert_refused(&folder, options, "holds a NaN");
    fs::write(&shard, cut)?;
    assert_refused(
        &folder,
        options,
        "a.safetensors: not a whole safetensors file",
    );
    fs::remove_file(&shard)?;
    assert_refused(&folder, options, "has no a.safetensors");
    Ok(())
}

#[test]
fn a_bad_prompt_is_refused() -> Result<()> {
    let folder = tiny_model(json!({}))?;
    assert_refused(
        &folder,
        "--ids 1,2 --tokens 32",
        "pass `--tokens 31` or fewer",
    );
    assert_refused(
        &folder,
        "--ids 1 --ids 48 --tokens 1",
        "prompt 1: the prompt has token 48",
    );
    assert_refused(&folder, "--ids 1 --tokens 1,2", "`--tokens` has 2 counts");
    assert_refused(&folder, "hello", "has no tokenizer.json");
    let sliding = tiny_model(json!({"sliding_window": 2}))?;
    assert_refused(&sliding, "--ids 1,2,3 --tokens 1", "the context holds 2");
    Ok(())
}
