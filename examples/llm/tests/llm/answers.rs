//! What the program prints.

use safetensors::Dtype;
use serde_json::json;

use crate::folder::{Folder, config, greedy, run, spell};

const PROMPT: [u32; 3] = [7, 5, 6];
const RAW: [&str; 5] = ["--raw", "--prompt", "cab", "--max-tokens", "6"];

#[test]
fn whole_and_sharded_checkpoints_of_each_element_give_the_greedy_tokens() {
    let config = config(json!({ "attention_bias": true }));
    let (folder, expected) = (Folder::new(&config), greedy(&config, &PROMPT, 6));
    assert_eq!(folder.run(&RAW).unwrap(), spell(&expected) + "\n");
    folder.write("config.json", format!("\u{feff}{config}\r\n"));
    for (files, dtype) in [(&["model.safetensors"][..], Dtype::F16), (&["a.st", "b.st", "c.st"], Dtype::F32)] {
        folder.write_weights(&config, files, dtype);
        let report = folder.json(&RAW);
        assert_eq!([&report["prompt_ids"], &report["token_ids"]], [&json!(PROMPT), &json!(expected)], "{dtype}");
        assert!(report["tokens_per_second"].as_f64() > Some(0.0));
    }
}

#[test]
fn an_answer_stops_at_an_end_token_or_a_limit() {
    let expected = greedy(&config(json!({})), &PROMPT, 4);
    let stops = |folder: &Folder, arguments: &[&str], count: usize, stop: &str| {
        let report = folder.json(arguments);
        assert_eq!([&report["token_ids"], &report["stop"]], [&json!(expected[..count]), &json!(stop)]);
    };
    let folder = Folder::new(&config(json!({ "max_position_embeddings": 7 })));
    stops(&folder, &RAW, 4, "context");
    stops(&folder, &["--raw", "--prompt", "cab", "--max-tokens", "0"], 0, "max_tokens");

    let last = expected.iter().position(|&token| token != expected[0]).expect("the model does not only repeat itself");
    folder.write("config.json", config(json!({ "eos_token_id": expected[0] })).to_string());
    stops(&folder, &RAW, 1, "end_token");
    folder.write("generation_config.json", json!({ "eos_token_id": [99, expected[last]], "top_p": 0.9 }).to_string());
    stops(&folder, &RAW, last + 1, "end_token");
}

#[test]
fn a_prompt_goes_through_the_chat_template() {
    let folder = Folder::new(&config(json!({})));
    let template = "{{ bos_token }}{% for message in messages %}\n{{ message.role[0] + message['content'].strip() }}\
        {% endfor %}\n  {% if add_generation_prompt %}>{% endif %}";
    let settings = json!({ "bos_token": { "content": "<" }, "chat_template": template });
    folder.write("tokenizer_config.json", settings.to_string());
    let prompt = || {
        let report = folder.json(&["--prompt", " é b ", "--max-tokens", "1"]);
        spell(&serde_json::from_value::<Vec<u32>>(report["prompt_ids"].clone()).unwrap())
    };
    assert_eq!(prompt(), "<ué b>");
    folder.write("chat_template.jinja", "x{% generation %}{{ messages[0].content }}{%- endgeneration %}");
    assert_eq!(prompt(), "x é b ");
}

#[test]
fn draws_follow_the_seed_and_their_text_is_whole() {
    let folder = Folder::new(&config(json!({ "max_position_embeddings": 400 })));
    let draw =
        |seed| folder.json(&["--raw", "--prompt", "a", "--temperature", "50", "--seed", seed, "--max-tokens", "40"]);
    let (first, other) = (draw("1"), draw("2"));
    assert_eq!(first["token_ids"], draw("1")["token_ids"]);
    assert_ne!(first["token_ids"], other["token_ids"]);
    for report in [first, other] {
        assert_eq!(report["text"], spell(&serde_json::from_value::<Vec<u32>>(report["token_ids"].clone()).unwrap()));
    }
}

#[test]
fn a_check_fails_on_a_wrong_token_unless_bf16_makes_it_a_close_call() {
    let config = config(json!({}));
    let (folder, right) = (Folder::new(&config), greedy(&config, &PROMPT, 2));
    let check = |tokens: &[u32], margin: f64, dtype| {
        let case = json!({ "prompt": "cab", "prompt_ids": PROMPT, "token_ids": tokens, "top1_margins": [9, margin] });
        folder.write("expected.json", json!({ "cases": [case] }).to_string());
        folder.run(&["--check", folder.path("expected.json").to_str().unwrap(), "--dtype", dtype])
    };
    let wrong = [right[0], (right[1] + 1) % 30];
    assert!(check(&right, 0.1, "f32").unwrap().contains("2 of 2 tokens agree"));
    assert!(check(&wrong, 0.1, "f32").unwrap_err().contains("token 2 is"));
    assert!(check(&wrong, 0.6, "bf16").unwrap_err().contains("token 2 is"));
    assert!(check(&wrong, 0.1, "bf16").unwrap().contains("1 of 2 tokens agree"));
}

#[test]
fn a_benchmark_needs_no_files() {
    assert!(run(&["--benchmark", "tiny", "--max-tokens", "2"]).unwrap().contains("agrees with f64; 2 steps at"));
}
