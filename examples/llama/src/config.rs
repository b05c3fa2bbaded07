//! Reads a model's settings. Each field is honoured, known to change nothing, or refused.

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::rope;

/// The fields of config.json that only matter to training, to other programs, or to how the weights were stored.
const INERT: &str = "dtype torch_dtype initializer_range pretraining_tp use_cache is_llama_config eos_token_id \
    bos_token_id pad_token_id unk_token_id transformers.js_config gradient_checkpointing return_dict id2label label2id \
    output_attentions output_hidden_states chunk_size_feed_forward tokenizer_class cache_implementation unsloth_fixed";

/// The same for generation_config.json, with the fields that the caller's `Sampling` and limit replace.
const INERT_IN_GENERATION: &str = "do_sample temperature top_k top_p max_length max_new_tokens";

/// The shape and the constants of a model.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Config {
    /// How many tokens there are.
    pub vocabulary: usize,
    /// The length of a token's vector.
    pub width: usize,
    /// Its length inside a feed-forward block.
    pub hidden: usize,
    /// How many layers there are.
    pub layers: usize,
    /// The heads of queries.
    pub heads: usize,
    /// The heads of keys, and of values.
    pub kv_heads: usize,
    /// The length of a head.
    pub head_size: usize,
    /// The most tokens in a text.
    pub context: usize,
    /// How many tokens each one sees, itself included, if not all before it.
    pub window: Option<usize>,
    /// What a norm adds to the mean square.
    pub epsilon: f32,
    /// The angle by which each pair of a head turns with each position.
    pub frequencies: Vec<f32>,
    /// Whether the projections of attention have biases.
    pub attention_bias: bool,
    /// Whether those of the feed-forward block have.
    pub mlp_bias: bool,
    /// Whether the embeddings serve as the output layer too.
    pub tied: bool,
}

/// The fields of a JSON object that have not been read yet. A null counts as absent.
pub(crate) struct Fields(Map<String, Value>);

impl Fields {
    pub fn new(json: &Value, ignored: &[String]) -> Result<Fields> {
        let mut fields = json.as_object().context("it is not a JSON object")?.clone();
        fields.retain(|name, value| !value.is_null() && !ignored.contains(name));
        Ok(Fields(fields))
    }

    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |value: Value| T::deserialize(&value).with_context(|| format!("`{name}` cannot be {value}"));
        self.0.remove(name).map(parse).transpose()
    }

    /// A number above zero.
    pub fn positive(&mut self, name: &str, default: Option<f32>) -> Result<f32> {
        let number = self.optional(name)?.or(default).with_context(|| format!("`{name}` is missing"))?;
        ensure!(number > 0.0 && number.is_finite(), "`{name}` is {number}, but must be finite and above 0");
        Ok(number)
    }

    fn size(&mut self, name: &str, default: Option<usize>) -> Result<usize> {
        let size = self.optional(name)?.or(default).with_context(|| format!("`{name}` is missing"))?;
        ensure!((1..1 << 30).contains(&size), "`{name}` is {size}, but must be at least 1 and below 2^30");
        Ok(size)
    }

    /// Refuses any other value of a field.
    pub fn only(&mut self, name: &str, supported: &[Value]) -> Result<()> {
        let same = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
        match self.0.remove(name) {
            Some(value) if !supported.iter().any(|other| same(&value, other)) => {
                let supported: Vec<_> = supported.iter().map(Value::to_string).collect();
                bail!("`{name}` is {value}, but only {} is supported", supported.join(" or "))
            }
            _ => Ok(()),
        }
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |name| bail!("`{name}` is not supported"))
    }

    /// Refuses what is left, unless it is among `inert` or is named like a note.
    fn finish(self, inert: &[&str]) -> Result<()> {
        let is_inert = |name: &str| {
            let is_note = name.starts_with('_') || name.ends_with("_version") || name.ends_with("_dropout");
            is_note || inert.iter().any(|names| names.split_whitespace().any(|inert| inert == name))
        };
        let Some((name, value)) = self.0.iter().find(|(name, _)| !is_inert(name)) else { return Ok(()) };
        bail!(
            "`{name}` is {:.80}, and that field is not supported; if it changes no result, pass `--ignore-field {name}`",
            value.to_string()
        )
    }
}

