//! Sampling from rows that are few and long, of which each block takes a part.
//!
//! Blocks can agree only between launches, so a cut is found in a fixed number of them: four bits at a time, among the
//! keys that number the floats in order.

use tile_core::prelude::*;

use super::{Logits, Row, check_logits, draw};
use crate::band::PART;
use crate::sizing::{Matrix, N, R, Vector};
use crate::{Context, Reduction, reduce_rows};

const BITS: u32 = 4;
const PIVOTS: i32 = 1 << BITS;

/// The key of -inf.
const LOWEST: u32 = 0x007f_ffff;

/// A key for each value of the bits from `shift` on. Those past +inf stand for NaNs, which no logit reaches.
fn pivots(found: Val<u32>, shift: Val<u32>) -> Tile_1<u32, PIVOTS> {
    (iota(shape![PIVOTS]).cast::<u32>() << shift) | found
}

fn logit_of<const W: i32>(keys: Tile_1<u32, W>) -> Tile_1<f32, W> {
    let keys = keys.max(LOWEST);
    select(keys.ge(1u32 << 31), keys ^ (1u32 << 31), !keys).bitcast()
}

/// The rows, and what is known of each so far.
#[derive(Parameter)]
struct Search<'a, E: Element> {
    logits: &'a Tensor_2<E, -1, -1>,
    tops: &'a Tensor_1<f32, -1>,
    /// The key below which logits have been cut off already.
    floors: &'a Tensor_1<u32, -1>,
    /// What scales a logit into the logarithm of its weight. With none, logits are counted.
    scale: Option<Val<f32>>,
}

impl<E: Float> Search<'_, E> {
    fn part(&self, row: Val<i32>, part: Val<i32>) -> Row<'_, E> {
        let first = part * resolved(PART);
        Row::of(self.logits.at(row).slice(first..first + (self.logits.extent(1) - first).min(resolved(PART))))
    }

    fn weight(&self, row: Val<i32>) -> impl Fn(Logits) -> Logits {
        let (top, floor) = (self.tops.get(row), logit_of(full(shape![1], self.floors.get(row))).get(0));
        let scale = self.scale;
        move |x| select(x.ge(floor), scale.map_or(full(shape![N], 1.0), |scale| fast::exp2((x - top) * scale)), 0.0)
    }
}

/// The weight in each part from each pivot on.
#[kernel]
fn weigh_pivots<E: Float>(
    sums: &mut Tensor_3<f32, 1, 1, PIVOTS>,
    search: Search<'_, E>,
    found: &Vector<u32>,
    shift: Val<u32>,
) {
    let (row, part, _) = sums.tile_index();
    let (logits, weight) = (search.part(row, part), search.weight(row));
    let pivots: Tile_2<f32, PIVOTS, N> = logit_of(pivots(found.get(row), shift)).spread(Axis::<1>);
    let mut total = Tile_2::<f32, PIVOTS, N>::default();
    for j in 0..logits.tiles {
        let x = logits.tile(j);
        total += select(pivots <= x.spread(Axis::<0>), weight(x).spread(Axis::<0>), 0.0);
    }
    sums.store(reduce_sum(total, Axis::<1>).reshape(shape![1, 1, PIVOTS]));
}

/// Takes the highest pivot from which on the weights reach the target. With a `share`, that part of all the weight first
/// becomes the target.
#[kernel]
fn choose_pivot(
    (found, target): (&mut Tensor_1<u32, 1>, &mut Tensor_1<f32, 1>),
    sums: &Tensor_3<f32, -1, -1, PIVOTS>,
    shift: Val<u32>,
    (share, count): (Option<Val<f32>>, Option<Val<f32>>),
) {
    let parts = sums.at(found.tile_index()).tiles(shape![128, PIVOTS]).padded(0.0f32);
    let mut total = full(shape![128, PIVOTS], 0.0f32);
    for j in 0..parts.count(0) {
        total += parts.load((j, 0));
    }
    let (total, known) = (reduce_sum(total, Axis::<0>), found.get(0));
    let wanted = count.or(share.map(|share| share * total.get(0))).unwrap_or_else(|| target.get(0));
    found.store(reduce_max(select((total >= wanted) & (total > 0.0), pivots(known, shift), known), Axis::<0>));
    target.store(wanted);
}

#[kernel]
fn weigh_parts<E: Float>(sums: &mut Tensor_2<f32, 1, 1>, search: Search<'_, E>) {
    let (row, part) = sums.tile_index();
    sums.store(search.part(row, part).sum(&search.weight(row)));
}

/// Finds the part that the draw falls in, and then the token.
#[kernel]
fn draw_from_parts<E: Float>(
    token: &mut Tensor_1<i32, 1>,
    search: Search<'_, E>,
    sums: &Matrix<f32>,
    (counters, seed): (&Vector<i32>, Val<u64>),
) {
    let row = token.tile_index();
    check_logits(full(shape![R], search.tops.get(row)));
    let (parts, own) = (Row::of(sums.at(row)), |sums: Logits| sums.max(0.0f32));
    let (part, left) = parts.token_at(draw(row, counters, seed) * parts.sum(&own), &own);
    token.store(part * resolved(PART) + search.part(row, part).token_at(left, &search.weight(row)).0);
}

pub(super) fn sample<E: Float>(
    context: &Context,
    extents: [usize; 3],
    (tokens, logits, counters): (ArrayViewMut<'_, i32, 1>, ArrayView<'_, E, 2>, ArrayView<'_, i32, 1>),
    (scale, seed): (f32, u64),
    (top_k, top_p): (Option<f32>, Option<f32>),
) -> Result<(), Error> {
    let (device, [rows, width]) = (logits.device(), logits.shape());
    let (mut tops, mut floors, parts) = (device.scratch([rows])?, device.zeros([rows])?, width.div_ceil(extents[2]));
    reduce_rows(&mut tops, logits, Reduction::Max).launch()?;
    // The low bits of a narrow float's key part no two logits.
    let last = if size_of::<E>() == 2 { 12 } else { 0 };
    for (share, count) in [top_k.map(|k| (None, Some(k))), top_p.map(|p| (Some(p), None))].into_iter().flatten() {
        let (mut found, mut target) = (device.zeros([rows])?, device.scratch([rows])?);
        let mut sums = device.scratch([rows, parts, PIVOTS as usize])?;
        for shift in (last..u32::BITS).step_by(BITS as usize).rev() {
            let search = SearchArgs { logits, tops: &tops, floors: &floors, scale: share.map(|_| scale) };
            context.launch(weigh_pivots(sums.partition(), search, &found, shift).extents(extents).warps(4))?;
            let share = share.filter(|_| shift + BITS == u32::BITS);
            choose_pivot((found.partition(), target.partition()), &sums, shift, (share, count)).launch()?;
        }
        floors = found;
    }
    let (search, mut sums) =
        (|| SearchArgs { logits, tops: &tops, floors: &floors, scale: Some(scale) }, device.scratch([rows, parts])?);
    context.launch(weigh_parts(sums.partition(), search()).extents(extents))?;
    draw_from_parts(tokens.partition(), search(), &sums, (counters, seed)).extents(extents).launch()
}
