//! A model's weights on the device, laid out for its kernels.

use std::collections::HashSet;

use anyhow::{Result, bail};
use tile_dsl::prelude::*;

use crate::weights::{EMBEDDINGS, LAST_NORM, OUTPUT, Projection, norm_names, projection_names};
use crate::{Config, Values, Weights};

/// What matrices and gains may be kept as.
pub trait Stored: Float {
    fn convert(values: Values) -> Vec<Self>;
}

impl Stored for f32 {
    fn convert(values: Values) -> Vec<f32> {
        values.into_f32()
    }
}

impl Stored for bf16 {
    fn convert(values: Values) -> Vec<bf16> {
        values.into_bf16()
    }
}

/// A row of weights for each output.
pub struct Linear<W: Stored> {
    pub weights: Array<W, 2>,
    pub bias: Option<Array<f32, 1>>,
}

/// Projections that read the same input are stacked, so that one launch does them all.
pub struct Layer<W: Stored> {
    pub attention_gain: Array<W, 1>,
    pub qkv: Linear<W>,
    pub attention_output: Linear<W>,
    pub mlp_gain: Array<W, 1>,
    pub gate_up: Linear<W>,
    pub down: Linear<W>,
}

pub struct Parameters<W: Stored> {
    pub layers: Vec<Layer<W>>,
    pub last_gain: Array<W, 1>,
    pub output: Linear<W>,
    /// None where the output layer serves.
    embeddings: Option<Array<W, 2>>,
    pub frequencies: Array<f32, 1>,
}

struct Loader<'a> {
    device: &'a Device,
    weights: &'a mut dyn Weights,
}

impl Loader<'_> {
    fn array<W: Stored, const R: usize>(&mut self, name: &str, shape: [usize; R]) -> Result<Array<W, R>> {
        Ok(self.device.upload(shape, &W::convert(self.weights.read(name, &shape)?))?)
    }

    fn stack<W: Stored>(&mut self, layer: usize, projections: &[Projection]) -> Result<Linear<W>> {
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for &(name, shape, biased) in projections {
            let [weight, bias] = projection_names(layer, name);
            weights.append(&mut W::convert(self.weights.read(&weight, &shape)?));
            if biased {
                biases.append(&mut self.weights.read(&bias, &shape[..1])?.into_f32());
            }
        }
        let (_, [_, inputs], biased) = projections[0];
        Ok(Linear {
            weights: self.device.upload([weights.len() / inputs, inputs], &weights)?,
            bias: biased.then(|| self.device.upload([biases.len()], &biases)).transpose()?,
        })
    }

    fn layer<W: Stored>(&mut self, config: &Config, layer: usize) -> Result<Layer<W>> {
        let ([q, k, v, output, gate, up, down], [first, second]) = (config.projections(), norm_names(layer));
        Ok(Layer {
            attention_gain: self.array(&first, [config.width])?,
            qkv: self.stack(layer, &[q, k, v])?,
            attention_output: self.stack(layer, &[output])?,
            mlp_gain: self.array(&second, [config.width])?,
            gate_up: self.stack(layer, &[gate, up])?,
            down: self.stack(layer, &[down])?,
        })
    }
}

impl<W: Stored> Parameters<W> {
    pub fn load(device: &Device, config: &Config, weights: &mut dyn Weights) -> Result<Self> {
        // As in Transformers, an output layer in the file wins over `tie_word_embeddings`.
        let tied = config.tied && !weights.names().iter().any(|name| name == OUTPUT);
        let (mut loader, table) = (Loader { device, weights }, [config.vocabulary, config.width]);
        Ok(Parameters {
            output: Linear { weights: loader.array(if tied { EMBEDDINGS } else { OUTPUT }, table)?, bias: None },
            embeddings: (!tied).then(|| loader.array(EMBEDDINGS, table)).transpose()?,
            layers: (0..config.layers).map(|layer| loader.layer(config, layer)).collect::<Result<_>>()?,
            last_gain: loader.array(LAST_NORM, [config.width])?,
            frequencies: device.upload([config.frequencies.len()], &config.frequencies)?,
        })
    }

    pub fn embeddings(&self) -> &Array<W, 2> {
        self.embeddings.as_ref().unwrap_or(&self.output.weights)
    }
}

/// Refuses a checkpoint that lacks a tensor, or has one that the model would leave out of its sums.
pub fn check_names(config: &Config, weights: &dyn Weights) -> Result<()> {
    let names = weights.names();
    let mut unused: HashSet<&str> = names.iter().map(String::as_str).collect();
    if let Some((name, _)) = config.tensors().find(|(name, _)| !unused.remove(name.as_str())) {
        bail!("the checkpoint has no tensor `{name}`, which its config.json calls for");
    }
    let is_spare = |name: &str| name == OUTPUT || name.ends_with("rotary_emb.inv_freq");
    match unused.into_iter().filter(|name| !is_spare(name)).min() {
        Some(name) => bail!("the checkpoint has a tensor `{name}`, which is no part of the model in its config.json"),
        None => Ok(()),
    }
}
