//! The two forward passes: over many tokens of a prompt, and over one new token.

use tile_dsl::kernels::{
    PagedCache, Pairs, Sampling, Weight, attention, copy, decode_attention, embedding, matmul, rms_norm, rope, sample,
    swiglu,
};
use tile_dsl::prelude::*;

use crate::Config;
use crate::kernels::{self, ProductArgs, Tiling};
use crate::parameters::{Linear, Parameters, Stored};

/// A model and the state of one text, all on the device. Activations are `E`, and matrices `W`.
pub struct Transformer<E: Float, W: Stored> {
    pub config: Config,
    parameters: Parameters<W>,
    sampling: Sampling,
    /// For each layer, `[position, head, element]`, with the heads of keys before those of values.
    caches: Vec<Array<E, 3>>,
    /// A cache is a single page.
    pages: Array<i32, 2>,
    /// The chosen tokens, each at its position.
    pub text: Array<i32, 1>,
    /// The newest token, which has not been through the layers yet.
    pub token: Array<i32, 1>,
    /// How many tokens there are, with that one.
    pub length: Array<i32, 1>,
    pub logits: Array<f32, 1>,
    residual: Array<E, 1>,
    queries: Array<E, 1>,
    attended: Array<E, 1>,
    hidden: Array<E, 1>,
}

/// The argument for a kernel's `Product`.
macro_rules! product {
    ($linear:expr, $x:expr, $norm:expr) => {
        ProductArgs {
            x: $x,
            norm: $norm,
            weights: &$linear.weights,
            bias: $linear.bias.as_ref(),
            inputs: $linear.weights.shape()[1],
        }
    };
}

impl<W: Stored> Linear<W> {
    fn tiling(&self, runs: usize, longest: usize) -> Tiling {
        Tiling::new(self.weights.device(), self.weights.shape(), runs, longest)
    }

    fn add_to<E: Float>(&self, residual: &mut Array<E, 1>, x: &Array<E, 1>) -> Result<(), Error> {
        let tiling = self.tiling(1, residual.len());
        tiling.launch(kernels::project_add(residual.partition(), product!(self, x, None::<(&Array<W, 1>, f32)>)))
    }

    /// Puts the outputs from `first` on, for each row of `x`, in `y`, or adds them to it.
    fn apply<E: Float>(
        &self,
        mut y: ArrayViewMut<'_, E, 2>,
        x: &Array<E, 2>,
        first: usize,
        add: bool,
    ) -> Result<(), Error>
    where
        W: Weight<E>,
    {
        let outputs = first..first + y.shape()[1];
        let product = matmul(y.view_mut(), x, self.weights.slice((outputs.clone(), ..)).t());
        if add { product.accumulate() } else { product }.launch()?;
        self.bias.as_ref().map_or(Ok(()), |bias| kernels::add_bias(y.partition(), bias.slice(outputs)).launch())
    }
}

impl<E: Float, W: Stored + Weight<E>> Transformer<E, W> {
    /// Makes room for a text of `capacity` tokens.
    pub fn new(config: &Config, parameters: Parameters<W>, capacity: usize, sampling: Sampling) -> Result<Self, Error> {
        let device = parameters.frequencies.device().clone();
        let cache = |_| device.zeros([capacity, 2 * config.kv_heads, config.head_size]);
        Ok(Transformer {
            caches: (0..config.layers).map(cache).collect::<Result<_, _>>()?,
            pages: device.zeros([1, 1])?,
            text: device.zeros([capacity])?,
            token: device.zeros([1])?,
            length: device.zeros([1])?,
            logits: device.zeros([config.vocabulary])?,
            residual: device.zeros([config.width])?,
            queries: device.zeros([config.heads * config.head_size])?,
            attended: device.zeros([config.heads * config.head_size])?,
            hidden: device.zeros([config.hidden])?,
            config: config.clone(),
            parameters,
            sampling,
        })
    }

