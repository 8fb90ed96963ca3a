//! The example, run on a tiny model with random weights.

use anyhow::Result;
use candle_core::{DType, Device};
use candle_example::Decoder;
use candle_example::random::{Shapes, TINY};
use candle_nn::{VarBuilder, VarMap};
use serde_json::{Map, json};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

fn write_model(model_type: &str) -> Result<PathBuf> {
    let shapes = Shapes {
        layers: 1,
        hidden: 32,
        intermediate: 64,
        vocabulary: 16,
        ..TINY
    };
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(model_type);
    std::fs::create_dir_all(&folder)?;
    let mut config = shapes.config(model_type);
    config["max_position_embeddings"] = 64.into();
    let variables = VarMap::new();
    Decoder::load(
        &config,
        VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu),
    )?;
    variables.save(folder.join("model.safetensors"))?;
    std::fs::write(folder.join("config.json"), config.to_string())?;
    let words = Map::from_iter((0..shapes.vocabulary).map(|id| (format!("<{id}>"), id.into())));
    let tokenizer = json!({
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "<0>"},
    });
    std::fs::write(folder.join("tokenizer.json"), tokenizer.to_string())?;
    Ok(folder)
}

fn generate(folder: &Path, tokens: &str) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_generate"));
    command
        .env("CUDA_VISIBLE_DEVICES", "")
        .arg("--model")
        .arg(folder);
    Ok(command
        .args(["--prompt", "<1> <2>", "--tokens", tokens])
        .output()?)
}

#[test]
fn with_no_gpu_it_generates_on_the_cpu_and_says_so() -> Result<()> {
    for model_type in ["llama", "qwen2"] {
        let folder = write_model(model_type)?;
        let output = generate(&folder, "5")?;
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout)?;
        assert!(
            printed.starts_with("running on candle's CPU device"),
            "{printed}"
        );
        let text = printed.lines().find(|line| line.starts_with("<1> <2>"));
        assert_eq!(
            text.map(|it| it.matches('<').count()),
            Some(2 + 5),
            "{printed}"
        );
        assert!(printed.contains("without the tracer: "), "{printed}");

        let refusal = String::from_utf8(generate(&folder, "63")?.stderr)?;
        assert!(refusal.contains("the model has 64 positions"), "{refusal}");
    }
    Ok(())
}
