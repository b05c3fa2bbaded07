//! Where the largest or the smallest element lies. A NaN wins, and of equals the first.

use tile_core::prelude::*;

use crate::reductions::tiles_of_part;
use crate::sampling::check_logits;
use crate::sizing::{Appetite, Matrix, N, R};
use crate::{Call, Context, Operation, Reduction};

/// Searches each part of `steps` tiles. If `x` holds the extremes of earlier parts, `origins` says where those lay.
#[kernel]
fn extremes_of_parts<E: Number>(
    positions: &mut Tensor_2<i32, R, 1>,
    extremes: Option<&mut Tensor_2<E, R, 1>>,
    x: &Matrix<E>,
    origins: Option<&Matrix<i32>>,
    steps: Val<i32>,
    [Known(is_max), Known(are_logits)]: [Known<bool>; 2],
) {
    let ((band, part), reduction) = (positions.tile_index(), [Reduction::Min, Reduction::Max][usize::from(is_max)]);
    let (first, end) = tiles_of_part(x, part, steps);
    // Each position of the tile keeps its own best, so the loop needs no barrier.
    let (mut best, mut step) = (reduction.load::<E, E>(x, (band, first)), full(shape![R, N], first));
    for j in first + 1..end {
        let tile = reduction.load::<E, E>(x, (band, j));
        let loses = if is_max { tile <= best } else { tile >= best };
        let stays = loses | (best != best);
        (best, step) = (select(stays, best, tile), select(stays, step, j));
    }
    let extreme = if is_max { reduce_max(best, Axis::<1>) } else { reduce_min(best, Axis::<1>) };
    let is_extreme = (best == extreme.spread(Axis::<1>)) | (best != best);
    let columns = step * resolved(N) + iota(shape![N]).spread(Axis::<0>);
    let found = reduce_min(select(is_extreme, columns, i32::MAX), Axis::<1>);
    let rows = iota(shape![R]) + band * resolved(R);
    if are_logits && extremes.is_none() {
        check_logits(select(rows < x.extent(0), extreme.cast::<f32>(), 0.0));
    }
    let found = origins.map_or(found, |origins| origins.masked(rows < x.extent(0)).gather((rows, found)));
    positions.store(found.reshape(shape![R, 1]));
    if let Some(extremes) = extremes {
        extremes.store(extreme.reshape(shape![R, 1]));
    }
}

/// Logits must have a finite extreme.
pub(crate) fn find_extremes<E: Number>(
    context: &Context,
    out: ArrayViewMut<'_, i32, 1>,
    x: ArrayView<'_, E, 2>,
    kind @ [_is_max, _are_logits]: [bool; 2],
) -> Result<(), Error> {
    context.one_for_each(("out", out.shape()), 0, ("x", x.shape()))?;
    context.not_empty(("x", x.shape()))?;
    let (appetite, [rows, width]) = (Appetite::of(x.device()), x.shape());
    let tile = context.tiles_or(appetite.one_pass(x))?;
    let steps = appetite.steps(x.shape(), tile);
    let (out, parts) = (out.reshape([rows, 1])?.partition(), width.div_ceil(steps * tile[1]));
    let (no_extremes, no_origins) =
        (|| None::<ArrayViewMut<'_, E, 2>>.map(|it| it.partition()), None::<&Array<i32, 2>>);
    if parts <= 1 {
        return context.launch(extremes_of_parts(out, no_extremes(), x, no_origins, steps as i32, kind).extents(tile));
    }
    let (mut origins, mut extremes) = (x.device().scratch([rows, parts])?, x.device().scratch([rows, parts])?);
    let kernel = extremes_of_parts(origins.partition(), Some(extremes.partition()), x, no_origins, steps as i32, kind);
    context.launch(kernel.extents(tile))?;
    let tile = appetite.one_pass(extremes.view());
    extremes_of_parts(out, no_extremes(), &extremes, Some(&origins), i32::MAX, kind).extents(tile).launch()
}

/// Which extreme to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Extreme {
    Max,
    Min,
}

/// The column of each row's first NaN, or else of its first largest or smallest element: argmax and argmin. Its tiles
/// are `[rows, columns]`.
#[track_caller]
pub fn locate_in_rows<'a, E: Number>(
    out: impl Into<ArrayViewMut<'a, i32, 1>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    extreme: Extreme,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("locate_in_rows", move |context: &Context| {
        find_extremes(context, out, x, [extreme == Extreme::Max, false])
    })
}

/// As [`locate_in_rows`], for the elements of an array of any rank, in row-major order.
#[track_caller]
pub fn locate_in_array<'a, E: Number, const RANK: usize>(
    out: impl Into<ArrayViewMut<'a, i32, 0>>,
    x: impl Into<ArrayView<'a, E, RANK>>,
    extreme: Extreme,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("locate_in_array", move |context: &Context| {
        context.has_elements(("x", &x.shape()))?;
        context.in_one_row(x, |row| find_extremes(context, out.reshape([1])?, row, [extreme == Extreme::Max, false]))
    })
}
