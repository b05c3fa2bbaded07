//! Reductions. Each is worked out in the element's accumulator and rounded once, and keeps its axes until the end.

use tile_core::array::{OneAbove, Rank};
use tile_core::expr::IntoExpr;
use tile_core::expr::untyped::{AxisSet, Extents, Fold, Function, Op, Tree, broadcast_shape};
use tile_core::lang::ops::{self, Truth};
use tile_core::lang::{Axis, Val};
use tile_core::{Element, Expr, Number, Real};
use tile_ir::Reduction;

use super::{HasAxis, add, cast, constant, div, equal, mul, positions, select, shape_of, size, sub};
use crate::for_all_operands;

/// A measure of a vector's length. A matrix counts as the vector of its elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The sum of the magnitudes.
    L1,
    /// The root of the sum of the squares.
    L2,
    /// The largest magnitude, or 0 if there is none.
    Max,
    /// The `p`th root of the sum of the magnitudes to the power `p`.
    P(f64),
}

/// Each entry becomes a method for the whole array, and one for an axis. `x` is the tree and `over` its axes.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $whole:ident, $along:ident($($name:ident: $Type:ty),*) of $Bound:ident -> $Result:ty = |$x:ident, $over:ident| $tree:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        fn $whole(self $(, $name: $Type)*) -> Expr<'a, $Result, 0>
        where
            E: $Bound,
        {
            let ($x, $over) = (&self.into_tree(), Over { axes: (0..R).collect(), rank: R });
            Expr::of($over.dropped(&$tree))
        }

        #[doc = concat!("[`", stringify!($whole), "`](Self::", stringify!($whole), ") along an axis, which is dropped.")]
        #[track_caller]
        fn $along<const A: usize, const S: usize>(self $(, $name: $Type)*, _axis: Axis<A>) -> Expr<'a, $Result, S>
        where
            E: $Bound,
            Rank<R>: HasAxis<Axis<A>> + OneAbove<S>,
        {
            let ($x, $over) = (&self.into_tree(), Over { axes: AxisSet(1 << A), rank: R });
            Expr::of($over.dropped(&$tree))
        }
    )*};
}

/// Calls a method of [`Over`] that is generic over `f32` and `f64` on the accumulator of the `Real` `E`.
macro_rules! widened {
    ($over:ident.$method:ident($x:expr $(, $argument:expr)*)) => {
        if const { size_of::<E>() == 8 } {
            $over.$method::<f64>($x $(, $argument)*)
        } else {
            cast::<f32, E>(&$over.$method::<f32>(&cast::<E, f32>($x) $(, $argument)*))
        }
    };
}

/// Reductions of a whole array, or `_along` an axis: that of `Axis::<1>` gives a matrix one result for each row.
///
/// A result has the array's own element, so cast narrow integers first. Where an axis is empty, an extreme is an error
/// and a mean is NaN.
pub trait Reductions<'a, E: Element, const R: usize>: IntoExpr<'a, E, Rank = Rank<R>> + Sized {
    reductions! {
        /// The sum.
        sum, sum_along() of Number -> E = |x, over| over.combined::<E>(x, Reduction::Sum);
        /// The product.
        product, product_along() of Number -> E = |x, over| over.combined::<E>(x, Reduction::Product);
        /// The mean.
        mean, mean_along() of Real -> E = |x, over| widened!(over.mean(x, Nans::Kept));
        /// The mean square of the distances from the mean.
        variance, variance_along() of Real -> E = |x, over| widened!(over.variance(x, Nans::Kept));
        /// The largest element. A NaN wins.
        max, max_along() of Number -> E = |x, over| over.combined::<E>(x, Reduction::Max);
        /// The smallest element. A NaN wins.
        min, min_along() of Number -> E = |x, over| over.combined::<E>(x, Reduction::Min);
        /// The row-major position of the first NaN, or else of the first largest element.
        argmax, argmax_along() of Number -> i64 = |x, over| over.position::<E>(x, Reduction::Max, None);
        /// The row-major position of the first NaN, or else of the first smallest element.
        argmin, argmin_along() of Number -> i64 = |x, over| over.position::<E>(x, Reduction::Min, None);

        /// The sum of the elements that are not NaN.
        nan_sum, nan_sum_along() of Real -> E = |x, over| widened!(over.without_nans(x, Reduction::Sum));
        /// The product of the elements that are not NaN.
        nan_product, nan_product_along() of Real -> E = |x, over| widened!(over.without_nans(x, Reduction::Product));
        /// The mean of the elements that are not NaN.
        nan_mean, nan_mean_along() of Real -> E = |x, over| widened!(over.mean(x, Nans::Ignored));
        /// The variance of the elements that are not NaN.
        nan_variance, nan_variance_along() of Real -> E = |x, over| widened!(over.variance(x, Nans::Ignored));
        /// The largest element that is not NaN, or NaN if there is none.
        nan_max, nan_max_along() of Real -> E = |x, over| widened!(over.without_nans(x, Reduction::Max));
        /// The smallest element that is not NaN, or NaN if there is none.
        nan_min, nan_min_along() of Real -> E = |x, over| widened!(over.without_nans(x, Reduction::Min));
        /// The position of the first largest element that is not NaN, or -1 if there is none.
        nan_argmax, nan_argmax_along() of Real -> i64
            = |x, over| over.position::<E>(x, Reduction::Max, Some(&is_nan::<E>(x)));
        /// The position of the first smallest element that is not NaN, or -1 if there is none.
        nan_argmin, nan_argmin_along() of Real -> i64
            = |x, over| over.position::<E>(x, Reduction::Min, Some(&is_nan::<E>(x)));

        /// Whether any element holds.
        any, any_along() of Truth -> bool = |x, over| over.truth(x, Reduction::Max);
        /// Whether every element holds.
        all, all_along() of Truth -> bool = |x, over| over.truth(x, Reduction::Min);
        /// The sum of the products with `other`, whose shape broadcasts with this one.
        dot, dot_along(other: impl Into<Expr<'a, E, R>>) of Number -> E
            = |x, over| cast::<E::Accumulator, E>(&over.dot::<E>(x, &other.into().into_tree()));
        /// A norm of the elements.
        norm, norm_along(kind: Norm) of Real -> E = |x, over| widened!(over.norm(x, kind));
    }
}

for_all_operands!(Reductions);

#[derive(Clone, Copy, PartialEq)]
enum Nans {
    Kept,
    Ignored,
}

#[track_caller]
fn is_nan<'a, E: Real>(x: &Tree<'a>) -> Tree<'a> {
    Tree::apply(Function::unary("is_nan", ops::is_nan::<Val<E>>), &[x])
}

