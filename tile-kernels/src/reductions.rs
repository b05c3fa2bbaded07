//! Reductions of rows and of whole arrays. A long row is cut into parts, whose results a second launch combines in a
//! fixed order.

use std::ops::Range;

use tile_core::array::memory_order;
use tile_core::prelude::*;

use crate::sizing::{Appetite, Matrix, N, R};
use crate::{Call, Context, Operation};

/// How elements are combined. In `Max` and `Min`, a NaN wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    Mean,
}

impl Reduction {
    /// The one that a kernel was passed as a number.
    pub(crate) fn of(Known(number): Known<u8>) -> Reduction {
        [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Mean][usize::from(number)]
    }

    /// An infinity becomes the end of an integer's range.
    pub(crate) fn identity<A: Number>(self) -> Val<A> {
        val([0.0, 1.0, f32::NEG_INFINITY, f32::INFINITY, 0.0][self as usize]).cast()
    }

    pub(crate) fn combine<A: Number>(self, a: Tile_2<A, R, N>, b: Tile_2<A, R, N>) -> Tile_2<A, R, N> {
        match self {
            Self::Sum | Self::Mean => a + b,
            Self::Product => a * b,
            Self::Max => select(b.gt(a) | b.ne(b), b, a),
            Self::Min => select(b.lt(a) | b.ne(b), b, a),
        }
    }

    /// A tile of `x`, with the identity where it hangs over.
    pub(crate) fn load<A: Number, E: Element>(self, x: &Matrix<E>, index: (Val<i32>, Val<i32>)) -> Tile_2<A, R, N> {
        x.tiles(shape![R, N]).load(index).cast::<A>().filled(self.identity::<A>())
    }

    /// Combines a range of the tiles of one band of rows.
    #[device]
    pub(crate) fn fold<A: Number, E: Element>(
        self,
        x: &Matrix<E>,
        band: Val<i32>,
        tiles: (Val<i32>, Val<i32>),
    ) -> Tile_1<A, R> {
        let mut totals = full(shape![R, N], self.identity::<A>());
        for j in tiles.0..tiles.1 {
            totals = self.combine(totals, self.load(x, (band, j)));
        }
        match self {
            Self::Sum | Self::Mean => reduce_sum(totals, Axis::<1>),
            Self::Product => reduce_product(totals, Axis::<1>),
            Self::Max => reduce_max(totals, Axis::<1>),
            Self::Min => reduce_min(totals, Axis::<1>),
        }
    }
}

/// The first tile of a part of `steps` tiles, and the one after its last.
pub(crate) fn tiles_of_part<E: Element>(x: &Matrix<E>, part: Val<i32>, steps: Val<i32>) -> (Val<i32>, Val<i32>) {
    let (first, tiles) = (part * steps, x.tiles(shape![R, N]).count(1));
    (first, first + steps.min(tiles - first))
}

/// Combines each part of `steps` tiles in the type `A`.
#[kernel]
pub(crate) fn reduce_parts<O: Number, E: Element, A: Number>(
    out: &mut Tensor_2<O, R, 1>,
    x: &Matrix<E>,
    steps: Val<i32>,
    divisor: Option<Val<i64>>,
    reduction: Known<u8>,
) {
    let (band, part) = out.tile_index();
    let total = Reduction::of(reduction).fold::<A, E>(x, band, tiles_of_part(x, part, steps));
    out.store(divisor.map_or(total, |divisor| total / divisor.cast::<A>()).cast::<O>().reshape(shape![R, 1]));
}

