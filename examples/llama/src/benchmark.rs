//! Times decoding on made-up weights, so that it needs no files.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tile_dsl::prelude::Device;

use crate::{Activations, Config, Seeded, Settings, load, reference};

/// The names of the shapes that [`shape`] knows: SmolLM2-135M's, Llama-3.2-1B's, and one for rehearsals.
pub const SHAPES: [&str; 3] = ["135m", "1b", "tiny"];

/// The text that is checked: a prompt, and then the token of one decoding step.
pub const TEXT: [u32; 4] = [5, 3, 8, 2];

/// The config.json of a shape.
pub fn shape(name: &str) -> Option<Value> {
    let [vocabulary, width, hidden, layers, heads, kv_heads] = match name {
        "135m" => [49_152, 576, 1536, 30, 9, 3],
        "1b" => [128_256, 2048, 8192, 16, 32, 8],
        "tiny" => [256, 128, 192, 1, 2, 1],
        _ => return None,
    };
    Some(json!({
        "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": hidden, "num_hidden_layers": layers,
        "num_attention_heads": heads, "num_key_value_heads": kv_heads, "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5, "rope_theta": 100_000, "tie_word_embeddings": true, "model_type": "llama",
    }))
}

/// The most that logits may be off by, as a share of their length. Each kernel rounds what it stores, and the errors of
/// the layers add up like a random walk.
pub fn tolerance(config: &Config, activations: Activations) -> f64 {
    let rounding = if activations == Activations::Bf16 { 1.0 / 256.0 } else { 1e-6 };
    4.0 * rounding * (config.layers as f64 + 1.0).sqrt()
}

/// The exact logits after [`TEXT`].
pub fn expected(config: &Config) -> Result<Vec<f64>> {
    config.room_for(&TEXT, 1)?;
    Ok(reference::logits(config, &mut Seeded::new(config), &TEXT)?.swap_remove(TEXT.len() - 1))
}

/// The bytes of `bf16` matrices that each step reads. Of the embeddings it reads only a row.
pub fn bytes_per_token(config: &Config) -> usize {
    let layer: usize = config.projections().iter().map(|(_, [outputs, inputs], _)| outputs * inputs).sum();
    2 * (config.layers * layer + config.vocabulary * config.width)
}

/// Checks the logits after [`TEXT`], and then gives the mean seconds of `steps` more steps.
pub fn seconds_per_token(device: &Device, config: &Config, settings: Settings, steps: usize) -> Result<f64> {
    let capacity = config.room_for(&TEXT, steps.saturating_add(1))?;
    ensure!(steps > 0, "there must be a step to time");
    ensure!(capacity - TEXT.len() > steps, "{steps} steps cannot be timed in a context of {}", config.context);
    let mut model = load(device, config, &mut Seeded::new(config), Settings { capacity, ..settings })?;
    let [prompt @ .., last] = TEXT;
    model.start(&prompt)?;
    model.overrule(last)?;
    model.step()?;
    let (error, most) =
        (reference::error(&model.logits()?, &expected(config)?), tolerance(config, settings.activations));
    ensure!(error <= most, "the logits are off by {error:.1e} of their length, and only {most:.1e} is allowed");

    let start = Instant::now();
    (0..steps).try_for_each(|_| model.step())?;
    device.synchronize()?;
    Ok(start.elapsed().as_secs_f64() / steps as f64)
}
