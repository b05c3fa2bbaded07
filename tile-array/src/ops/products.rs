//! Matrix products and running totals, which the kernel library computes.

use tile_core::array::Rank;
use tile_core::expr::IntoExpr;
use tile_core::expr::untyped::{AxisSet, Extents, Op, Tree, broadcast_shape};
use tile_core::lang::Axis;
use tile_core::{Element, Expr, Factor, Number};

use super::rearrangements::spread;
use super::reductions::Over;
use super::{Exactly, HasAxis, cast, mul, shape_of};
use crate::for_all_operands;
use crate::library::Routine;

/// A [`Rank`] whose product with one of rank `S` has the rank `T`.
#[diagnostic::on_unimplemented(
    message = "`matmul` cannot multiply an expression of `{Self}` by one of rank {S} here",
    note = "it takes vectors, matrices and batches of matrices, and a vector takes an axis off the result"
)]
pub trait Multiplies<const S: usize, const T: usize> {}

/// Where a batch shares its right factor, matrices with fewer rows than these are stacked into one, to fill the tiles.
const FULL_TILE_ROWS: usize = 128;

const fn product_rank(left: usize, right: usize) -> usize {
    let higher = if left > right { left } else { right };
    if left == 1 || right == 1 { higher - 1 } else { higher }
}

tile_macro::variadic! {
    @for R in 1..=6 { @for S in 1..=6 {
        #[diagnostic::do_not_recommend]
        impl Multiplies<~S, { product_rank(~R, ~S) }> for Rank<~R> {}
    } }
}

