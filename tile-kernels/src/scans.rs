//! Running reductions. No block may wait for another, so where a row is cut into parts, a first launch reduces each.

use tile_core::prelude::*;

use crate::band::PART;
use crate::reductions::reduce_parts;
use crate::sizing::{Appetite, Matrix, N, R};
use crate::{Call, Context, Operation, Reduction};

#[kernel]
fn scan_parts<O: Number, E: Element>(
    out: &mut Tensor_2<O, R, PART>,
    x: &Matrix<E>,
    totals: Option<&Matrix<O::Accumulator>>,
    (reduction, Known(is_forward)): (Known<u8>, Known<bool>),
) {
    let (reduction, (band, part)) = (Reduction::of(reduction), out.tile_index());
    let (direction, last) = [(Direction::Reverse, 0), (Direction::Forward, resolved(N) - 1)][usize::from(is_forward)];
    let mut before = totals.map_or(full(shape![R], reduction.identity::<O::Accumulator>()), |totals| {
        let (start, end) = if is_forward { (val(0), part) } else { (part + 1, totals.extent(1)) };
        let earlier = totals.slice((.., start..end));
        reduction.fold(earlier, band, (val(0), earlier.tiles(shape![R, N]).count(1)))
    });
    let (out, first) = (out.tiles_mut(shape![R, N]), part * (resolved(PART) / resolved(N)));
    for step in 0..out.count(1) {
        let j = if is_forward { step } else { out.count(1) - 1 - step };
        let tile = reduction.load::<O::Accumulator, E>(x, (band, first + j));
        let running = match reduction {
            Reduction::Sum | Reduction::Mean => tile.scan_sum(Axis::<1>, direction),
            Reduction::Product => tile.scan_product(Axis::<1>, direction),
            Reduction::Max => tile.scan_max(Axis::<1>, direction),
            Reduction::Min => tile.scan_min(Axis::<1>, direction),
        };
        let running = reduction.combine(before.spread(Axis::<1>), running);
        out.store((0, j), running.cast::<O>());
        before = running.slice((0, last), shape![R, 1]).reshape(shape![R]);
    }
}

fn scan_into<O: Number, E: Element>(
    context: &Context,
    out: ArrayViewMut<'_, O, 2>,
    x: ArrayView<'_, E, 2>,
    (reduction, direction): (Reduction, Direction),
) -> Result<(), Error> {
    if reduction == Reduction::Mean {
        return Err(context.refusal("there is no running `Mean`; divide a running `Sum` by the count".into()));
    }
    let (appetite, [rows, width]) = (Appetite::of(x.device()), x.shape());
    let tile @ [band, columns] = context.tiles_or(appetite.one_pass(x))?;
    let part = appetite.part(x.shape(), tile);
    let mut totals = (width > part).then(|| x.device().scratch([rows, width.div_ceil(part)])).transpose()?;
    if let Some(totals) = &mut totals {
        let (steps, number) = ((part / columns) as i32, reduction as u8);
        reduce_parts::<O::Accumulator, E, O::Accumulator>(totals.partition(), x, steps, None::<i64>, number)
            .extents(tile)
            .launch()?;
    }
    let kernel = scan_parts(out.partition(), x, totals.as_ref(), (reduction as u8, direction == Direction::Forward));
    context.launch(kernel.extents([band, columns, part]))
}

/// The running reduction along each row, in which each position includes itself. Elements are cast as by
/// [`reduce_rows`](crate::reduce_rows). Its tiles are `[rows, columns]`.
#[track_caller]
pub fn scan_rows<'a, O: Number, E: Element>(
    out: impl Into<ArrayViewMut<'a, O, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    reduction: Reduction,
    direction: Direction,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("scan_rows", move |context: &Context| {
        context.same_shape(("out", &out.shape()), ("x", &x.shape()))?;
        scan_into(context, out, x, (reduction, direction))
    })
}

/// As [`scan_rows`], for the elements of an array of any rank, in row-major order.
#[track_caller]
pub fn scan_array<'a, O: Number, E: Element, const RANK: usize>(
    out: impl Into<ArrayViewMut<'a, O, 1>>,
    x: impl Into<ArrayView<'a, E, RANK>>,
    reduction: Reduction,
    direction: Direction,
) -> Call<impl Operation + 'a> {
    let (out, x) = (out.into(), x.into());
    Call::new("scan_array", move |context: &Context| {
        let out = context.as_row_for(("out", out), &x.shape())?;
        context.in_one_row(x, |row| scan_into(context, out, row, (reduction, direction)))
    })
}
