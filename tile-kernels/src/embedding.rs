//! Rows of a table, by id.

use tile_core::prelude::*;

use crate::sizing::{Appetite, Matrix, N, R, Vector};
use crate::{Call, Context, Operation};

#[kernel]
fn look_up_rows<E: Element, W: Element, I: Integer>(y: &mut Tensor_2<E, R, N>, table: &Matrix<W>, ids: &Vector<I>) {
    let (band, part) = y.tile_index();
    let (rows, ids) = (table.rows(shape![N], part), ids.tiles(shape![R]).load(band));
    let is_known = rows.contains(ids);
    let ids_in_range = reduce_all(is_known, Axis::<0>);
    assert!(
        ids_in_range,
        "in `embedding`, an id is no row of `table`; keep each of `ids` from 0 to below the number of rows"
    );
    y.store(rows.masked(is_known).gather(ids).cast::<E>());
}

/// Sets row `i` of `y` to row `ids[i]` of `table`. An id outside the table fails a check. Its tiles are `[rows, columns]`.
#[track_caller]
pub fn embedding<'a, E: Element, W: Element, I: Integer>(
    y: impl Into<ArrayViewMut<'a, E, 2>>,
    table: impl Into<ArrayView<'a, W, 2>>,
    ids: impl Into<ArrayView<'a, I, 1>>,
) -> Call<impl Operation + 'a> {
    let (y, table, ids) = (y.into(), table.into(), ids.into());
    Call::new("embedding", move |context: &Context| {
        let rule = "their rows must be equally long";
        context.agree(y.shape()[1] == table.shape()[1], ("y", &y.shape()), ("table", &table.shape()), rule)?;
        context.one_for_each(("ids", ids.shape()), 0, ("y", y.shape()))?;
        let tile = context.tiles_or(Appetite::of(y.device()).any_columns(y.shape()))?;
        context.launch(look_up_rows(y.partition(), table, ids).extents(tile))
    })
}
