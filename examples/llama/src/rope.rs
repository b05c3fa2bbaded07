//! The frequencies of rotary position embeddings.

use std::f32::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::config::Fields;

/// One for each pair of a head. Transformers 4 describes them in `rope_theta` and `rope_scaling`, and Transformers 5
/// in `rope_parameters`. It works in `f32`, so this does too.
pub fn frequencies(config: &mut Fields, head_size: usize) -> Result<Vec<f32>> {
    config.only("partial_rotary_factor", &[json!(1)])?;
    let theta = config.positive("rope_theta", Some(10_000.0))?;
    let (name, parameters) = match (config.optional::<Value>("rope_scaling")?, config.optional("rope_parameters")?) {
        (Some(old), Some(new)) if old != new => bail!("`rope_scaling` and `rope_parameters` differ; keep one"),
        (Some(old), _) => ("rope_scaling", old),
        (None, new) => ("rope_parameters", new.unwrap_or(json!({}))),
    };
    scaled(&parameters, theta, head_size).with_context(|| format!("in `{name}`"))
}

fn scaled(parameters: &Value, theta: f32, head_size: usize) -> Result<Vec<f32>> {
    let mut fields = Fields::new(parameters, &[])?;
    fields.only("partial_rotary_factor", &[json!(1)])?;
    let theta = fields.positive("rope_theta", Some(theta))?;
    let plain = (0..head_size / 2).map(|pair| 1.0 / theta.powf((2 * pair) as f32 / head_size as f32));
    let (kind, old_kind) = (fields.optional::<String>("rope_type")?, fields.optional::<String>("type")?);
    ensure!(kind.is_none() || old_kind.is_none() || kind == old_kind, "`rope_type` and `type` differ; keep one");
    let kind = kind.or(old_kind);
    let frequencies = match kind.as_deref().unwrap_or("default") {
        "default" => plain.collect(),
        "linear" => {
            let factor = fields.positive("factor", None)?;
            plain.map(|frequency| frequency / factor).collect()
        }
        // Pairs that turn often in the original context are kept, those that turn seldom are slowed, and the rest blend.
        "llama3" => {
            let mut number = |name| fields.positive(name, None);
            let (factor, context) = (number("factor")?, number("original_max_position_embeddings")?);
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            ensure!(low < high, "`low_freq_factor` must be below `high_freq_factor`");
            let blend = |frequency: f32| {
                let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            };
            plain.map(blend).collect()
        }
        other => bail!("the type is \"{other}\", but only \"default\", \"linear\" and \"llama3\" are supported"),
    };
    fields.refuse_the_rest()?;
    Ok(frequencies)
}