#[track_caller]
fn real<'a, E: Element>(number: f32) -> Tree<'a> {
    Tree::source(Op::Constant(E::ELEMENT.encode(number)), E::ELEMENT, &[], None)
}

/// The axes to reduce, in trees of one rank.
#[derive(Clone, Copy)]
pub(super) struct Over {
    pub axes: AxisSet,
    pub rank: usize,
}

impl Over {
    #[track_caller]
    pub fn dropped<'a>(self, x: &Tree<'a>) -> Tree<'a> {
        let kept: Vec<_> = (0..self.rank).filter(|&axis| !self.axes.has(axis)).map(Some).collect();
        x.arrange("drop axes", &kept, 0)
    }

    /// The extents of the reduced axes, and 1 for the others.
    fn extents(self, x: &Tree<'_>) -> Extents {
        let extent = |(axis, extent)| if self.axes.has(axis) { extent } else { 1 };
        shape_of(x, self.rank).into_iter().enumerate().map(extent).collect()
    }

    fn length(self, x: &Tree<'_>) -> usize {
        self.extents(x).iter().product()
    }

    #[track_caller]
    fn fold<'a>(self, fold: Fold, operands: &[&Tree<'a>]) -> Tree<'a> {
        Tree::derive(operands, || {
            let (from, result) = (&operands[0].node().shape, operands[operands.len() - 1].node().element);
            let needs_one = !matches!(fold, Fold::Value(Reduction::Sum | Reduction::Product));
            if let Some(axis) = self.axes.iter().find(|&axis| needs_one && from[axis] == 0) {
                return Err(format!("there is no `{fold}` along axis {axis} of {from:?}, as that axis is empty"));
            }
            let shape = (0..self.rank).map(|axis| if self.axes.has(axis) { 1 } else { from[axis] });
            Ok((Op::Reduce(fold, self.axes), result, shape.collect()))
        })
    }

    #[track_caller]
    fn sum<'a>(self, x: &Tree<'a>) -> Tree<'a> {
        self.fold(Fold::Value(Reduction::Sum), &[x])
    }

    #[track_caller]
    fn combined<'a, E: Number>(self, x: &Tree<'a>, reduction: Reduction) -> Tree<'a> {
        cast::<E::Accumulator, E>(&self.fold(Fold::Value(reduction), &[&cast::<E, E::Accumulator>(x)]))
    }

    /// In the accumulator.
    #[track_caller]
    pub fn dot<'a, E: tile_core::Factor>(self, x: &Tree<'a>, y: &Tree<'a>) -> Tree<'a> {
        if let (Ok(x), Ok(y)) = (x.checked(), y.checked())
            && let Err(message) = broadcast_shape("dot", [&x.shape[..], &y.shape[..]].into_iter())
        {
            return Tree::refusal(message);
        }
        self.sum(&mul::<E::Accumulator>(&cast::<E, E::Accumulator>(x), &cast::<E, E::Accumulator>(y)))
    }

    #[track_caller]
    fn truth<'a>(self, x: &Tree<'a>, extreme: Reduction) -> Tree<'a> {
        // With no elements, `any` is the empty sum and `all` the empty product.
        let empty = if extreme == Reduction::Max { Reduction::Sum } else { Reduction::Product };
        let reduction = if self.length(x) == 0 { empty } else { extreme };
        cast::<i32, bool>(&self.fold(Fold::Value(reduction), &[&cast::<bool, i32>(x)]))
    }

    #[track_caller]
    fn without_nans<'a, A: Real>(self, x: &Tree<'a>, reduction: Reduction) -> Tree<'a> {
        let (nans, identity) = (is_nan::<A>(x), real::<A>(reduction.identity()));
        let combined = self.fold(Fold::Value(reduction), &[&select::<A>(&nans, &identity, x)]);
        match reduction {
            Reduction::Product => combined,
            // The identity is -0, and the sum of no numbers is 0.
            Reduction::Sum => add::<A>(&combined, &real::<A>(0.0)),
            Reduction::Min | Reduction::Max => {
                select::<A>(&self.truth(&nans, Reduction::Min), &real::<A>(f32::NAN), &combined)
            }
        }
    }

    /// The sum of `terms` over the number of elements of `x`.
    #[track_caller]
    fn average<'a, A: Real>(self, terms: &Tree<'a>, x: &Tree<'a>, nans: Nans) -> Tree<'a> {
        let length = size(self.length(x) as i64);
        let (terms, count) = match nans {
            Nans::Kept => (terms.clone(), length),
            Nans::Ignored => {
                let nans = is_nan::<A>(x);
                (select::<A>(&nans, &real::<A>(0.0), terms), sub::<i64>(&length, &self.sum(&cast::<bool, i64>(&nans))))
            }
        };
        div::<A>(&self.sum(&terms), &cast::<i64, A>(&count))
    }

    #[track_caller]
    fn mean<'a, A: Real>(self, x: &Tree<'a>, nans: Nans) -> Tree<'a> {
        self.average::<A>(x, x, nans)
    }

    /// Two passes, since the mean square less the square of the mean can lose every digit.
    #[track_caller]
    fn variance<'a, A: Real>(self, x: &Tree<'a>, nans: Nans) -> Tree<'a> {
        let distance = sub::<A>(x, &self.mean::<A>(x, nans));
        self.average::<A>(&mul::<A>(&distance, &distance), x, nans)
    }

    #[track_caller]
    fn norm<'a, A: Real>(self, x: &Tree<'a>, kind: Norm) -> Tree<'a> {
        let magnitudes = Tree::apply(Function::unary("abs", ops::abs::<Val<A>>), &[x]);
        let power = Function::binary::<A, A, A, _>("powf", ops::powf);
        match kind {
            Norm::Max | Norm::P(f64::INFINITY) if self.length(x) > 0 => {
                self.fold(Fold::Value(Reduction::Max), &[&magnitudes])
            }
            Norm::L1 | Norm::Max | Norm::P(f64::INFINITY) => self.sum(&magnitudes),
            Norm::L2 => Tree::apply(Function::unary("sqrt", ops::sqrt::<Val<A>>), &[&self.sum(&mul::<A>(x, x))]),
            Norm::P(p) if p > 0.0 => {
                let [p, root] = [p, 1.0 / p].map(|exponent| cast::<f64, A>(&exponent.into_tree()));
                Tree::apply(power, &[&self.sum(&Tree::apply(power, &[&magnitudes, &p])), &root])
            }
            Norm::P(p) => Tree::refusal(format!("a norm's `p` must be above 0, not {p}")),
        }
    }

    #[track_caller]
    fn position<'a, E: Number>(self, x: &Tree<'a>, extreme: Reduction, ignored: Option<&Tree<'a>>) -> Tree<'a> {
        let x = cast::<E, E::Accumulator>(x);
        let x = match ignored {
            Some(ignored) => select::<E::Accumulator>(ignored, &real::<E::Accumulator>(extreme.identity()), &x),
            None => x,
        };
        match self.length(&x) <= i32::MAX as usize {
            true => self.first_position(&x, extreme, ignored, i32::MAX),
            false => self.first_position(&x, extreme, ignored, i64::MAX),
        }
    }

    #[track_caller]
    fn first_position<'a, I: Element>(
        self,
        x: &Tree<'a>,
        extreme: Reduction,
        ignored: Option<&Tree<'a>>,
        nowhere: I,
    ) -> Tree<'a> {
        let (positions, nowhere) = (positions::<I>(&self.extents(x)), constant(nowhere));
        let Some(ignored) = ignored else {
            return cast::<I, i64>(&self.fold(Fold::Position(extreme), &[x, &positions]));
        };
        let first = self.fold(Fold::Position(extreme), &[x, &select::<I>(ignored, &nowhere, &positions)]);
        select::<i64>(&equal::<I>(&first, &nowhere), &constant(-1i64), &cast::<I, i64>(&first))
    }
}
