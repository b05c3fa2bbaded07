//! Softmax along rows of any length.

use tile_core::prelude::*;

use crate::band::{Band, Banded, Cut, Round, across};
use crate::sizing::Matrix;
use crate::{Call, Context, Operation};

#[kernel]
fn softmax_rows<E: Float>(y: &mut Banded<E>, x: &Matrix<E>, round: Round<'_>) {
    let band = Band::of(&round, x.extent(1));
    let x = band.load(x);
    let (top, total) = band.top_and_total(&x);
    band.store(y, &|j| fast::exp(x(j) - across(top)) * across(fast::recip(total)));
}

#[kernel]
fn softmax_gradient<E: Float>(dx: &mut Banded<E>, dy: &Matrix<E>, y: &Matrix<E>, round: Round<'_>) {
    let band = Band::of(&round, y.extent(1));
    let (dy, y) = (band.load(dy), band.load(y));
    let [mean] = band.sums(0, &|j| [dy(j) * y(j)]);
    band.store(dx, &|j| (dy(j) - across(mean)) * y(j));
}

/// The softmax of each row. Its tiles are `[rows, columns]`.
#[track_caller]
pub fn softmax<'a, E: Float>(
    y: impl Into<ArrayViewMut<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
) -> Call<impl Operation + 'a> {
    let (mut y, x) = (y.into(), x.into());
    Call::new("softmax", move |context: &Context| {
        context.same_shape(("y", &y.shape()), ("x", &x.shape()))?;
        let cut = Cut::of(context, x)?;
        cut.run(x.device(), &[2], |round| {
            context.launch(softmax_rows(y.view_mut().partition(), x, round).extents(cut.extents))
        })
    })
}

/// The gradient of [`softmax`], from its result `y` and the gradient of that.
#[track_caller]
pub fn softmax_backward<'a, E: Float>(
    dx: impl Into<ArrayViewMut<'a, E, 2>>,
    dy: impl Into<ArrayView<'a, E, 2>>,
    y: impl Into<ArrayView<'a, E, 2>>,
) -> Call<impl Operation + 'a> {
    let (mut dx, dy, y) = (dx.into(), dy.into(), y.into());
    Call::new("softmax_backward", move |context: &Context| {
        context.same_shape(("dx", &dx.shape()), ("y", &y.shape()))?;
        context.same_shape(("dy", &dy.shape()), ("y", &y.shape()))?;
        let cut = Cut::of(context, y)?;
        cut.run(y.device(), &[1], |round| {
            context.launch(softmax_gradient(dx.view_mut().partition(), dy, y, round).extents(cut.extents))
        })
    })
}
