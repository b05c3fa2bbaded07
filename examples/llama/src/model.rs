//! A loaded model, whatever its element types.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use tile_dsl::kernels::{Sampling, Weight};
use tile_dsl::prelude::*;

use crate::forward::Transformer;
use crate::parameters::{Parameters, Stored, check_names};
use crate::{Config, Weights};

/// The most tokens of a prompt that go through the layers together, which bounds the memory for their activations.
const CHUNK: usize = 1024;

/// The element of the vectors between kernels, and of the cache. Sums are always `f32`.
#[derive(Clone, Copy, PartialEq)]
pub enum Activations {
    /// No weight is rounded.
    F32,
    /// Weights are rounded to `bf16` too, and a prompt runs on tensor cores.
    Bf16,
}

/// What is fixed when a model is loaded.
#[derive(Clone, Copy)]
pub struct Settings {
    /// The element of activations.
    pub activations: Activations,
    /// The most tokens in a text, its prompt included.
    pub capacity: usize,
    /// How tokens are chosen.
    pub sampling: Sampling,
}

/// A model that continues one text at a time. The methods that read wait for the device.
pub trait Model {
    /// Begins a text, and chooses the token after its prompt.
    fn start(&mut self, prompt: &[u32]) -> Result<()>;

    /// Chooses one more token, with one replay of a graph. It does not wait.
    fn step(&mut self) -> Result<()>;

    /// How many more tokens fit.
    fn room(&self) -> usize;

    /// Reads the tokens that were chosen for these positions of the text.
    fn chosen(&self, positions: Range<usize>) -> Result<Vec<u32>>;

    /// Reads the scores from which the newest token was chosen.
    fn logits(&self) -> Result<Vec<f32>>;

    /// Goes on as if this token had been chosen in place of the newest.
    fn overrule(&mut self, token: u32) -> Result<()>;
}

/// Puts the weights on the device, and compiles and records the decoding step.
pub fn load(device: &Device, config: &Config, weights: &mut dyn Weights, settings: Settings) -> Result<Box<dyn Model>> {
    check_names(config, weights)?;
    let is_bf16 = weights.names().iter().all(|name| !name.ends_with(".weight") || weights.is_bf16(name));
    match settings.activations {
        Activations::Bf16 => load_as::<bf16, bf16>(device, config, weights, settings),
        Activations::F32 if is_bf16 => load_as::<f32, bf16>(device, config, weights, settings),
        Activations::F32 => load_as::<f32, f32>(device, config, weights, settings),
    }
}

struct Loaded<E: Float, W: Stored> {
    transformer: Transformer<E, W>,
    step: Graph,
    /// What the device's count will be once the queued work is done.
    length: Option<usize>,
}

fn load_as<E: Float, W: Stored + Weight<E>>(
    device: &Device,
    config: &Config,
    weights: &mut dyn Weights,
    Settings { capacity, sampling, .. }: Settings,
) -> Result<Box<dyn Model>> {
    let mut transformer =
        Transformer::<E, W>::new(config, Parameters::load(device, config, weights)?, capacity, sampling)
            .with_context(|| format!("cannot make room for a text of {capacity} tokens; lower --max-tokens"))?;
    let step = device.record(|| transformer.decode().and_then(|()| transformer.choose()))?;
    Ok(Box::new(Loaded { transformer, step, length: None }))
}

impl<E: Float, W: Stored + Weight<E>> Model for Loaded<E, W> {
    fn start(&mut self, prompt: &[u32]) -> Result<()> {
        let (transformer, count) = (&mut self.transformer, prompt.len());
        let capacity = transformer.text.len();
        ensure!(transformer.config.room_for(prompt, 1)? <= capacity, "{count} tokens fill a capacity of {capacity}");
        for (index, chunk) in prompt.chunks(CHUNK).enumerate() {
            transformer.prefill(chunk, index * CHUNK)?;
        }
        transformer.length.copy_from_slice(&[count as i32])?;
        self.length = Some(count + 1);
        Ok(transformer.choose()?)
    }

    fn step(&mut self) -> Result<()> {
        ensure!(self.room() > 0, "a step needs a text that has begun and is not full");
        self.length = self.length.map(|length| length + 1);
        Ok(self.step.replay()?)
    }

    fn room(&self) -> usize {
        self.length.map_or(0, |length| self.transformer.text.len() - length)
    }

    fn chosen(&self, positions: Range<usize>) -> Result<Vec<u32>> {
        let tokens = self.transformer.text.slice(positions).to_vec();
        if tokens.is_err() && self.logits().is_ok_and(|logits| !logits.iter().all(|logit| logit.is_finite())) {
            bail!("the model's scores are not finite, so its weights are damaged; copy them again");
        }
        Ok(tokens?.into_iter().map(i32::cast_unsigned).collect())
    }

    fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.transformer.logits.to_vec()?)
    }

    fn overrule(&mut self, token: u32) -> Result<()> {
        Ok(self.transformer.token.copy_from_slice(&[token.cast_signed()])?)
    }
}
