//! Attention of one new position in each sequence over a paged cache.

use tile_dsl::prelude::*;

use super::parts::{Head, Running, dots, load_head, store_head};
use super::{D, M, N, check_head, check_scale, chunks_of};
use crate::{Call, Context, Operation};

/// Fewer keys than these do not repay a block of their own.
const LEAST_SHARE: usize = 256;

#[derive(Parameter)]
struct Cache<'a, E: Element> {
    keys: &'a Tensor_4<E, -1, -1, -1, -1>,
    values: &'a Tensor_4<E, -1, -1, -1, -1>,
    pages: &'a Tensor_2<i32, -1, -1>,
    lengths: &'a Tensor_1<i32, -1>,
    page_size: Known<i32>,
    chunks: Known<usize>,
}

/// The queries that share a head of keys are the rows of one product. `out` is `[sequence, head of keys, split, query,
/// column]`, and `q` has no splits. Several splits write `parts` instead, with their log sums. They share out the keys
/// that there are, however few.
#[kernel]
fn attention_decode<E: Float>(
    out: Option<&mut Tensor_5<E, 1, 1, 1, M, -1>>,
    parts: Option<(&mut Tensor_5<f32, 1, 1, 1, M, -1>, &mut Tensor_4<f32, 1, 1, 1, M>)>,
    q: &Tensor_4<E, -1, -1, -1, -1>,
    cache: Cache<'_, E>,
    scale: Val<f32>,
    window: Option<Val<i32>>,
    splits: Val<i32>,
) {
    let piece = out.as_ref().map(|out| out.tile_index()).or(parts.as_ref().map(|parts| parts.0.tile_index()));
    let ((sequence, head, split, index, _), Known(chunks)) = (piece.expect("there is an output"), cache.chunks);
    let (pages, length, Known(page_size)) = (cache.pages.at(sequence), cache.lengths.get(sequence), cache.page_size);
    let length_in_range = (length >= 0) & (length.div_ceil(page_size) <= pages.extent(0));
    assert!(
        length_in_range,
        "in `decode_attention`, one of `lengths` is negative, or more than its row of `pages` holds"
    );
    let length = select(length_in_range, length, 0);
    let first = window.map_or(val(0), |before| (length - 1 - before).max(0));
    let share = (length - first).div_ceil(resolved(N)).div_ceil(splits) * resolved(N);
    let start = first + split * share;
    let count = (length - start).min(share);
    let q = load_head::<E, M>(q.at(sequence).at(head), index, chunks);
    let (mut running, mut are_pages) = (Running::new(chunks), full(shape![N], true));
    for j in 0..count.div_ceil(resolved(N)) {
        let own = iota(shape![N]) + j * resolved(N);
        let (positions, is_key) = (own + start, own < count);
        let page = pages.masked(is_key).gather(positions / page_size);
        let is_page = (page >= 0) & (page < cache.keys.extent(0));
        let (place, is_read) = ((page, positions % page_size, head), is_key & is_page);
        are_pages &= is_page;
        let gather = |table: &Tensor_4<E, -1, -1, -1, -1>| -> Head<E, N> {
            (0..chunks as i32)
                .map(|chunk| table.rows(shape![D], chunk).masked(is_read).padded(E::default()).gather(place))
                .collect()
        };
        let scores = select(is_key.spread(Axis::<0>), dots(&q, &gather(cache.keys)), f32::NEG_INFINITY);
        running.add(scores, scale, || gather(cache.values));
    }
    let pages_in_range = reduce_all(are_pages, Axis::<0>);
    assert!(
        pages_in_range,
        "in `decode_attention`, an entry of `pages` within a sequence's length is no page of `keys` and `values`"
    );
    if let Some(out) = out {
        store_head(out.at_mut(0).at_mut(0).at_mut(0), val(0), &running.mean());
    }
    if let Some((parts, log_sums)) = parts {
        store_head(parts.at_mut(0).at_mut(0).at_mut(0), val(0), &running.mean());
        log_sums.store(running.log_sums(scale).reshape(shape![1, 1, 1, M]));
    }
}

/// Weighs each split's result by its part of the softmax's divisor. Here the splits come after the queries.
#[kernel]
fn attention_merge<E: Float>(
    out: &mut Tensor_4<E, 1, 1, 1, 64>,
    parts: &Tensor_5<f32, -1, -1, -1, -1, -1>,
    log_sums: &Tensor_4<f32, -1, -1, -1, -1>,
) {
    let (sequence, head, query, chunk) = out.tile_index();
    let parts = parts.at(sequence).at(head).at(query).tiles(shape![16, 64]).padded(0.0f32);
    let log_sums = log_sums.at(sequence).at(head).at(query).tiles(shape![16]).padded(f32::NEG_INFINITY);
    let (mut top, mut total, mut sums) = (val(f32::MIN), val(0.0f32), full(shape![16, 64], 0.0f32));
    for j in 0..log_sums.count(0) {
        let (before, logs) = (top, log_sums.load(j));
        top = top.max(reduce_max(logs, Axis::<0>));
        let (decay, weights) = (fast::exp(before - top), fast::exp(logs - top));
        total = total.mul_add(decay, reduce_sum(weights, Axis::<0>));
        sums = parts.load((j, chunk)).mul_add(weights.spread(Axis::<1>), sums * decay);
    }
    let mean = reduce_sum(sums, Axis::<0>) * select(total == 0.0, 0.0f32, fast::recip(total));
    out.store(mean.cast::<E>().reshape(shape![1, 1, 1, 64]));
}

