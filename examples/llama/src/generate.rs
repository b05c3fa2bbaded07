//! Continues a text until it ends.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Model;

/// The device idles while the host reads tokens, so a fast one is given about this much work between reads.
const BETWEEN_READS: Duration = Duration::from_millis(20);

/// Why a text ended.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model chose an end token.
    EndToken,
    /// It has as many tokens as were asked for.
    MaxTokens,
    /// No more fit.
    Context,
}

/// What a model added to a prompt.
#[derive(serde::Serialize)]
pub struct Generation {
    /// The new tokens, with the end token if there was one.
    pub token_ids: Vec<u32>,
    /// Why there are no more.
    pub stop: Stop,
    /// The time to the first of them, which includes compiling the prompt's kernels.
    pub prefill_seconds: f64,
    /// The speed of the steps after that, if there were any.
    pub tokens_per_second: Option<f64>,
}

/// Adds up to `max_tokens` to a prompt, and hands each to `on_token` as it arrives.
pub fn generate(
    model: &mut dyn Model,
    prompt: &[u32],
    max_tokens: usize,
    end_tokens: &[u32],
    mut on_token: impl FnMut(u32) -> Result<()>,
) -> Result<Generation> {
    let started = Instant::now();
    model.start(prompt)?;
    model.chosen(prompt.len()..prompt.len() + 1)?;
    let (prefill, decoding) = (started.elapsed(), Instant::now());

    let (mut token_ids, mut steps) = (Vec::new(), 0);
    let stop = 'text: loop {
        let unread = model.chosen(prompt.len() + token_ids.len()..prompt.len() + steps + 1)?;
        for token in unread.into_iter().take(max_tokens) {
            token_ids.push(token);
            on_token(token)?;
            if end_tokens.contains(&token) {
                break 'text Stop::EndToken;
            }
        }
        let affordable = (BETWEEN_READS.as_secs_f64() * steps as f64 / decoding.elapsed().as_secs_f64()) as usize;
        let burst = match (max_tokens - token_ids.len(), model.room()) {
            (0, _) => break Stop::MaxTokens,
            (_, 0) => break Stop::Context,
            (wanted, room) => affordable.clamp(1, wanted.min(room)),
        };
        (0..burst).try_for_each(|_| model.step())?;
        steps += burst;
    };
    let tokens_per_second = (steps > 0).then(|| steps as f64 / decoding.elapsed().as_secs_f64());
    Ok(Generation { token_ids, stop, prefill_seconds: prefill.as_secs_f64(), tokens_per_second })
}
