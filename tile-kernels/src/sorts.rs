//! A stable merge sort. Blocks sort a tile each, and each later pass merges neighbouring runs.
//!
//! In a pass, a binary search finds how much of each tile of the result comes from either run. So every block has one
//! tile to merge, however long the runs are.

use tile_core::prelude::*;

use crate::sizing::{Appetite, Matrix, N, R, Vector};
use crate::{Call, Context, Operation};

/// The searches that one block makes.
const SEARCHES: i32 = 32;

/// A search bisects until so many candidates are left, and then reads them all, in whole sectors.
const WINDOW: i32 = 64;
const CANDIDATES: i32 = SEARCHES * WINDOW;

/// Whether `a` must come before `b`. NaNs come last in both orders.
#[device]
fn precedes<E: Number, const B: i32>(a: Tile_1<E, B>, b: Tile_1<E, B>, is_ascending: bool) -> Tile_1<bool, B> {
    let follows = if is_ascending { a >= b } else { a <= b };
    !follows & a.eq(a)
}

#[kernel]
fn sort_tiles<E: Number>(
    values: &mut Tensor_2<E, R, N>,
    positions: Option<&mut Tensor_2<i32, R, N>>,
    x: &Matrix<E>,
    Known(is_ascending): Known<bool>,
) {
    let (tile, order) = (load_tile_like(x, values), [Order::Descending, Order::Ascending][usize::from(is_ascending)]);
    values.store(tile.sort(Axis::<1>, order));
    if let Some(positions) = positions {
        positions.store(tile.argsort(Axis::<1>, order) + values.tile_index().1 * resolved(N));
    }
}

/// For each tile of a merge's result, how many elements of the first run lie in it or before it.
#[kernel]
fn find_splits<E: Number>(
    splits: &mut Tensor_2<i32, 1, SEARCHES>,
    x: &Matrix<E>,
    run: Val<i32>,
    Known(is_ascending): Known<bool>,
) {
    let ((row, group), width) = (splits.tile_index(), x.extent(1));
    let start = (iota(shape![SEARCHES]) + group * SEARCHES).min((width - 1) / resolved(N)) * resolved(N);
    let (x, first) = (x.at(row), start & -(2 * run));
    let second = first + (width - first).min(run);
    let taken = start - first + (width - start).min(resolved(N));
    let search = [first, second + taken - 1, (taken - (width - second).min(run)).max(0), taken.min(second - first)];
    // Neighbouring searches start from the same multiples of a power of two, so they share their first sectors.
    let (mut low, mut stride) = (full(shape![SEARCHES], 0), run);
    while stride >= WINDOW {
        low += select(is_taken(x, search, low + (stride - 1), is_ascending), stride, 0);
        stride >>= 1;
    }
    // So far each search had a lane. From memory, its result reaches all the lanes that read its window.
    splits.store(low.reshape(shape![1, SEARCHES]));
    let low = splits.load().reshape(shape![SEARCHES]);
    let each = |part: Tile_1<i32, SEARCHES>| -> Tile_2<i32, SEARCHES, WINDOW> { part.spread(Axis::<1>) };
    let own = (each(low) + iota(shape![WINDOW]).spread(Axis::<0>)).reshape(shape![CANDIDATES]);
    let rest = is_taken(x, search.map(|part| each(part).reshape(shape![CANDIDATES])), own, is_ascending);
    let rest = reduce_sum(rest.cast::<i32>().reshape(shape![SEARCHES, WINDOW]), Axis::<1>);
    splits.store((low + rest).reshape(shape![1, SEARCHES]));
}

/// Whether element `own` of the run at `first` comes before its rival in the second run, which is as far back from
/// `last`. That is known unless `own` is from `least` and below `most`.
fn is_taken<E: Number, const B: i32>(
    x: &Vector<E>,
    [first, last, least, most]: [Tile_1<i32, B>; 4],
    own: Tile_1<i32, B>,
    is_ascending: bool,
) -> Tile_1<bool, B> {
    let is_open = least.le(own) & own.lt(most);
    let [a, b] = [first + own, last - own].map(|index| x.masked(is_open).gather(index));
    own.lt(least) | (is_open & !precedes(b, a, is_ascending))
}

