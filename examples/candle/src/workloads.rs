//! Programs that repeat a step, as closures from the step's number to its result.

use crate::{Decoder, random};
use candle_core::{DType, Device, Module, ModuleT, Result, Tensor};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};
use candle_transformers::models::bert;

pub type Step = Box<dyn FnMut(usize) -> Result<Tensor> + Send>;

/// The length of the prompt that [`decode`] starts from.
pub const PROMPT: usize = 32;

/// Tokens below 1,000 that differ from step to step.
fn tokens(step: usize, batch: usize, length: usize, device: &Device) -> Result<Tensor> {
    let token = |index| ((step * 7919 + index * 104_729) % 1000) as u32;
    Tensor::from_vec(
        (0..batch * length).map(token).collect(),
        (batch, length),
        device,
    )
}

/// A prompt, and then one token at each step.
pub fn decode(decoder: &Decoder, batch: usize, device: &Device) -> Step {
    let mut decoder = decoder.clone();
    let device = device.clone();
    Box::new(move |step| match step {
        0 => decoder.forward(&tokens(step, batch, PROMPT, &device)?, 0),
        _ => decoder.forward(&tokens(step, batch, 1, &device)?, PROMPT + step - 1),
    })
}

/// A new prompt at each step. No length from 16 to 272 comes twice in 257 steps.
pub fn prefill(decoder: &Decoder, device: &Device) -> Step {
    let decoder = decoder.clone();
    let device = device.clone();
    Box::new(move |step| {
        let prompt = tokens(step, 1, 16 + step * 101 % 257, &device)?;
        decoder.clone().forward(&prompt, 0)
    })
}

/// BERT in MiniLM-L6's shapes, on batches of changing sizes.
pub fn embed(device: &Device) -> Result<Step> {
    let config = bert::Config {
        hidden_size: 384,
        num_hidden_layers: 6,
        intermediate_size: 1536,
        ..Default::default()
    };
    let model = bert::BertModel::load(random::weights(DType::F32, device), &config)?;
    let device = device.clone();
    Ok(Box::new(move |step| {
        let ids = tokens(step, 1 + step % 3, 8 + step * 5 % 23, &device)?;
        model.forward(&ids, &ids.zeros_like()?, Some(&ids.ones_like()?))
    }))
}

/// Three convolutions with pooling and a classifier, on images that the step uploads.
pub fn classify(device: &Device) -> Result<Step> {
    let weights = random::weights(DType::F32, device);
    let padded = candle_nn::Conv2dConfig {
        padding: 1,
        ..Default::default()
    };
    let convolutions = [(3, 16), (16, 32), (32, 64)]
        .map(|(from, to)| candle_nn::conv2d(from, to, 3, padded, weights.clone()));
    let convolutions = convolutions.into_iter().collect::<Result<Vec<_>>>()?;
    let classifier = candle_nn::linear(64 * 4 * 4, 10, weights)?;
    let device = device.clone();
    Ok(Box::new(move |step| {
        let pixels = tokens(step, 4, 3 * 32 * 32, &device)?.to_dtype(DType::F32)?;
        let mut x = (pixels / 1000.0)?.reshape((4, 3, 32, 32))?;
        for convolution in &convolutions {
            x = convolution.forward(&x)?.relu()?.max_pool2d(2)?;
        }
        classifier.forward(&x.flatten_from(1)?)
    }))
}

/// Trains eight residual blocks of width 256 on batches of 64, with dropout, AdamW and a falling
/// learning rate. A step gives its loss.
pub fn train(device: &Device) -> Result<Step> {
    const WIDTH: usize = 256;
    let variables = VarMap::new();
    let weights = VarBuilder::from_varmap(&variables, DType::F32, device);
    let embedding = candle_nn::embedding(1000, WIDTH, weights.pp("embedding"))?;
    let block = |index| {
        let up = candle_nn::linear(WIDTH, 2 * WIDTH, weights.pp(index).pp("up"))?;
        Ok((
            up,
            candle_nn::linear(2 * WIDTH, WIDTH, weights.pp(index).pp("down"))?,
        ))
    };
    let blocks = (0..8).map(block).collect::<Result<Vec<_>>>()?;
    let head = candle_nn::linear(WIDTH, 1000, weights.pp("head"))?;
    let dropout = candle_nn::Dropout::new(0.1);
    let mut optimizer = AdamW::new_lr(variables.all_vars(), 1e-3)?;
    let device = device.clone();
    Ok(Box::new(move |step| {
        let ids = tokens(step % 8, 1, 64, &device)?.squeeze(0)?;
        let mut x = dropout.forward_t(&embedding.forward(&ids)?, true)?;
        for (up, down) in &blocks {
            x = (&x + (down.forward(&up.forward(&x)?.gelu()?)? * 0.1)?)?;
        }
        let loss = candle_nn::loss::cross_entropy(&head.forward(&x)?, &ids)?;
        optimizer.set_learning_rate(1e-3 / (1.0 + step as f64 / 50.0));
        optimizer.backward_step(&loss)?;
        Ok(loss.detach())
    }))
}
