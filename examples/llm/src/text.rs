//! Turns a prompt into tokens, through the model's chat template, and tokens back into text.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use checkpoint::Files;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind};
use serde_json::Value;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions};

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn open(files: &Files) -> Result<Tokenizer> {
        let path = files.path("tokenizer.json")?;
        let tokenizer = tokenizers::from_str(&Files::text(&path)?).map_err(|error| anyhow!(error));
        Ok(Tokenizer(tokenizer.with_context(|| format!("{} is cut off, damaged or not supported", path.display()))?))
    }

    /// The tokens of `text`, after any that the tokenizer starts a text with.
    pub fn raw(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(text, EncodeOptions::default())
    }

    /// The tokens of a conversation in which the user has said `message`, and the model is to answer.
    pub fn chat(&self, files: &Files, message: &str) -> Result<Vec<u32>> {
        let settings: Value = files.json_or_default("tokenizer_config.json")?;
        let template = match (files.optional("chat_template.jinja")?, &settings["chat_template"]) {
            (Some(path), _) => Some(Files::text(&path)?),
            (None, Value::Array(named)) => named
                .iter()
                .find(|one| one["name"] == "default")
                .and_then(|one| one["template"].as_str())
                .map(Into::into),
            (None, template) => template.as_str().map(Into::into),
        };
        let template = template.with_context(|| format!("{files} has no chat template; pass --raw"))?;
        let text = render(&template, &settings, message);
        let text = text.with_context(|| format!("the chat template of {files} fails; --raw does without it"))?;
        self.encode(&text, EncodeOptions::no_specials())
    }

    fn encode(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let encodings = self.0.encode(text, &options.without_padding().without_truncation()).wait();
        Ok(encodings.map_err(|error| anyhow!(error))?.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    /// Starts to decode the tokens that follow `context`.
    pub fn stream(&self, context: &[u32]) -> Stream<'_> {
        let stream = self.0.decode_stream(context.to_vec(), DecodeOptions::default());
        Stream { tokenizer: self, stream, pending: Vec::new() }
    }
}

/// Renders with the settings of Transformers. It leaves out `strftime_now`, so that an answer does not change with the date.
fn render(template: &str, settings: &Value, message: &str) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| -> Result<String, _> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    let mut variables = BTreeMap::<&str, minijinja::Value>::new();
    for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
        let token = settings[name].as_str().or(settings[name]["content"].as_str());
        variables.extend(token.map(|token| (name, token.into())));
    }
    variables.insert("messages", vec![minijinja::context! { role => "user", content => message }].into());
    variables.insert("add_generation_prompt", true.into());
    variables.insert("tools", ().into());
    // Only training looks at where these tags are.
    let untagged = ["generation", "endgeneration"].into_iter().zip(["if true", "endif"]).fold(
        template.to_owned(),
        |text, (tag, plain)| {
            ["{% ", "{%- "]
                .into_iter()
                .fold(text, |text, open| text.replace(&format!("{open}{tag} "), &format!("{open}{plain} ")))
        },
    );
    environment.render_str(&untagged, variables)
}

/// Gives text as tokens arrive. A character that spans several tokens is held back until it is whole.
pub struct Stream<'a> {
    tokenizer: &'a Tokenizer,
    stream: DecodeStream,
    pending: Vec<u32>,
}

impl Stream<'_> {
    pub fn push(&mut self, token: u32) -> Result<String> {
        self.pending.push(token);
        let text = self.stream.step(&[token]).map_err(|error| anyhow!(error))?;
        Ok(text.inspect(|_| self.pending.clear()).unwrap_or_default())
    }

    /// What is still held back.
    pub fn finish(self) -> Result<String> {
        self.tokenizer.0.decode(&self.pending, &DecodeOptions::default()).map_err(|error| anyhow!(error))
    }
}