/// Keys and values in pages of one size, which sequences hold in any order.
#[derive(Clone, Copy)]
pub struct PagedCache<'a, E> {
    /// `[page, slot, head, column]`.
    pub keys: ArrayView<'a, E, 4>,
    /// Likewise.
    pub values: ArrayView<'a, E, 4>,
    /// The pages of each sequence, in order. Those past its length are never read.
    pub pages: ArrayView<'a, i32, 2>,
    /// How many keys each sequence has, the new one included. Only the device reads them, so one graph serves all.
    pub lengths: ArrayView<'a, i32, 1>,
}

/// Attention for the last position of each sequence. `out` and `q` are `[sequence, head, column]`, and may have several
/// heads for each of the cache. An empty sequence gives zeros. The tiles are `[heads of q, keys]`.
#[track_caller]
pub fn decode_attention<'a, E: Float>(
    out: impl Into<ArrayViewMut<'a, E, 3>>,
    q: impl Into<ArrayView<'a, E, 3>>,
    cache: PagedCache<'a, E>,
) -> Call<Decode<'a, E>> {
    Call::new(
        "decode_attention",
        Decode { out: out.into(), q: q.into(), cache, scale: None, window: None, splits: None },
    )
}

/// The arguments of [`decode_attention`].
pub struct Decode<'a, E> {
    out: ArrayViewMut<'a, E, 3>,
    q: ArrayView<'a, E, 3>,
    cache: PagedCache<'a, E>,
    scale: Option<f32>,
    window: Option<usize>,
    splits: Option<usize>,
}

impl<E> Call<Decode<'_, E>> {
    /// Sets the positive factor of the scores, which is otherwise one over the root of a head's size.
    pub fn scale(mut self, scale: f32) -> Self {
        self.operation.scale = Some(scale);
        self
    }

    /// Sees only the last key, and so many before it.
    pub fn window(mut self, before: usize) -> Self {
        self.operation.window = Some(before);
        self
    }

    /// Overrides how many blocks share the keys of each head. A second kernel merges their results in a fixed order.
    pub fn splits(mut self, splits: usize) -> Self {
        self.operation.splits = Some(splits);
        self
    }
}

impl<E: Float> Decode<'_, E> {
    fn check(&self, context: &Context) -> Result<(), Error> {
        let PagedCache { keys, values, pages, lengths } = self.cache;
        let (q, keys, pages) = (("q", &self.q.shape()[..]), ("keys", &keys.shape()[..]), ("pages", &pages.shape()[..]));
        context.same_shape(("out", &self.out.shape()), q)?;
        context.same_shape(keys, ("values", &values.shape()))?;
        check_head(context, q, keys, keys.1[2])?;
        context.agree(pages.1[0] == q.1[0], pages, q, "each sequence needs a row of pages")?;
        context.agree(lengths.len() == q.1[0], ("lengths", &lengths.shape()), q, "each sequence needs a length")?;
        context.agree(keys.1[1] > 0, keys, pages, "a page needs a slot")
    }
}

type Outputs<'a, E> = (Option<ArrayViewMut<'a, E, 5>>, Option<(ArrayViewMut<'a, f32, 5>, ArrayViewMut<'a, f32, 4>)>);

impl<E: Float> Operation for Decode<'_, E> {
    fn run(self, context: &Context) -> Result<(), Error> {
        self.check(context)?;
        let Decode { out, q, cache: PagedCache { keys, values, pages, lengths }, scale, window, splits } = self;
        let ([sequences, heads, columns], [_, page_size, key_heads, _]) = (q.shape(), keys.shape());
        let (scale, group, gpu) = (check_scale(context, scale, columns)?, heads / key_heads, q.device().hardware());
        let most_keys =
            (pages.shape()[1] * page_size).min(window.map_or(usize::MAX, |before| before.saturating_add(1)));
        let [m, n] = context.tiles_or(match gpu {
            None => [4, 128],
            Some(_) if size_of::<E>() == 4 => [4, if columns <= 128 { 32 } else { 16 }],
            Some(_) => [16, 32],
        })?;
        let blocks = (sequences * key_heads * group.div_ceil(m)).max(1);
        let own =
            gpu.map_or(1, |gpu| (3 * gpu.multiprocessors as usize / blocks).min(most_keys / LEAST_SHARE).clamp(1, 128));
        let splits = context.splits(splits, own)?;

        let ((width, chunks), shape) = (chunks_of::<E>(columns), [sequences, key_heads, splits, group, columns]);
        let (q, window) =
            (q.reshape([sequences, key_heads, group, columns])?, window.map(|n| n.min(most_keys).min(1 << 30) as i32));
        let cache = CacheArgs { keys, values, pages, lengths, page_size: page_size as i32, chunks };
        let launch = |(out, parts): Outputs<'_, E>| {
            let (out, parts) = (out.map(|out| out.partition()), parts.map(|(a, b)| (a.partition(), b.partition())));
            let kernel = attention_decode::<E>(out, parts, q, cache, scale, window, splits as i32);
            context.launch(kernel.extents([m, n, width]))
        };
        if splits == 1 {
            return launch((Some(out.reshape(shape)?), None));
        }
        let mut parts = q.device().scratch([sequences, key_heads, group, splits, columns])?;
        let mut log_sums = q.device().scratch([sequences, key_heads, group, splits])?;
        launch((None, Some((parts.view_mut().permute([0, 1, 3, 2, 4]), log_sums.view_mut().permute([0, 1, 3, 2])))))?;
        attention_merge::<E>(out.reshape(q.shape())?.partition(), &parts, &log_sums).launch()
    }
}