#[kernel]
fn merge_runs<E: Number>(
    (values, positions): (&mut Tensor_2<E, 1, N>, Option<&mut Tensor_2<i32, 1, N>>),
    (x, origins): (&Matrix<E>, Option<&Matrix<i32>>),
    splits: &Matrix<i32>,
    run: Val<i32>,
    Known(is_ascending): Known<bool>,
) {
    let ((row, tile), half) = (values.tile_index(), shape![{ N / 2 }]);
    let start = tile * resolved(N);
    let first = start & -(2 * run);
    let ends = splits.at(row).load_at(tile - 1, shape![2]);
    let skipped = select(start == first, 0, ends.get(0));
    let from_first = ends.get(1) - skipped;

    // The first run's share rises and the second's falls, with padding between. Such a bitonic tile may be rotated at
    // will, and this rotation leaves each element where it lies in its own tile, so that loads fill their sectors.
    let up = (iota(shape![N]) - skipped) & (resolved(N) - 1);
    let down = resolved(N) - 1 - up;
    let index = select(up < from_first, first + skipped + up, run + (start - skipped) + down);
    let is_data = (up < from_first) | (down < values.extent(1) - from_first);
    let end = [f32::NEG_INFINITY, f32::INFINITY][usize::from(is_ascending)];
    let last = val([end, f32::NAN][usize::from(E::ELEMENT.is_float())]).cast::<E>();
    let mut keys = x.at(row).masked(is_data).padded(last).gather(index);
    let mut ties = select(is_data, origins.map_or(index, |it| it.at(row).masked(is_data).gather(index)), i32::MAX);
    for _ in 0..resolved(N).ilog2() {
        let ((a, b), (i, j)) = (keys.split(Axis::<0>, half), ties.split(Axis::<0>, half));
        let swaps = precedes(b, a, is_ascending) | (!precedes(a, b, is_ascending) & (j < i));
        keys = interleave(select(swaps, b, a), select(swaps, a, b), Axis::<0>, shape![N]);
        ties = interleave(select(swaps, j, i), select(swaps, i, j), Axis::<0>, shape![N]);
    }
    values.store(keys.reshape(shape![1, N]));
    if let Some(positions) = positions {
        positions.store(ties.reshape(shape![1, N]));
    }
}

/// Values, and where they came from if that is wanted.
struct Sorted<'a, E> {
    values: ArrayViewMut<'a, E, 2>,
    positions: Option<ArrayViewMut<'a, i32, 2>>,
}

fn sort_into<E: Number>(
    context: &Context,
    out: Sorted<'_, E>,
    x: ArrayView<'_, E, 2>,
    order: Order,
) -> Result<(), Error> {
    let (device, [rows, width], is_ascending) = (x.device(), x.shape(), order == Order::Ascending);
    let appetite = Appetite::of(device);
    // Each tile of a pass costs a search, whose sectors are few beside so many elements.
    let tile = context.tiles_or(appetite.rows_for(rows, width.next_power_of_two().min(4096)))?;
    let tile @ [_, columns] = [tile[0], tile[1].max(2)];
    let tiles = width.div_ceil(columns);
    let passes = tiles.next_power_of_two().ilog2();

    // Passes go back and forth between the output and a spare, and end in the output.
    let spare_shape = if passes > 0 { x.shape() } else { [0, 0] };
    let (mut values, mut splits) = (device.scratch(spare_shape)?, device.scratch([spare_shape[0], tiles])?);
    let mut positions = out.positions.as_ref().map(|_| device.scratch(spare_shape)).transpose()?;
    let spare = Sorted { values: values.view_mut(), positions: positions.as_mut().map(Array::view_mut) };
    let (mut from, mut to) = if passes % 2 == 0 { (out, spare) } else { (spare, out) };

    let positions = from.positions.as_mut().map(|it| it.view_mut().partition());
    context.launch(sort_tiles(from.values.view_mut().partition(), positions, x, is_ascending).extents(tile))?;
    for run in (0..passes).map(|pass| (columns << pass) as i32) {
        find_splits(splits.partition(), &from.values, run, is_ascending).extents([1, columns]).warps(1).launch()?;
        let outputs = (to.values.view_mut().partition(), to.positions.as_mut().map(|it| it.view_mut().partition()));
        let inputs = (&from.values, from.positions.as_ref());
        merge_runs(outputs, inputs, &splits, run, is_ascending).extents([1, columns]).launch()?;
        (from, to) = (to, from);
    }
    Ok(())
}

/// Sorts each row into `values`, and sets any `positions` to the column that each came from. Equal elements keep their
/// order, and NaNs come last. Its tiles are `[rows, columns]`.
#[track_caller]
pub fn sort_rows<'a, E: Number>(
    values: impl Into<ArrayViewMut<'a, E, 2>>,
    positions: Option<ArrayViewMut<'a, i32, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    order: Order,
) -> Call<impl Operation + 'a> {
    let (values, x) = (values.into(), x.into());
    Call::new("sort_rows", move |context: &Context| {
        context.same_shape(("values", &values.shape()), ("x", &x.shape()))?;
        positions.iter().try_for_each(|it| context.same_shape(("positions", &it.shape()), ("x", &x.shape())))?;
        sort_into(context, Sorted { values, positions }, x, order)
    })
}

/// As [`sort_rows`], for the elements of an array of any rank, in row-major order.
#[track_caller]
pub fn sort_array<'a, E: Number, const RANK: usize>(
    values: impl Into<ArrayViewMut<'a, E, 1>>,
    positions: Option<ArrayViewMut<'a, i32, 1>>,
    x: impl Into<ArrayView<'a, E, RANK>>,
    order: Order,
) -> Call<impl Operation + 'a> {
    let (values, x) = (values.into(), x.into());
    Call::new("sort_array", move |context: &Context| {
        let values = context.as_row_for(("values", values), &x.shape())?;
        let positions = positions.map(|it| context.as_row_for(("positions", it), &x.shape())).transpose()?;
        context.in_one_row(x, |row| sort_into(context, Sorted { values, positions }, row, order))
    })
}
