//! Choosing a token from each row of logits. Top-k and top-p need no sort: each bisects for the lowest logit that stays.

mod parts;

use std::f32::consts::LOG2_E;

use tile_core::prelude::*;

use crate::extremes::find_extremes;
use crate::sizing::{Appetite, Matrix, N, R, Vector};
use crate::{Call, Context, Operation};

/// How [`sample`] chooses. The default is greedy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// What the logits are divided by. At 0 the first of the largest is taken.
    pub temperature: f32,
    /// Keeps only so many of the largest logits, and any that tie with the last of them.
    pub top_k: Option<usize>,
    /// Of those, keeps the fewest that hold this share of their probability, and any that tie with the last.
    pub top_p: f32,
    /// With a row's number and its counter, this fixes the row's draw.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling { temperature: 0.0, top_k: None, top_p: 1.0, seed: 0 }
    }
}

type Logits = Tile_1<f32, N>;

/// One row, padded with -inf.
#[derive(Clone, Copy)]
struct Row<'a, E: Element> {
    logits: &'a Vector<E>,
    tiles: Val<i32>,
}

impl<'a, E: Float> Row<'a, E> {
    fn of(logits: &'a Vector<E>) -> Self {
        Row { logits, tiles: logits.tiles(shape![N]).count(0) }
    }

    fn tile(self, j: Val<i32>) -> Logits {
        self.logits.tiles(shape![N]).load(j).cast::<f32>().filled(f32::NEG_INFINITY)
    }

    /// The lowest finite logit, and the highest.
    #[device]
    fn range(self) -> (Val<f32>, Val<f32>) {
        let (mut low, mut high) = (full(shape![N], f32::MAX), full(shape![N], f32::NEG_INFINITY));
        for j in 0..self.tiles {
            let x = self.tile(j);
            low = low.min(select(x > f32::NEG_INFINITY, x, f32::MAX));
            high = high.max(select(x.is_nan(), f32::INFINITY, x));
        }
        (reduce_min(low, Axis::<0>), reduce_max(high, Axis::<0>))
    }

    #[device]
    fn sum(self, term: &dyn Fn(Logits) -> Logits) -> Val<f32> {
        let mut total = Logits::default();
        for j in 0..self.tiles {
            total += term(self.tile(j));
        }
        reduce_sum(total, Axis::<0>)
    }

    /// The highest logit in a range from which on the weights add up to `target`. Each pass at least halves the range, and
    /// draws its end in to a logit, so ties cost nothing.
    #[device]
    fn cut(self, range: (Val<f32>, Val<f32>), target: Val<f32>, weight: &dyn Fn(Logits) -> Logits) -> Val<f32> {
        let (mut low, mut high) = range;
        while low < high {
            let middle = low * 0.5 + high * 0.5;
            let pivot = select((low < middle) & (middle < high), middle, high);
            let (mut total, mut above, mut below) = (Logits::default(), full(shape![N], high), full(shape![N], low));
            for j in 0..self.tiles {
                let x = self.tile(j);
                total += select(x >= pivot, weight(x), 0.0);
                (above, below) = (select(x >= pivot, above.min(x), above), select(x >= pivot, below, below.max(x)));
            }
            if reduce_sum(total, Axis::<0>) >= target {
                low = reduce_min(above, Axis::<0>);
            } else {
                high = reduce_max(below, Axis::<0>);
            }
        }
        low
    }

    /// The token at which the running sum of the weights passes `target`, and by how much that passes the sum
    /// before it. However sums round, the token has some weight.
    #[device]
    fn token_at(self, target: Val<f32>, weight: &dyn Fn(Logits) -> Logits) -> (Val<i32>, Val<f32>) {
        let (mut left, mut tile, mut left_in_tile) = (target, val(0), val(0.0f32));
        for j in 0..self.tiles {
            let total = reduce_sum(weight(self.tile(j)), Axis::<0>);
            if total > 0.0 {
                (tile, left_in_tile) = (j, left);
            }
            left -= total;
            if left < 0.0 {
                break;
            }
        }
        let weights = weight(self.tile(tile));
        let before = weights.scan_sum(Axis::<0>, Direction::Forward) - weights;
        let is_reached = (weights > 0.0) & (before <= left_in_tile);
        let column = reduce_max(select(is_reached, iota(shape![N]), 0), Axis::<0>);
        (tile * resolved(N) + column, left_in_tile - before.get(column))
    }
}

