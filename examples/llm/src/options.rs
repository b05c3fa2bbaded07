//! The command line.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Parser, ValueEnum};
use llama::{Activations, Settings};
use serde_json::Value;
use tile_dsl::Simulation;
use tile_dsl::kernels::Sampling;
use tile_dsl::prelude::*;
use tile_dsl::sim::Arch;

/// Runs a Llama-family language model on tile kernels, on the device that TILE_DEVICE names, or else a GPU or the CPU.
#[derive(Parser)]
#[command(allow_negative_numbers = true, group(ArgGroup::new("task")))]
pub struct Options {
    /// What to say to the model.
    #[arg(long, group = "task", allow_hyphen_values = true, default_value = "Why is the sky blue?")]
    pub prompt: String,
    /// Continue the prompt as it is, with no chat template.
    #[arg(long)]
    pub raw: bool,
    /// The most tokens to add.
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub max_tokens: usize,
    /// A folder, or `owner/name` on the Hugging Face hub.
    #[arg(long, default_value = checkpoint::DEFAULT_MODEL)]
    pub model: PathBuf,
    /// The element of the activations [default: f32 on the CPU, else bf16].
    #[arg(long)]
    dtype: Option<Dtype>,
    /// How much chance there is in the choice of tokens; 0 always takes the likeliest.
    #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = within(0.0, f32::MAX, "0 or more"))]
    temperature: f32,
    /// Draw only from this many of the likeliest tokens.
    #[arg(long, value_name = "K", requires = "temperature")]
    top_k: Option<std::num::NonZeroUsize>,
    /// Draw only from the likeliest tokens whose chances add up to this.
    #[arg(long, value_name = "P", default_value_t = 1.0, requires = "temperature")]
    #[arg(value_parser = within(f32::MIN_POSITIVE, 1.0, "above 0 and at most 1"))]
    top_p: f32,
    /// The seed of the draws.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object and no text. Its `token_ids` are the new tokens, the end token included.
    #[arg(long)]
    pub json: bool,
    /// Pass over this field of config.json or generation_config.json. It may be given many times.
    #[arg(long, value_name = "NAME")]
    pub ignore_field: Vec<String>,
    /// Time --max-tokens steps on made-up weights. The shape is 135m, 1b, tiny, or the path of a config.json.
    #[arg(long, value_name = "SHAPE", group = "task", conflicts_with = "model")]
    pub benchmark: Option<PathBuf>,
    /// Compare greedy choices with those in a file, which another program made.
    #[arg(long, value_name = "FILE", group = "task", conflicts_with_all = ["temperature", "json"])]
    pub check: Option<PathBuf>,
    /// Check only this case of the file, counted from 1.
    #[arg(long, value_name = "N", requires = "check")]
    pub case: Option<usize>,
    /// On a simulator, do not look for races, which is faster.
    #[arg(long)]
    no_race_checks: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dtype {
    F32,
    Bf16,
}

fn within(least: f32, most: f32, rule: &'static str) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| text.parse().ok().filter(|x| (least..=most).contains(x)).ok_or(format!("it must be a number, {rule}"))
}

impl Options {
    pub fn device(&self) -> Result<Device> {
        let device = Device::auto()?;
        if !self.no_race_checks {
            return Ok(device);
        }
        let arch = [Arch::Sm80, Arch::Sm90a].into_iter().find(|arch| device.name() == format!("sim:{arch}"));
        let arch = arch.context("--no-race-checks is for a simulator; set TILE_DEVICE to sim:sm_80 or sim:sm_90a")?;
        let mut simulation = Simulation::of(arch);
        simulation.options.race_checks = false;
        Ok(Device::simulator(simulation)?)
    }

    /// Refuses a name after `--ignore-field` that none of `files` has. `place` says what those are.
    pub fn check_ignored(&self, files: &[&Value], place: &str) -> Result<()> {
        match self.ignore_field.iter().find(|name| files.iter().all(|json| json.get(name).is_none())) {
            Some(name) => {
                bail!("--ignore-field names `{name}`, but there is no such field at the top level of {place}")
            }
            None => Ok(()),
        }
    }

    pub fn settings(&self, device: &Device, capacity: usize) -> Settings {
        let activations = match (self.dtype, device.hardware()) {
            (Some(Dtype::F32), _) | (None, None) => Activations::F32,
            _ => Activations::Bf16,
        };
        let Options { temperature, top_k, top_p, seed, .. } = *self;
        Settings {
            activations,
            capacity,
            sampling: Sampling { temperature, top_k: top_k.map(Into::into), top_p, seed },
        }
    }
}