/// Matrix products and running totals.
pub trait Products<'a, E: Element, const R: usize>: IntoExpr<'a, E, Rank = Rank<R>> + Sized {
    /// The matrix product, as in NumPy: a vector is a row on the left and a column on the right, and the axes before a
    /// matrix's two are a batch, which broadcasts. It is summed in the element's accumulator, and rounded once.
    #[track_caller]
    fn matmul<const S: usize, const T: usize>(self, other: impl Into<Expr<'a, E, S>>) -> Expr<'a, E, T>
    where
        E: Number,
        Rank<R>: Multiplies<S, T>,
    {
        Expr::of(cast::<E::Accumulator, E>(&self.matmul_wide(other).into_tree()))
    }

    /// [`matmul`](Self::matmul), whose result stays in the accumulator. It also takes `tf32` and 8-bit floats.
    #[track_caller]
    fn matmul_wide<const S: usize, const T: usize>(
        self,
        other: impl Into<Expr<'a, E, S>>,
    ) -> Expr<'a, E::Accumulator, T>
    where
        E: Factor,
        Rank<R>: Multiplies<S, T>,
    {
        let (a, b) = (self.into_tree(), other.into().into_tree());
        let (left, right) = (shape_of(&a, R), shape_of(&b, S));
        if let Some(invalid) = [&a, &b].into_iter().find(|factor| factor.checked().is_err()) {
            return Expr::of(invalid.clone());
        }
        let shape = match product_shape(&left, &right) {
            Ok(shape) => shape,
            Err(message) => return Expr::of(Tree::refusal(message)),
        };
        let routine = Routine::product::<E>();
        // With no tuned kernel, a vector is better served by a reduction, which fuses with what comes before it.
        Expr::of(match (R, S) {
            (_, 1) | (1, _) if R == S || matches!(routine, Routine::OwnProduct) => {
                let (a, rank) = (if S == 1 { a } else { spread(&a, 1, 1) }, R.max(S));
                let over = Over { axes: AxisSet(1 << (rank - S.min(2))), rank };
                over.dropped(&over.dot::<E>(&a, &b))
            }
            _ => {
                let (a, b) = (if R == 1 { spread(&a, 0, 1) } else { a }, if S == 1 { spread(&b, 1, 1) } else { b });
                let batch = &shape[..T - usize::from(R > 1) - usize::from(S > 1)];
                let (a, b) = match shape_of(&a, R.max(2))[..] {
                    [ref outer @ .., rows, depth] if S <= 2 && rows < FULL_TILE_ROWS => {
                        let all_rows = outer.iter().product::<usize>() * rows;
                        (a.reshape(&[1, all_rows, depth]), as_batch(&b, &[]))
                    }
                    _ => (as_batch(&a, batch), as_batch(&b, batch)),
                };
                let product = Tree::derive(&[&a, &b], || {
                    let (a, b) = (&a.node().shape, &b.node().shape);
                    Ok((Op::Library("matmul", routine), E::Accumulator::ELEMENT, [a[0], a[1], b[2]][..].into()))
                });
                product.reshape(&shape)
            }
        })
    }

    /// The matrix of the products of each element of this vector with each of another.
    #[track_caller]
    fn outer(self, other: impl Into<Expr<'a, E, 1>>) -> Expr<'a, E, 2>
    where
        E: Number,
        Rank<R>: Exactly<1>,
    {
        Expr::of(mul::<E>(&spread(&self.into_tree(), 1, 1), &other.into().into_tree()))
    }

    /// The running sum along an axis, in which each position includes itself.
    #[track_caller]
    fn cumulative_sum<const A: usize>(self, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        E: Number,
        Rank<R>: HasAxis<Axis<A>>,
    {
        Expr::of(scan(&self.into_tree(), R, A, Op::Library("cumulative_sum", Routine::scan::<E, false>())))
    }

    /// The running product along an axis.
    #[track_caller]
    fn cumulative_product<const A: usize>(self, _axis: Axis<A>) -> Expr<'a, E, R>
    where
        E: Number,
        Rank<R>: HasAxis<Axis<A>>,
    {
        Expr::of(scan(&self.into_tree(), R, A, Op::Library("cumulative_product", Routine::scan::<E, true>())))
    }
}

for_all_operands!(Products);

fn product_shape(left: &[usize], right: &[usize]) -> Result<Extents, String> {
    let [(left_batch, left_matrix), (right_batch, right_matrix)] =
        [left, right].map(|shape| shape.split_at(shape.len().saturating_sub(2)));
    let refusal = |rule| format!("`matmul` cannot multiply the shapes {left:?} and {right:?}: {rule}");
    let (depth, rows) = left_matrix.split_last().expect("its rank is 1 or more");
    if *depth != right_matrix[0] {
        return Err(refusal("the left needs a column for each row of the right"));
    }
    let batch = broadcast_shape("matmul", [left_batch, right_batch].into_iter());
    let batch = batch.map_err(|_| refusal("the extents of their batches must be equal or 1"))?;
    Ok(batch.iter().chain(rows).chain(&right_matrix[1..]).copied().collect())
}

/// Matrices, broadcast to a batch that is then one axis.
#[track_caller]
fn as_batch<'a>(x: &Tree<'a>, batch: &[usize]) -> Tree<'a> {
    let matrix = &x.node().shape[x.node().shape.len() - 2..];
    let count = batch.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
    x.broadcast(&[batch, matrix].concat()).reshape(&[count, matrix[0], matrix[1]])
}

/// The library scans the rows of a matrix, so the axis goes last, and then back.
#[track_caller]
fn scan<'a>(x: &Tree<'a>, rank: usize, axis: usize, op: Op) -> Tree<'a> {
    let last: Vec<_> = (0..rank).filter(|&other| other != axis).chain([axis]).map(Some).collect();
    let back: Vec<_> = (0..rank).map(|axis| last.iter().position(|&moved| moved == Some(axis))).collect();
    let x = x.arrange("permute", &last, 0);
    let shape = shape_of(&x, rank);
    let rows = x.reshape(&[shape[..rank - 1].iter().product(), shape[rank - 1]]);
    let scanned = Tree::derive(&[&rows], || Ok((op, rows.node().element, rows.node().shape.clone())));
    scanned.reshape(&shape).arrange("permute", &back, 0)
}