impl Config {
    /// Reads a config.json, but for the `ignored` fields. The defaults are those of Transformers.
    pub fn parse(json: &Value, ignored: &[String]) -> Result<Config> {
        let mut fields = Fields::new(json, ignored)?;
        let mistral = json["model_type"] == "mistral";
        ensure!(!json["model_type"].is_null(), "`model_type` is missing, so the model's kind is not known");
        fields.only("model_type", &[json!("llama"), json!("mistral")])?;
        fields.only("architectures", &[json!([if mistral { "MistralForCausalLM" } else { "LlamaForCausalLM" }])])?;
        fields.only("hidden_act", &[json!("silu"), json!("swish")])?;
        for name in ["rope_interleaved", "is_encoder_decoder", "use_sliding_window"] {
            fields.only(name, &[json!(false)])?;
        }
        ensure!(json["quantization_config"].is_null(), "`quantization_config` is set, but only float weights work");

        let (width, heads) = (fields.size("hidden_size", None)?, fields.size("num_attention_heads", None)?);
        let kv_heads = fields.size("num_key_value_heads", Some(if mistral { 8 } else { heads }))?;
        ensure!(heads % kv_heads == 0, "`num_key_value_heads`, {kv_heads}, must divide `num_attention_heads`, {heads}");
        let head_size = fields.size("head_dim", Some(width / heads))?;
        ensure!(head_size % 2 == 0 && head_size <= 256, "`head_dim` is {head_size}, but must be even and at most 256");
        let windowed = mistral && json.get("sliding_window") != Some(&Value::Null);
        let config = Config {
            vocabulary: fields.size("vocab_size", None)?,
            hidden: fields.size("intermediate_size", None)?,
            layers: fields.size("num_hidden_layers", None)?,
            context: fields.size("max_position_embeddings", Some(if mistral { 131_072 } else { 2048 }))?,
            window: windowed.then(|| fields.size("sliding_window", Some(4096))).transpose()?,
            epsilon: fields.positive("rms_norm_eps", Some(1e-6))?,
            frequencies: rope::frequencies(&mut fields, head_size)?,
            attention_bias: fields.optional("attention_bias")?.unwrap_or(false),
            mlp_bias: fields.optional("mlp_bias")?.unwrap_or(false),
            tied: fields.optional("tie_word_embeddings")?.unwrap_or(false),
            width,
            heads,
            kv_heads,
            head_size,
        };
        fields.finish(&[INERT])?;
        Ok(config)
    }

    /// Refuses a prompt that the model cannot continue, and gives the length that the text may reach.
    pub fn room_for(&self, prompt: &[u32], new_tokens: usize) -> Result<usize> {
        let (length, Config { context, vocabulary, .. }) = (prompt.len(), self);
        ensure!(length > 0, "the prompt is empty, so there is nothing to continue");
        ensure!(
            length < *context,
            "the prompt has {length} tokens, but the model's context holds {context}, the answer included; shorten it"
        );
        match prompt.iter().find(|&&token| token as usize >= *vocabulary) {
            Some(token) => {
                bail!("the prompt has token {token}, but the model has {vocabulary}; is the tokenizer its own?")
            }
            None => Ok(length.saturating_add(new_tokens.max(1)).min(*context)),
        }
    }
}

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "expected a token's id, or a list of them")]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}

/// The tokens that end an answer, from generation_config.json or else from config.json.
pub fn end_tokens(generation: &Value, config: &Value, ignored: &[String]) -> Result<Vec<u32>> {
    let mut fields = Fields::new(generation, ignored)?;
    let are_one = "repetition_penalty num_beams length_penalty num_return_sequences typical_p".split(' ');
    let are_zero = "min_length min_new_tokens no_repeat_ngram_size".split(' ');
    for (name, off) in are_one.map(|name| (name, 1)).chain(are_zero.map(|name| (name, 0))) {
        let advice = || format!("to do without `{name}`, pass `--ignore-field {name}`");
        fields.only(name, &[json!(off)]).with_context(advice)?;
    }
    let own = fields.optional("eos_token_id")?;
    fields.finish(&[INERT, INERT_IN_GENERATION])?;
    Ok(match own.map_or_else(|| Fields::new(config, ignored)?.optional("eos_token_id"), |ids| Ok(Some(ids)))? {
        Some(Ids::One(id)) => vec![id],
        Some(Ids::Many(ids)) => ids,
        None => Vec::new(),
    })
}
