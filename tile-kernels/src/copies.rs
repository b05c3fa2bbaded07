//! Copies between any two views, transposes among them.

use std::array;

use tile_core::array::{copy_tile, memory_order};
use tile_core::prelude::*;

use crate::sizing::Appetite;
use crate::{Call, Context, Operation};

/// Every view is copied as one of the highest rank, with axes of extent 1 in front.
const AXES: usize = 6;

/// The longest extent that a view may have.
const LONGEST: usize = i32::MAX as usize;

type Piece<E> = Tensor_6<E, { chosen(0) }, { chosen(1) }, { chosen(2) }, { chosen(3) }, { chosen(4) }, { chosen(5) }>;

#[kernel]
fn copy_tiles<E: Element>(to: &mut Piece<E>, from: &Tensor_6<E, -1, -1, -1, -1, -1, -1>) {
    to.store(load_tile_like(from, to));
}

/// The shape in which neighbouring axes are joined wherever both views allow it.
fn joined(shape: &[usize], strides: [&[i64]; 2]) -> [usize; AXES] {
    let (mut joined, mut slot, mut inner) = ([1; AXES], AXES - 1, None::<usize>);
    for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
        let continues =
            |inner: usize| strides.iter().all(|it| it[inner].checked_mul(shape[inner] as i64) == Some(it[axis]));
        if inner.is_some_and(|inner| !continues(inner) || joined[slot] * shape[axis] > LONGEST) {
            slot -= 1;
        }
        (joined[slot], inner) = (joined[slot] * shape[axis], Some(axis));
    }
    joined
}

fn copy_views<E: Element, const RANK: usize>(
    context: &Context,
    to: ArrayViewMut<'_, E, RANK>,
    from: ArrayView<'_, E, RANK>,
) -> Result<(), Error> {
    let order = memory_order(to.strides());
    let asked = context.has_tiles().then(|| context.tiles_or([1; RANK])).transpose()?;
    let (to, from) = (to.permute(order), from.permute(order));
    let in_front =
        |values: [usize; RANK]| array::from_fn(|axis| (axis + RANK).checked_sub(AXES).map_or(1, |it| values[it]));
    let shape =
        if asked.is_some() { in_front(to.shape()) } else { joined(&to.shape(), [&to.strides(), &from.strides()]) };
    let (to, from) = (to.reshape(shape)?, from.reshape(shape)?);
    let elements = Appetite::of(to.device()).elements * 8 / size_of::<E>().max(2);
    let own = || copy_tile(shape, [to.strides(), from.strides()], elements);
    let tile = asked.map_or_else(own, |asked| in_front(order.map(|axis| asked[axis])));
    context.launch(copy_tiles(to.partition(), from).extents(tile))
}

/// Copies a view to another of the same shape, whatever the strides of either. Its tiles have a size for each axis.
#[track_caller]
pub fn copy<'a, E: Element, const RANK: usize>(
    to: impl Into<ArrayViewMut<'a, E, RANK>>,
    from: impl Into<ArrayView<'a, E, RANK>>,
) -> Call<impl Operation + 'a> {
    let (to, from) = (to.into(), from.into());
    Call::new("copy", move |context: &Context| {
        context.same_shape(("to", &to.shape()), ("from", &from.shape()))?;
        copy_views(context, to, from)
    })
}

/// Sets `y` to `x` with its axes in reverse order. For any other order, [`copy`] from `x.permute(..)`. Its tiles have a
/// size for each axis of `y`.
#[track_caller]
pub fn transpose_array<'a, E: Element, const RANK: usize>(
    y: impl Into<ArrayViewMut<'a, E, RANK>>,
    x: impl Into<ArrayView<'a, E, RANK>>,
) -> Call<impl Operation + 'a> {
    let (y, x) = (y.into(), x.into());
    Call::new("transpose_array", move |context: &Context| {
        let rule = "each must be the reverse of the other";
        context.agree(y.shape() == x.t().shape(), ("y", &y.shape()), ("x", &x.shape()), rule)?;
        copy_views(context, y, x.t())
    })
}

impl Context {
    /// Gives `work` the elements of `x` in row-major order as one row, through a copy if strides cannot express that.
    pub(crate) fn in_one_row<E: Element, const RANK: usize>(
        &self,
        x: ArrayView<'_, E, RANK>,
        work: impl FnOnce(ArrayView<'_, E, 2>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if x.len() > LONGEST {
            let shape = x.shape();
            return Err(self.refusal(format!("`x` has the shape {shape:?}, but must have under 2^31 elements")));
        }
        if let Ok(row) = x.reshape([1, x.len()]) {
            return work(row);
        }
        let mut row = x.device().zeros([1, x.len()])?;
        copy(row.view_mut().reshape(x.shape())?, x).launch()?;
        work(row.view())
    }

    /// An output as one row, which must have an element for each of the input `x`.
    pub(crate) fn as_row_for<'a, E: Element>(
        &self,
        (name, out): (&str, ArrayViewMut<'a, E, 1>),
        x: &[usize],
    ) -> Result<ArrayViewMut<'a, E, 2>, Error> {
        let length = out.len();
        self.agree(
            length == x.iter().product::<usize>(),
            (name, &[length]),
            ("x", x),
            "they must have equally many elements",
        )?;
        out.reshape([1, length])
    }
}
