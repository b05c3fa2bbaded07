//! Operations that only move elements.

use std::array;

use tile_core::array::{OneAbove, Rank};
use tile_core::expr::IntoExpr;
use tile_core::expr::untyped::{Affine, Extents, Linear, Op, Tree, broadcast_shape};
use tile_core::lang::Axis;
use tile_core::{Element, Expr, Integer};

use super::{Exactly, HasAxis, constant, div, equal, positions, rem, select, shape_of, size};
use crate::for_all_operands;

/// Ways to pick, repeat and join elements, beside the views that [`Expr`] shares with arrays.
pub trait Rearrangements<'a, E: Element, const R: usize>: IntoExpr<'a, E, Rank = Rank<R>> + Sized {
    /// Adds an axis of extent 1, which broadcasts against any other. It puts back the axis that a reduction dropped.
    #[track_caller]
    fn spread<const A: usize, const S: usize>(self, _axis: Axis<A>) -> Expr<'a, E, S>
    where
        Rank<S>: OneAbove<R> + HasAxis<Axis<A>>,
    {
        Expr::of(spread(&self.into_tree(), A, R))
    }

    /// One element.
    #[track_caller]
    fn get(self, index: [usize; R]) -> Expr<'a, E, 0> {
        Expr::of(self.into_tree().view("get", |shape| {
            if index.iter().zip(shape).any(|(index, extent)| index >= extent) {
                return Err(format!("the index {index:?} is outside {shape:?}"));
            }
            Ok((Extents::new(), index.iter().map(|&index| Linear::new(index as i64, &[], &[])).collect()))
        }))
    }

    /// A row of a matrix.
    #[track_caller]
    fn row(self, index: usize) -> Expr<'a, E, 1>
    where
        Rank<R>: Exactly<2>,
    {
        Expr::of(self.into_tree().arrange("row", &[Some(1)], index))
    }

    /// A column of a matrix.
    #[track_caller]
    fn column(self, index: usize) -> Expr<'a, E, 1>
    where
        Rank<R>: Exactly<2>,
    {
        Expr::of(self.into_tree().arrange("column", &[Some(0)], index))
    }

    /// The elements `[i, i + k]` of a matrix. Past its corner there are none.
    #[track_caller]
    fn diagonal(self, k: isize) -> Expr<'a, E, 1>
    where
        Rank<R>: Exactly<2>,
    {
        Expr::of(self.into_tree().view("diagonal", |shape| {
            let start = diagonal_start(k);
            let count = [shape[0].saturating_sub(start[0]).min(shape[1].saturating_sub(start[1]))];
            let row = |axis: usize| Linear::new(start[axis].min(shape[axis]) as i64, &[1], &count);
            Ok((count[..].into(), Affine::from_buf([row(0), row(1)])))
        }))
    }

    /// The square matrix whose [`diagonal(k)`](Self::diagonal) is this vector, with zeros elsewhere.
    #[track_caller]
    fn diagonal_matrix(self, k: isize) -> Expr<'a, E, 2>
    where
        Rank<R>: Exactly<1>,
    {
        let (vector, zero, [down, across]) = (self.into_tree(), constant(E::default()), diagonal_start(k));
        let by_row = pad(&vector, 1, 0, (down, across), &zero);
        let side = shape_of(&by_row, 1)[0];
        Expr::of(select::<E>(&on_diagonal([side, side], k), &spread(&by_row, 1, 1), &zero))
    }

    /// This expression and then `other`, along an axis. Their other extents must be equal.
    #[track_caller]
    fn concatenate<const A: usize>(self, other: impl Into<Expr<'a, E, R>>, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        Expr::of(concatenate(&[&self.into_tree(), &other.into().into_tree()], A))
    }

    /// As [`concatenate`](Self::concatenate), with any number of others.
    #[track_caller]
    fn concatenate_all<const A: usize>(
        self,
        others: impl IntoIterator<Item: Into<Expr<'a, E, R>>>,
        _axis: Axis<A>,
    ) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        let others = others.into_iter().map(|other| other.into().into_tree());
        let parts: Vec<_> = [self.into_tree()].into_iter().chain(others).collect();
        Expr::of(concatenate(&parts.iter().collect::<Vec<_>>(), A))
    }

    /// Adds so many positions before and after each axis, which hold `fill`.
    #[track_caller]
    fn pad(self, widths: [(usize, usize); R], fill: impl Into<Expr<'a, E, 0>>) -> Expr<'a, E, R> {
        let (mut padded, fill) = (self.into_tree(), fill.into().into_tree());
        for (axis, widths) in widths.into_iter().enumerate() {
            padded = pad(&padded, R, axis, widths, &fill);
        }
        Expr::of(padded)
    }

    /// Moves each element `by` positions up an axis, or down if that is negative. What is left empty holds `fill`.
    #[track_caller]
    fn shift<const A: usize>(self, by: isize, fill: impl Into<Expr<'a, E, 0>>, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        let x = self.into_tree();
        let extent = shape_of(&x, R)[A];
        let [lost_first, lost_last] = diagonal_start(by).map(|distance| distance.min(extent));
        let kept = range(&x, A, lost_first, extent - lost_last);
        Expr::of(pad(&kept, R, A, (lost_last, lost_first), &fill.into().into_tree()))
    }

    /// As [`shift`](Self::shift), but what leaves one end comes in at the other.
    #[track_caller]
    fn roll<const A: usize>(self, by: isize, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        let x = self.into_tree();
        let extent = shape_of(&x, R)[A];
        let cut = extent - by.rem_euclid(extent.max(1) as isize) as usize;
        Expr::of(concatenate(&[&range(&x, A, cut, extent), &range(&x, A, 0, cut)], A))
    }

    /// Each position of an axis so many times in a row: `a, a, b, b`.
    #[track_caller]
    fn repeat<const A: usize>(self, times: usize, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        let x = self.into_tree();
        let all = positions::<i32>(&[shape_of(&x, R)[A].saturating_mul(times)]);
        Expr::of(take(&x, &along(&div::<i32>(&all, &size(times as i32)), A, R), A))
    }

    /// The whole of an axis so many times: `a, b, a, b`.
    #[track_caller]
    fn repeat_whole<const A: usize>(self, times: usize, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        let x = self.into_tree();
        let extent = shape_of(&x, R)[A];
        let all = positions::<i32>(&[extent.saturating_mul(times)]);
        Expr::of(take(&x, &along(&rem::<i32>(&all, &size(extent as i32)), A, R), A))
    }

    /// The positions of an axis that `indices` name. One that is out of range gives zero, and fails a check on the device.
    #[track_caller]
    fn take<I: Integer, const A: usize>(self, indices: impl Into<Expr<'a, I, 1>>, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        Expr::of(take(&self.into_tree(), &along(&indices.into().into_tree(), A, R), A))
    }

    /// As [`take`](Self::take), with an index for each element of the result. The other axes broadcast.
    #[track_caller]
    fn take_along<I: Integer, const A: usize>(
        self,
        indices: impl Into<Expr<'a, I, R>>,
        _axis: Axis<A>,
    ) -> Expr<'a, E, R>
    where
        Rank<R>: HasAxis<Axis<A>>,
    {
        Expr::of(take(&self.into_tree(), &indices.into().into_tree(), A))
    }
}

