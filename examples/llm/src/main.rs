//! Runs a Llama-family language model on tile kernels. `docs/llm.md` is its manual.

mod check;
mod options;
mod text;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use checkpoint::{Files, Tensors};
use clap::Parser;
use llama::{Config, Generation, Stop, benchmark};
use options::Options;
use serde_json::{Value, json};
use text::Tokenizer;
use tile_dsl::prelude::Device;

fn main() -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match run(&Options::parse()) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run(options: &Options) -> Result<()> {
    let device = options.device()?;
    if let Some(shape) = &options.benchmark {
        return time(options, &device, shape);
    }
    let files = Files::open(&options.model)?;
    let (config, json) = read_config(options, &files.path("config.json")?)?;
    let generation = Value::Object(files.json_or_default("generation_config.json")?);
    options.check_ignored(&[&json, &generation], &format!("the config.json or generation_config.json of {files}"))?;
    let tokenizer = Tokenizer::open(&files)?;
    if let Some(expected) = &options.check {
        return check::run(options, &device, (&files, &config, &tokenizer), expected);
    }
    let end_tokens = llama::end_tokens(&generation, &json, &options.ignore_field)
        .with_context(|| format!("cannot use the generation_config.json of {files}"))?;
    // All that can be refused quickly is, before the weights are fetched.
    let prompt = if options.raw { tokenizer.raw(&options.prompt)? } else { tokenizer.chat(&files, &options.prompt)? };
    let settings = options.settings(&device, config.room_for(&prompt, options.max_tokens)?);
    let mut model = llama::load(&device, &config, &mut Tensors::open(&files)?, settings)?;

    let (mut out, mut text) = (io::stdout(), String::new());
    let mut show = |piece: String| {
        text += &piece;
        if options.json { Ok(()) } else { write!(out, "{piece}").and_then(|()| out.flush()) }
    };
    let mut stream = tokenizer.stream(if options.raw { &prompt } else { &[] });
    let on_token = |token| Ok(show(stream.push(token)?)?);
    let generation = llama::generate(&mut *model, &prompt, options.max_tokens, &end_tokens, on_token)?;
    show(stream.finish()?)?;

    if options.json {
        let mut report = serde_json::to_value(&generation)?;
        (report["text"], report["prompt_ids"], report["device"]) = (json!(text), json!(prompt), json!(device.name()));
        write!(out, "{report}")?;
    }
    writeln!(out)?;
    eprintln!("{}", summary(&device, &generation, prompt.len()));
    Ok(())
}

fn read_config(options: &Options, path: &Path) -> Result<(Config, Value)> {
    let json = Files::json(path)?;
    let config = Config::parse(&json, &options.ignore_field);
    Ok((config.with_context(|| format!("cannot run the model of {}", path.display()))?, json))
}

fn summary(device: &Device, generation: &Generation, prompt: usize) -> String {
    let Generation { token_ids, stop, prefill_seconds, tokens_per_second } = generation;
    let speed = tokens_per_second.map(|speed| format!(" at {speed:.2} tokens per second")).unwrap_or_default();
    let cut = match stop {
        Stop::EndToken => "",
        Stop::MaxTokens => "; stopped by --max-tokens",
        Stop::Context => "; stopped because the model's context is full",
    };
    let (device, new) = (device.name(), token_ids.len());
    format!("{device}: a prompt of {prompt} tokens in {prefill_seconds:.2} s, then {new} new{speed}{cut}")
}

fn time(options: &Options, device: &Device, shape: &Path) -> Result<()> {
    let (config, json) = match shape.to_str().and_then(benchmark::shape) {
        Some(json) => (Config::parse(&json, &options.ignore_field)?, json),
        None => {
            let shapes = benchmark::SHAPES.join(", ");
            ensure!(shape.is_file(), "there is no shape {}; name one of {shapes}, or a config.json", shape.display());
            read_config(options, shape)?
        }
    };
    options.check_ignored(&[&json], &shape.display().to_string())?;
    let steps = options.max_tokens;
    let speed = 1.0 / benchmark::seconds_per_token(device, &config, options.settings(device, 0), steps)?;
    let (name, bytes) = (device.name(), benchmark::bytes_per_token(&config));
    let line = match options.json {
        true => {
            json!({ "device": name, "steps": steps, "tokens_per_second": speed, "bytes_per_token": bytes }).to_string()
        }
        false => format!(
            "{name}: agrees with f64; {steps} steps at {speed:.2} tokens per second, which reads {:.2} GB/s of weights",
            speed * bytes as f64 / 1e9
        ),
    };
    Ok(writeln!(io::stdout(), "{line}")?)
}
