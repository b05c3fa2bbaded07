//! Bad checkpoints, settings and flags. Each error names its cause.

use std::fs;

use safetensors::Dtype;
use serde_json::json;

use crate::folder::{Folder, config, run};

const RAW: [&str; 5] = ["--raw", "--prompt", "cab", "--max-tokens", "1"];

#[track_caller]
fn assert_refused(outcome: Result<String, String>, cause: &str) {
    let error = outcome.expect_err(cause);
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    let plain = config(json!({}));
    let folder = Folder::new(&plain);
    let spoil = |name: &str, missing: &str| {
        let whole = fs::read(folder.path(name)).unwrap();
        for length in [0, 30, whole.len() - 1] {
            folder.write(name, &whole[..length]);
            let error = folder.run(&RAW).unwrap_err();
            assert!(error.contains(name) && error.contains("cut off"), "{error}");
        }
        folder.remove(name);
        assert_refused(folder.run(&RAW), missing);
        folder.write(name, whole);
    };
    spoil("config.json", "has no config.json");
    spoil("tokenizer.json", "has no tokenizer.json");
    spoil("model.safetensors", "only safetensors are read");

    let mut damaged = fs::read(folder.path("model.safetensors")).unwrap();
    damaged.last_chunk_mut::<2>().unwrap().fill(0xff);
    folder.write("model.safetensors", damaged);
    assert_refused(folder.run(&RAW), "scores are not finite");
    folder.write_weights(&plain, &["model.safetensors"], Dtype::I32);
    assert_refused(folder.run(&RAW), "is I32, but weights must be");
    folder.write_weights(&config(json!({ "mlp_bias": true })), &["model.safetensors"], Dtype::BF16);
    assert_refused(folder.run(&RAW), "has a tensor `model.layers.0.mlp.down_proj.bias`");

    folder.write_weights(&plain, &["a.st", "b.st"], Dtype::BF16);
    spoil("b.st", "has no b.st");
    spoil("model.safetensors.index.json", "only safetensors are read");
    fs::copy(folder.path("a.st"), folder.path("b.st")).unwrap();
    assert_refused(folder.run(&RAW), "is in both");
    folder.write("model.safetensors.index.json", r#"{"weight_map": {"x": "../a.st"}}"#);
    assert_refused(folder.run(&RAW), "outside the model's folder");
}

#[test]
fn a_field_that_changes_the_maths_is_never_ignored() {
    let folder = Folder::new(&config(json!({})));
    let cases = [
        (json!({ "model_type": "gpt2" }), "`model_type` is \"gpt2\", but only"),
        (json!({ "model_type": null }), "`model_type` is missing"),
        (json!({ "rope_parameters": { "rope_type": "default", "type": "linear" } }), "`rope_type` and `type` differ"),
        (json!({ "num_hidden_layers": 1 }), "has a tensor `model.layers.1."),
        (json!({ "architectures": ["LlamaForSequenceClassification"] }), "`architectures` is"),
        (json!({ "hidden_act": "gelu" }), "`hidden_act` is \"gelu\""),
        (json!({ "rope_interleaved": true }), "`rope_interleaved` is true"),
        (json!({ "partial_rotary_factor": 0.5 }), "`partial_rotary_factor` is 0.5"),
        (json!({ "rope_scaling": { "rope_type": "yarn", "factor": 4 } }), "the type is \"yarn\""),
        (json!({ "rope_scaling": { "factor": 4 } }), "`factor` is not supported"),
        (json!({ "rope_parameters": { "rope_type": "linear" } }), "`factor` is missing"),
        (json!({ "quantization_config": { "bits": 4 } }), "`quantization_config` is set"),
        (json!({ "sliding_window": 4 }), "`sliding_window` is 4"),
        (json!({ "attn_logit_softcapping": 50 }), "--ignore-field attn_logit_softcapping"),
        (json!({ "hidden_size": null }), "`hidden_size` is missing"),
        (json!({ "hidden_size": "72" }), "`hidden_size` cannot be \"72\""),
        (json!({ "vocab_size": 0 }), "`vocab_size` is 0"),
        (json!({ "rms_norm_eps": -1 }), "`rms_norm_eps` is -1"),
        (json!({ "num_key_value_heads": 3 }), "must divide"),
        (json!({ "head_dim": 23 }), "must be even"),
        (json!({ "intermediate_size": 96 }), "has the shape [88, 72], but config.json implies [96, 72]"),
        (json!({ "num_hidden_layers": 1_000_000_000 }), "has no tensor `model.layers.2."),
        (json!({ "attention_bias": true }), "has no tensor `model.layers.0.self_attn.q_proj.bias`"),
    ];
    for (changes, cause) in cases {
        folder.write("config.json", config(changes).to_string());
        assert_refused(folder.run(&RAW), cause);
    }
    folder.write(
        "config.json",
        config(json!({ "use_sliding_window": false, "use_cache": true, "_name_or_path": "x" })).to_string(),
    );
    folder.write("generation_config.json", r#"{"repetition_penalty": 1.2, "min_length": 0, "length_penalty": 1.0}"#);
    assert_refused(folder.run(&RAW), "--ignore-field repetition_penalty");
    let ignoring = |name| folder.run(&[&RAW[..], &["--ignore-field", name]].concat());
    assert_refused(ignoring("repetition_penality"), "`repetition_penality`, but there is no such field");
    ignoring("repetition_penalty").unwrap();
}

#[test]
fn a_prompt_or_a_flag_that_cannot_work_is_refused() {
    let folder = Folder::new(&config(json!({})));
    let cases: [(&[&str], _); 8] = [
        (&["--raw", "--prompt", &"a".repeat(24)], "the prompt has 24 tokens, but the model's context holds 24"),
        (&["--raw", "--prompt", ""], "the prompt is empty"),
        (&["--raw", "--prompt", "A"], "but the model has 31"),
        (&["--prompt", "a"], "has no chat template; pass --raw"),
        (&["--temperature", "-1"], "0 or more"),
        (&["--top-p", "0"], "above 0"),
        (&["--top-k", "3"], "--temperature"),
        (&["--no-race-checks"], "is for a simulator"),
    ];
    for (arguments, cause) in cases {
        assert_refused(folder.run(arguments), cause);
    }
    assert_refused(run(&["--model", folder.path("absent").to_str().unwrap()]), "there is no folder");
    assert_refused(run(&["--model", folder.path("config.json").to_str().unwrap()]), "is a file; name the folder");
    assert_refused(run(&["--benchmark", "7b"]), "name one of 135m, 1b, tiny");
}