for_all_operands!(Rearrangements);

/// The row and column at which diagonal `k` starts.
fn diagonal_start(k: isize) -> [usize; 2] {
    if k < 0 { [k.unsigned_abs(), 0] } else { [0, k.unsigned_abs()] }
}

/// The mask of diagonal `k` of a matrix.
#[track_caller]
pub(super) fn on_diagonal<'a>([rows, columns]: [usize; 2], k: isize) -> Tree<'a> {
    let distances = super::sub::<i32>(&positions::<i32>(&[1, columns]), &positions::<i32>(&[rows, 1]));
    equal::<i32>(&distances, &size(i32::try_from(k).unwrap_or(i32::MAX)))
}

#[track_caller]
pub(super) fn spread<'a>(x: &Tree<'a>, new: usize, rank: usize) -> Tree<'a> {
    let axes: [_; 6] = array::from_fn(|axis| (axis != new).then(|| axis - usize::from(axis > new)));
    x.arrange("spread", &axes[..=rank], 0)
}

/// A vector, laid along one axis of a higher rank.
#[track_caller]
fn along<'a>(vector: &Tree<'a>, axis: usize, rank: usize) -> Tree<'a> {
    vector.arrange("spread", &array::from_fn::<_, 6, _>(|other| (other == axis).then_some(0))[..rank], 0)
}

#[track_caller]
fn range<'a>(x: &Tree<'a>, axis: usize, start: usize, end: usize) -> Tree<'a> {
    x.narrow("slice", |_, other| Ok((other == axis).then_some((end - start, start, 1))))
}

#[track_caller]
fn pad<'a>(x: &Tree<'a>, rank: usize, axis: usize, (before, after): (usize, usize), fill: &Tree<'a>) -> Tree<'a> {
    let [mut first, mut last] = [shape_of(x, rank), shape_of(x, rank)];
    (first[axis], last[axis]) = (before, after);
    concatenate(&[&fill.broadcast(&first), x, &fill.broadcast(&last)], axis)
}

#[track_caller]
fn concatenate<'a>(parts: &[&Tree<'a>], axis: usize) -> Tree<'a> {
    Tree::derive(parts, || {
        let (first, mut shape) = (parts[0].node(), parts[0].node().shape.clone());
        for part in parts[1..].iter().map(|part| &part.node().shape) {
            if (0..shape.len()).any(|other| other != axis && part[other] != shape[other]) {
                let first = &first.shape;
                return Err(format!(
                    "`concatenate` cannot join the shapes {first:?} and {part:?} along axis {axis}: their other \
                     extents must be equal"
                ));
            }
            shape[axis] += part[axis];
        }
        Ok((Op::Concatenate(axis), first.element, shape))
    })
}

#[track_caller]
fn take<'a>(x: &Tree<'a>, indices: &Tree<'a>, axis: usize) -> Tree<'a> {
    Tree::derive(&[x, indices], || {
        let (from, indices) = (&x.node().shape, &indices.node().shape);
        let mut others = from.clone();
        others[axis] = 1;
        let shape = broadcast_shape("take", [&others[..], indices].into_iter()).map_err(|_| {
            format!("`take` cannot index {from:?} by {indices:?} along axis {axis}: other extents must be equal or 1")
        })?;
        if from[axis] == 0 && !shape.contains(&0) {
            return Err(format!("`take` cannot index axis {axis} of {from:?}, as that axis is empty"));
        }
        Ok((Op::Take(axis), x.node().element, shape))
    })
}