#[kernel]
fn draw_token<E: Float>(
    token: &mut Tensor_1<i32, 1>,
    logits: &Matrix<E>,
    counters: &Vector<i32>,
    (scale, seed): (Val<f32>, Val<u64>),
    (top_k, top_p): (Option<Val<f32>>, Option<Val<f32>>),
) {
    let index = token.tile_index();
    let row = Row::of(logits.at(index));
    let (lowest, top) = row.range();
    if !top.is_finite() {
        return check_logits(full(shape![R], top));
    }
    let weight = |x: Logits| fast::exp2((x - top) * scale);
    let weight_from = |cut: Val<f32>| move |x: Logits| select(x >= cut, weight(x), 0.0);
    let cut = top_k.map_or(lowest, |k| row.cut((lowest, top), k, &|_| full(shape![N], 1.0)));
    let cut = top_p.map_or(cut, |p| row.cut((cut, top), p * row.sum(&weight_from(cut)), &weight));
    let target = draw(index, counters, seed) * row.sum(&weight_from(cut));
    token.store(row.token_at(target, &weight_from(cut)).0);
}

/// The number in `0..1` that fixes a row's token.
fn draw(row: Val<i32>, counters: &Vector<i32>, seed: Val<u64>) -> Val<f32> {
    (row.cast::<u64>() << 32 | counters.get(row).cast::<u32>().cast::<u64>()).random_uniform::<f32>(seed)
}

/// Checks the largest logit of each row.
#[device]
pub(crate) fn check_logits(tops: Tile_1<f32, R>) {
    let finite_logits = reduce_all(tops.is_finite(), Axis::<0>);
    assert!(
        finite_logits,
        "in `sample`, a row of `logits` holds a NaN or +inf, or nothing but -inf; each row needs a finite largest logit"
    );
}

/// Chooses a token from each row of `logits`.
///
/// A row's draw depends on its number, its counter and the seed. The counters are only read, so pass something that
/// changes at each step, such as the positions. A logit of -inf is never drawn, and a NaN or +inf fails a
/// check. Its tiles are `[1, columns]`.
#[track_caller]
pub fn sample<'a, E: Float>(
    tokens: impl Into<ArrayViewMut<'a, i32, 1>>,
    logits: impl Into<ArrayView<'a, E, 2>>,
    counters: impl Into<ArrayView<'a, i32, 1>>,
    Sampling { temperature, top_k, top_p, seed }: Sampling,
) -> Call<impl Operation + 'a> {
    let (tokens, logits, counters) = (tokens.into(), logits.into(), counters.into());
    Call::new("sample", move |context: &Context| {
        context.one_for_each(("tokens", tokens.shape()), 0, ("logits", logits.shape()))?;
        context.one_for_each(("counters", counters.shape()), 0, ("logits", logits.shape()))?;
        context.not_empty(("logits", logits.shape()))?;
        if !(0.0..f32::INFINITY).contains(&temperature) || !(0.0..=1.0).contains(&top_p) || top_k == Some(0) {
            return Err(context.refusal(format!(
                "`temperature` must be finite and 0 or more, `top_k` 1 or more and `top_p` from 0 to 1, but they are \
                 {temperature}, {top_k:?} and {top_p}"
            )));
        }
        let (width, appetite) = (logits.shape()[1], Appetite::of(logits.device()));
        // A thread's logits. Where rows are not aligned, each has an address and a mask of its own.
        let share = if width % 8 == 0 { 8 } else { 4 };
        let most = appetite.elements * share / 2;
        let tile = context.tiles_or([1, width.next_power_of_two().min(most)])?;
        if tile[0] != 1 {
            return Err(context.refusal(format!("`tiles` must be `[1, columns]`, not {tile:?}")));
        }
        if temperature == 0.0 {
            return find_extremes(context, tokens, logits, [true, true]);
        }
        let filters = (top_k.filter(|&k| k < width).map(|k| k as f32), (top_p < 1.0).then_some(top_p));
        let scale = (LOG2_E / temperature).min(f32::MAX);
        let part = appetite.part(logits.shape(), tile);
        if width > part {
            let extents = [1, tile[1].min(appetite.elements / 4), part];
            return parts::sample(context, extents, (tokens, logits, counters), (scale, seed), filters);
        }
        // One block makes every pass over a row, so it takes all the threads that it can use.
        let kernel = draw_token(tokens.partition(), logits, counters, (scale, seed), filters);
        context.launch(kernel.extents(tile).warps((tile[1] / (32 * share)).clamp(1, 32) as u32))
    })
}
