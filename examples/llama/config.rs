//! Reads `config.json`, and refuses the variants of Llama that the kernels do not compute.

use crate::pretrained::{Result, Settings, Source};
use kernels::llama::HEAD_SIZES;
use serde_json::Value;
use std::f64::consts::TAU;

/// The sizes and constants of a model.
pub struct Config {
    pub layers: usize,
    /// The numbers that stand for one token between layers.
    pub width: usize,
    /// The numbers inside a layer's MLP.
    pub inner: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    /// The most positions that the model can see.
    pub context: usize,
    pub vocabulary: usize,
    pub epsilon: f32,
    /// Whether the logits come from the embeddings.
    pub is_tied: bool,
    /// For each pair in a head, the turns that it makes from one position to the next.
    pub frequencies: Vec<f64>,
    pub end_tokens: Vec<u32>,
}

impl Config {
    pub fn read(source: &Source) -> Result<Self> {
        let mut config = source.read("config.json", |text| Self::parse(&text))?;
        let parse = |text: Vec<u8>| end_tokens(&Settings::parse(&text)?);
        let further = source.read_if_present("generation_config.json", parse)?;
        config.end_tokens.extend(further.into_iter().flatten());
        Ok(config)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        let settings = Settings::of_model(text, "llama")?;
        settings.support_only("hidden_act", "silu")?;
        settings.support_only("attention_bias", false)?;
        settings.support_only("mlp_bias", false)?;
        settings.support_only("is_causal", true)?;
        settings.support_only("rope_interleaved", false)?;
        settings.support_only("partial_rotary_factor", 1.0)?;
        if !settings.0["quantization_config"].is_null() {
            return Err("the model is quantized; use one in bfloat16, float16 or float32".into());
        }
        let width = settings.size("hidden_size")?;
        let heads = settings.size("num_attention_heads")?;
        let kv_heads = settings.size_or("num_key_value_heads", heads)?;
        if !heads.is_multiple_of(kv_heads) {
            let found = format!("`num_key_value_heads` is {kv_heads}");
            return Err(format!("{found}, which does not divide the {heads} heads").into());
        }
        let head_size = settings.size_or("head_dim", width / heads)?;
        if !HEAD_SIZES.contains(&(head_size as u32)) {
            let found = format!("a head has {head_size} numbers");
            return Err(format!("{found}; only {HEAD_SIZES:?} are supported").into());
        }
        // Within its window, sliding attention is plain attention.
        let positions = settings.size("max_position_embeddings")?;
        let window = settings.size_or("sliding_window", positions)?;
        Ok(Self {
            layers: settings.size("num_hidden_layers")?,
            width,
            inner: settings.size("intermediate_size")?,
            heads,
            kv_heads,
            head_size,
            context: positions.min(window),
            vocabulary: settings.size("vocab_size")?,
            epsilon: settings.positive("rms_norm_eps")? as f32,
            is_tied: settings.0["tie_word_embeddings"] == true,
            frequencies: frequencies(&settings, head_size)?,
            end_tokens: end_tokens(&settings)?,
        })
    }
}

fn frequencies(settings: &Settings, head_size: usize) -> Result<Vec<f64>> {
    // Before version 5, `transformers` saved `rope_scaling`, with the base outside it.
    let rope = Settings(match &settings.0["rope_scaling"] {
        Value::Object(scaling) if scaling.is_empty() => settings.0["rope_parameters"].clone(),
        Value::Null => settings.0["rope_parameters"].clone(),
        scaling => scaling.clone(),
    });
    if !(rope.0.is_object() || rope.0.is_null()) {
        return Err(format!("RoPE's settings are {}, not an object", rope.0).into());
    }
    rope.support_only("partial_rotary_factor", 1.0)?;
    let holder = [&rope, settings]
        .into_iter()
        .find(|it| !it.0["rope_theta"].is_null());
    let base = holder.map_or(Ok(10_000.0), |it| it.positive("rope_theta"))?;
    let plain =
        (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f64 / head_size as f64) / TAU);
    match rope.0.get("rope_type").or(rope.0.get("type")) {
        Some(kind) if kind == "llama3" => slow_down(plain, &rope),
        Some(kind) if kind != "default" => Err(format!(
            "`rope_type` is {kind}; only \"default\" and \"llama3\" are supported"
        )
        .into()),
        None if !rope.0["factor"].is_null() => Err("RoPE has a `factor` but no `rope_type`".into()),
        _ => Ok(plain.collect()),
    }
}

/// Llama 3's scaling: pairs that turn few times within the original context slow down by `factor`,
/// those that turn often stay as they are, and those between are blended.
fn slow_down(frequencies: impl Iterator<Item = f64>, rope: &Settings) -> Result<Vec<f64>> {
    let factor = rope.positive("factor")?;
    let context = rope.positive("original_max_position_embeddings")?;
    let few = rope.positive("low_freq_factor")?;
    let many = rope.positive("high_freq_factor")?;
    if many <= few {
        return Err(format!("`high_freq_factor` is {many}, but must be above {few}").into());
    }
    let scaled = frequencies.map(|frequency| {
        let kept = ((context * frequency - few) / (many - few)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    });
    Ok(scaled.collect())
}

fn end_tokens(settings: &Settings) -> Result<Vec<u32>> {
    let found = &settings.0["eos_token_id"];
    let list = match found {
        Value::Null => Value::Array(Vec::new()),
        Value::Array(_) => found.clone(),
        _ => Value::Array(vec![found.clone()]),
    };
    serde_json::from_value(list)
        .map_err(|_| format!("`eos_token_id` is {found}, not a token or a list of tokens").into())
}