/// `out` has a column of results. Where that is one result for all the rows of `x`, they are combined too.
fn reduce_into<O: Number, E: Element>(
    context: &Context,
    out: ArrayViewMut<'_, O, 2>,
    x: ArrayView<'_, E, 2>,
    reduction: Reduction,
) -> Result<(), Error> {
    if matches!(reduction, Reduction::Max | Reduction::Min) {
        context.not_empty(("x", x.shape()))?;
    }
    if reduction == Reduction::Mean && !O::ELEMENT.is_float() && x.is_empty() && !out.is_empty() {
        return Err(context.refusal("`x` has nothing to take the mean of, and an integer `out` cannot hold NaN".into()));
    }
    // A mean fits its type even where the sum does not.
    if const { !O::ELEMENT.is_float() && size_of::<O>() < 8 } && reduction == Reduction::Mean {
        return reduce_in::<O, E, i64>(context, out, x, reduction);
    }
    reduce_in::<O, E, O::Accumulator>(context, out, x, reduction)
}

fn reduce_in<O: Number, E: Element, A: Number>(
    context: &Context,
    out: ArrayViewMut<'_, O, 2>,
    x: ArrayView<'_, E, 2>,
    reduction: Reduction,
) -> Result<(), Error> {
    let (appetite, [rows, width], results) = (Appetite::of(x.device()), x.shape(), out.len());
    let tile = context.tiles_or(appetite.one_pass(x))?;
    let (steps, number) = (appetite.steps(x.shape(), tile), reduction as u8);
    let parts = width.div_ceil(steps * tile[1]);
    let divisor = (reduction == Reduction::Mean).then_some((x.len() / results.max(1)) as i64);
    if parts <= 1 && results == rows {
        let kernel = reduce_parts::<O, E, A>(out.partition(), x, steps as i32, divisor, number);
        return context.launch(kernel.extents(tile));
    }
    let mut totals = x.device().scratch::<A, 2>([rows, parts])?;
    let kernel = reduce_parts::<_, E, A>(totals.partition(), x, steps as i32, None::<i64>, number);
    context.launch(kernel.extents(tile))?;
    let totals = totals.reshape([results, rows / results * parts])?;
    let kernel = reduce_parts::<O, _, A>(out.partition(), totals, i32::MAX, divisor, number);
    kernel.extents(appetite.one_pass(totals)).launch()
}

/// Reduces each row of `x` to an element of `out`; pass `x.t()` for its columns.
///
/// Elements are cast to the accumulator of `out`'s type first, so bytes can sum to an `i64` and `bool`s can be counted.
/// Its tiles are `[rows, columns]`.
#[track_caller]
pub fn reduce_rows<'a, O: Number, E: Element>(
    out: impl Into<ArrayViewMut<'a, O, 1>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    reduction: Reduction,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("reduce_rows", move |context: &Context| {
        context.one_for_each(("out", out.shape()), 0, ("x", x.shape()))?;
        reduce_into(context, out.reshape([x.shape()[0], 1])?, x, reduction)
    })
}

/// As [`reduce_rows`], for all the elements of an array of any rank.
#[track_caller]
pub fn reduce_array<'a, O: Number, E: Element, const RANK: usize>(
    out: impl Into<ArrayViewMut<'a, O, 0>>,
    x: impl Into<ArrayView<'a, E, RANK>>,
    reduction: Reduction,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("reduce_array", move |context: &Context| {
        if matches!(reduction, Reduction::Max | Reduction::Min) {
            context.has_elements(("x", &x.shape()))?;
        }
        if x.is_empty() {
            return reduce_into(context, out.reshape([1, 1])?, x.reshape([1, 0])?, reduction);
        }
        // The order is free, so the axes go as they lie in memory. Only a view that is not even a matrix then is copied.
        let (out, x) = (out.reshape([1, 1])?, x.permute(memory_order(x.strides())));
        let matrix =
            |axis: usize| x.reshape([0..axis, axis..RANK].map(|axes: Range<usize>| x.shape()[axes].iter().product()));
        match (0..=RANK).find_map(|axis| matrix(axis).ok()) {
            Some(matrix) => reduce_into(context, out, matrix, reduction),
            None => context.in_one_row(x, |row| reduce_into(context, out, row, reduction)),
        }
    })
}
