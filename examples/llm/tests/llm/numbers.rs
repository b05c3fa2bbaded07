//! The logits of a prompt and of each step after it.

use std::f64::consts::TAU;

use llama::{Activations, Config, Model, Seeded, Settings, Values, Weights, benchmark, reference};
use serde_json::{Value, json};
use tile_dsl::prelude::*;
use tile_dsl::sim::Counters;

use crate::folder::{VOCABULARY, config};

const STEPS: usize = 2;

fn load(device: &Device, config: &Config, activations: Activations, capacity: usize) -> Box<dyn Model> {
    let settings = Settings { activations, capacity, sampling: Default::default() };
    llama::load(device, config, &mut Seeded::new(config), settings).unwrap()
}

fn assert_agrees(device: &str, changes: &Value, activations: Activations, prompt: usize) {
    let config = Config::parse(&config(changes.clone()), &[]).unwrap();
    let text: Vec<u32> = (0..prompt + STEPS).map(|position| ((position * position + 3) % VOCABULARY) as u32).collect();
    let expected = reference::logits(&config, &mut Seeded::new(&config), &text).unwrap();
    let mut model = load(&Device::open(device).unwrap(), &config, activations, text.len() + 1);
    model.start(&text[..prompt]).unwrap();
    for position in prompt - 1..text.len() {
        if position >= prompt {
            model.overrule(text[position]).unwrap();
            model.step().unwrap();
        }
        let error = reference::error(&model.logits().unwrap(), &expected[position]);
        assert!(
            error < benchmark::tolerance(&config, activations),
            "{device}, {changes}, position {position}: {error}"
        );
    }
    assert!(model.step().is_err(), "the text is full");
}

#[test]
fn every_device_agrees_with_f64() {
    let everything = json!({
        "model_type": "mistral", "sliding_window": 3, "attention_bias": true, "mlp_bias": true, "rope_theta": 50,
        "rms_norm_eps": 0.01, "tie_word_embeddings": true,
    });
    for device in ["cpu", "sim:sm_80", "sim:sm_90a"] {
        assert_agrees(device, &json!({}), Activations::Bf16, 5);
        assert_agrees(device, &everything, Activations::F32, 5);
    }
}

#[test]
fn a_prompt_may_be_one_token_or_several_chunks() {
    let small = json!({
        "hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "num_attention_heads": 1, "num_key_value_heads": 1,
        "max_position_embeddings": 2000, "model_type": "mistral", "sliding_window": 20, "rope_theta": 1e6,
        "rope_scaling": { "rope_type": "linear", "factor": 16 },
    });
    assert_agrees("cpu", &small, Activations::F32, 1);
    assert_agrees("cpu", &small, Activations::F32, 1027);
}

/// The seeded weights, with an output layer that `bf16` cannot hold.
struct WideOutput(Seeded);

impl Weights for WideOutput {
    fn names(&self) -> Vec<String> {
        self.0.names()
    }

    fn is_bf16(&self, name: &str) -> bool {
        name != "lm_head.weight"
    }

    fn read(&mut self, name: &str, shape: &[usize]) -> anyhow::Result<Values> {
        let values = self.0.read(name, shape)?;
        Ok(if self.is_bf16(name) {
            values
        } else {
            Values::F32(values.into_f32().iter().map(|it| it * 1.001).collect())
        })
    }
}

#[test]
fn an_output_layer_in_f32_is_not_rounded_though_the_config_ties_it() {
    let [untied, tied] =
        [false, true].map(|is| Config::parse(&config(json!({ "tie_word_embeddings": is })), &[]).unwrap());
    let weights = &mut WideOutput(Seeded::new(&untied));
    let expected = reference::logits(&untied, weights, &[3, 4]).unwrap();
    let settings = Settings { activations: Activations::F32, capacity: 3, sampling: Default::default() };
    let mut model = llama::load(&Device::cpu(), &tied, weights, settings).unwrap();
    model.start(&[3, 4]).unwrap();
    assert!(reference::error(&model.logits().unwrap(), &expected[1]) < benchmark::tolerance(&tied, Activations::F32));
}

