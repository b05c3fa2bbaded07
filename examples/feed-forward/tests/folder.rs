//! The example on a small model that the test writes, whole and damaged.

use std::fs;
use std::process::Command;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;
use tile_dsl::prelude::{Element, bf16};
use workloads::numbers::uniform;

const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 99, "hidden_size": 72, "intermediate_size": 136,
    "num_hidden_layers": 1, "num_attention_heads": 2}"#;

fn weights() -> Vec<u8> {
    let shapes: [(&str, &[usize]); 5] = [
        ("embed_tokens", &[99, 72]),
        ("layers.0.post_attention_layernorm", &[72]),
        ("layers.0.mlp.gate_proj", &[136, 72]),
        ("layers.0.mlp.up_proj", &[136, 72]),
        ("layers.0.mlp.down_proj", &[72, 136]),
    ];
    let values = uniform::<bf16>(1, 200 * 136, 1.0);
    let tensors = shapes.into_iter().enumerate().map(|(index, (name, shape))| {
        let bytes = bf16::as_bytes(&values[1001 * index..][..shape.iter().product()]);
        (format!("model.{name}.weight"), TensorView::new(Dtype::BF16, shape.to_vec(), bytes).unwrap())
    });
    safetensors::serialize(tensors, None).unwrap()
}

/// What the example prints if it succeeds, or else its error.
fn run(config: Option<&str>, weights: Option<&[u8]>) -> Result<String, String> {
    let folder = TempDir::new().unwrap();
    config.inspect(|text| fs::write(folder.path().join("config.json"), text).unwrap());
    weights.inspect(|bytes| fs::write(folder.path().join("model.safetensors"), bytes).unwrap());
    let output = Command::new(env!("CARGO_BIN_EXE_feed-forward")).arg(folder.path()).output().unwrap();
    let [printed, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(matches!(output.status.code(), Some(0 | 1)), "{error}");
    if output.status.success() { Ok(printed) } else { Err(error) }
}

#[test]
fn a_model_in_a_folder_agrees_with_f64_on_both_devices() {
    let printed = run(Some(&format!("\u{feff}{CONFIG}\r\n")), Some(&weights())).unwrap();
    assert_eq!(printed.matches("agrees with f64").count(), 2, "{printed}");
    assert_eq!(printed.matches("ran 0 tensor-core").count(), 1, "only the norm has no matmul: {printed}");
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    let whole = weights();
    let cases = [
        (None, Some(&whole[..]), "has no config.json"),
        (Some(CONFIG), Some(&whole[..100]), "cut off"),
        (Some(&CONFIG.replace("136", "144")), Some(&whole), "has the shape [136, 72], but"),
        (Some(&CONFIG.replace('{', r#"{"mlp_bias": true,"#)), Some(&whole), "has no biases"),
    ];
    for (config, weights, cause) in cases {
        let error = run(config, weights).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