    /// Runs the tokens of a prompt from position `start` on. It fills the caches, and keeps the last token's vector.
    pub fn prefill(&mut self, tokens: &[u32], start: usize) -> Result<(), Error> {
        let Config { width, hidden, heads, kv_heads, head_size, epsilon, window, .. } = self.config;
        let (device, frequencies) = (self.text.device(), &self.parameters.frequencies);
        let (count, end) = (tokens.len(), start + tokens.len());
        let positions = device.upload([count], &Vec::from_iter(start as i32..end as i32))?;
        let rows = |columns| device.zeros::<E, 2>([count, columns]);
        let (mut x, mut normal, mut gate_up, mut gated) =
            (rows(width)?, rows(width)?, rows(2 * hidden)?, rows(hidden)?);
        let (mut queries, mut attended) = (rows(heads * head_size)?, rows(heads * head_size)?);
        let (by_head, heads_first) = ([1, count, heads, head_size], [0, 2, 1, 3]);

        embedding(&mut x, self.parameters.embeddings(), &device.upload([count], tokens)?).launch()?;
        for (layer, cache) in self.parameters.layers.iter().zip(&mut self.caches) {
            rms_norm(&mut normal, &x, &layer.attention_gain, epsilon).launch()?;
            layer.qkv.apply(queries.view_mut(), &normal, 0, false)?;
            let appended = cache.slice_mut((start..end, .., ..)).reshape([count, 2 * kv_heads * head_size])?;
            layer.qkv.apply(appended, &normal, heads * head_size, false)?;
            let new_keys = cache.slice_mut((start..end, ..kv_heads, ..));
            for turned in [queries.view_mut().reshape([count, heads, head_size])?, new_keys] {
                rope(turned, &positions, frequencies, Pairs::Halves).launch()?;
            }

            let (keys, values) = keys_and_values(cache, end)?;
            let call = attention(
                attended.view_mut().reshape(by_head)?.permute(heads_first),
                queries.reshape(by_head)?.permute(heads_first),
                keys.permute(heads_first),
                values.permute(heads_first),
            );
            if let Some(window) = window { call.window(window - 1, 0) } else { call.causal() }
                .assume_finite()
                .launch()?;
            layer.attention_output.apply(x.view_mut(), &attended, 0, true)?;

            rms_norm(&mut normal, &x, &layer.mlp_gain, epsilon).launch()?;
            layer.gate_up.apply(gate_up.view_mut(), &normal, 0, false)?;
            swiglu(&mut gated, gate_up.slice((.., ..hidden)), gate_up.slice((.., hidden..))).launch()?;
            layer.down.apply(x.view_mut(), &gated, 0, true)?;
        }
        copy(&mut self.residual, x.at(count - 1)).launch()
    }

    /// Runs the newest token through the layers, with five calls for each. No argument depends on its position.
    pub fn decode(&mut self) -> Result<(), Error> {
        let Config { width, hidden, heads, kv_heads, head_size, epsilon, window, .. } = self.config;
        let (capacity, pairs, by_head) = (self.text.len(), head_size / 2, [1, heads, head_size]);

        embedding(self.residual.view_mut().reshape([1, width])?, self.parameters.embeddings(), &self.token).launch()?;
        for (layer, cache) in self.parameters.layers.iter().zip(&mut self.caches) {
            let kernel = kernels::project_rotate_append(
                self.queries.view_mut().reshape([heads, 2, pairs])?.atomic(),
                cache.view_mut().reshape([capacity, 2 * kv_heads, 2, pairs])?.atomic(),
                product!(layer.qkv, &self.residual, Some((&layer.attention_gain, epsilon))),
                &self.parameters.frequencies,
                &self.length,
            );
            let tiling = layer.qkv.tiling(2, pairs);
            tiling.launch(kernel.grid([heads + 2 * kv_heads, pairs.div_ceil(tiling.rows)]))?;

            let (keys, values) = keys_and_values(cache, capacity)?;
            let cache = PagedCache { keys, values, pages: self.pages.view(), lengths: self.length.view() };
            let call =
                decode_attention(self.attended.view_mut().reshape(by_head)?, self.queries.reshape(by_head)?, cache);
            if let Some(window) = window { call.window(window - 1) } else { call }.launch()?;
            layer.attention_output.add_to(&mut self.residual, &self.attended)?;

            let product = product!(layer.gate_up, &self.residual, Some((&layer.mlp_gain, epsilon)));
            layer.gate_up.tiling(2, hidden).launch(kernels::project_swiglu(self.hidden.partition(), product))?;
            layer.down.add_to(&mut self.residual, &self.hidden)?;
        }
        Ok(())
    }

    /// Chooses the token after the one that last went through the layers, and appends it.
    pub fn choose(&mut self) -> Result<(), Error> {
        let (Parameters { output, last_gain, .. }, vocabulary) = (&self.parameters, self.config.vocabulary);
        let product = product!(output, &self.residual, Some((last_gain, self.config.epsilon)));
        output.tiling(1, vocabulary).launch(kernels::project_logits(self.logits.partition(), product))?;
        sample(&mut self.token, self.logits.reshape([1, vocabulary])?, &self.length, self.sampling).launch()?;
        kernels::advance(self.text.partition(), self.length.partition(), &self.token).launch()
    }
}

/// The two halves of a cache up to `end`, as `[1, position, head, element]`.
fn keys_and_values<E: Float>(
    cache: &Array<E, 3>,
    end: usize,
) -> Result<(ArrayView<'_, E, 4>, ArrayView<'_, E, 4>), Error> {
    let [capacity, heads, head_size] = cache.shape();
    let half = |part| Ok::<_, Error>(cache.reshape([1, capacity, heads, head_size])?.slice((.., ..end, part, ..)));
    Ok((half(0..heads / 2)?, half(heads / 2..heads)?))
}