#[test]
fn a_bf16_prompt_runs_on_tensor_cores() {
    let config = Config::parse(&benchmark::shape("tiny").unwrap(), &[]).unwrap();
    for device in ["sim:sm_80", "sim:sm_90a"].map(|name| Device::open(name).unwrap()) {
        let mut model = load(&device, &config, Activations::Bf16, 8);
        let start = || {
            model.start(&[1, 2, 3]).unwrap();
            Ok(())
        };
        let launches = device.profile(start).unwrap().launches;
        let on_tensor_cores = launches.iter().filter(|launch| launch.total.tensor_instructions > 0);
        assert_eq!(on_tensor_cores.count(), 6, "five products and attention, on {device}");
    }
}

#[test]
fn a_decoding_step_wastes_no_memory_traffic() {
    let mut shape = benchmark::shape("135m").unwrap();
    (shape["num_hidden_layers"], shape["vocab_size"]) = (json!(1), json!(512));
    let (config, device) = (Config::parse(&shape, &[]).unwrap(), Device::open("sim:sm_80").unwrap());
    for activations in [Activations::Bf16, Activations::F32] {
        let mut model = load(&device, &config, activations, 8);
        model.start(&[1]).unwrap();
        let step = || {
            model.step().unwrap();
            Ok(())
        };
        let profile = device.profile(step).unwrap();
        let products = Vec::from_iter(profile.launches.iter().filter(|launch| launch.kernel.contains("project")));
        let is_frugal = |it: &&Counters| it.total.load_efficiency() >= Some(0.95) && it.total.bank_conflicts == 0;
        assert!(products.len() == 5 && products.iter().all(is_frugal), "{profile}");
    }
}

#[test]
fn settings_are_read_as_transformers_reads_them() {
    let parse = |changes| Config::parse(&config(changes), &[]).unwrap();
    let plain = parse(json!({ "head_dim": null, "num_key_value_heads": null }));
    assert_eq!((plain.head_size, plain.kv_heads, plain.epsilon, plain.tied, plain.window), (18, 4, 1e-6, false, None));
    let biased = parse(json!({ "attention_bias": true, "rms_norm_eps": 0.5, "tie_word_embeddings": true }));
    assert_eq!((biased.attention_bias, biased.mlp_bias, biased.epsilon, biased.tied), (true, false, 0.5, true));
    assert_eq!(parse(json!({ "model_type": "mistral" })).window, Some(4096));
    assert_eq!(parse(json!({ "model_type": "mistral", "sliding_window": 7 })).window, Some(7));
    assert_eq!(parse(json!({ "model_type": "mistral", "sliding_window": null })).window, None);

    let llama3 = |frequency: f64| match TAU / frequency {
        ..16.0 => frequency,
        64.0.. => frequency / 8.0,
        wavelength => frequency / 8.0 + (64.0 / wavelength - 1.0) / 3.0 * (frequency - frequency / 8.0),
    };
    let scaling = json!({
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 64,
    });
    let cases: [(Value, &dyn Fn(f64) -> f64); 4] = [
        (json!({ "rope_theta": 500 }), &|frequency| frequency),
        (json!({ "rope_parameters": { "rope_type": "default", "rope_theta": 500 } }), &|frequency| frequency),
        (json!({ "rope_theta": 500, "rope_scaling": { "type": "linear", "factor": 2 } }), &|frequency| frequency / 2.0),
        (json!({ "rope_theta": 500, "rope_scaling": scaling }), &llama3),
    ];
    for (changes, scale) in cases {
        let exact: Vec<f64> = (0..12).map(|pair| scale(500f64.powf(f64::from(pair) / -12.0))).collect();
        assert!(reference::error(&parse(changes.clone()).frequencies, &exact) < 1e-6, "{changes}");
    }
}
