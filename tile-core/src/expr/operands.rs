//! What can stand in an expression, and the rank that two such operands give.

use super::Expr;
use super::tree::{Op, Tree};
use crate::array::Rank;
use crate::{Array, ArrayCell, ArrayView, ArrayViewMut, Element};

/// An operand of an expression that holds `E`: an [`Expr`], `&array`, a view, a cell or a plain `E`.
#[diagnostic::on_unimplemented(
    message = "expected an array expression of `{E}`, or a plain `{E}`, but found `{Self}`",
    label = "the element differs, or this is no array",
    note = "elements never convert by themselves: use `cast`; and write `&array`, as an expression borrows its arrays"
)]
pub trait IntoExpr<'a, E> {
    /// A [`Rank`], or [`Plain`] for a number on the host.
    type Rank: Ranked;

    #[doc(hidden)]
    #[track_caller]
    fn into_tree(self) -> Tree<'a>;
}

/// The rank of a number on the host. It is 0, but generic code can join it with any other.
pub struct Plain;

/// A [`Rank`], or [`Plain`].
pub trait Ranked {
    /// The expression of this rank.
    type Expr<'a, E: Element>;

    #[doc(hidden)]
    fn of<E: Element>(tree: Tree<'_>) -> Self::Expr<'_, E>;
}

/// Gives the higher of two ranks, to which the other broadcasts.
#[diagnostic::on_unimplemented(
    message = "rustc cannot tell which of `{Self}` and `{Other}` is higher",
    note = "in generic code, `broadcast` one operand to the other's shape"
)]
pub trait Broadcast<Other> {
    /// That rank.
    type Rank: Ranked;
}

/// The expression of `E` that operands of the ranks `A` and `B` give.
pub type Joined<'a, E, A, B> = <<A as Broadcast<B>>::Rank as Ranked>::Expr<'a, E>;

/// A rank that is at least `Source`, so that an array of it can be assigned an expression of that.
#[diagnostic::on_unimplemented(
    message = "an array of `{Self}` cannot be assigned an expression of `{Source}`",
    label = "this has more axes than its destination",
    note = "reduce, index or reshape the expression"
)]
pub trait Holds<Source> {}

impl<const R: usize> Ranked for Rank<R> {
    type Expr<'a, E: Element> = Expr<'a, E, R>;

    fn of<E: Element>(tree: Tree<'_>) -> Expr<'_, E, R> {
        Expr::of(tree)
    }
}

impl Ranked for Plain {
    type Expr<'a, E: Element> = Expr<'a, E, 0>;

    fn of<E: Element>(tree: Tree<'_>) -> Expr<'_, E, 0> {
        Expr::of(tree)
    }
}

macro_rules! joins {
    ($([$($generics:tt)*] $High:ty, $Low:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Broadcast<$Low> for $High {
            type Rank = $High;
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Holds<$Low> for $High {}
    )*};
}

macro_rules! joins_both_ways {
    ([$($generics:tt)*] $High:ty, $Low:ty) => {
        joins!([$($generics)*] $High, $Low;);

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Broadcast<$High> for $Low {
            type Rank = $High;
        }
    };
}

joins!([const R: usize] Rank<R>, Rank<R>; [] Plain, Plain;);
joins_both_ways!([const R: usize] Rank<R>, Plain);
tile_macro::variadic! {
    @for HIGH in 1..=6 { @for LOW in 0..HIGH { joins_both_ways!([] Rank<~HIGH>, Rank<~LOW>); } }
}

#[diagnostic::do_not_recommend]
impl<'a, E: Element> IntoExpr<'a, E> for E {
    type Rank = Plain;

    fn into_tree(self) -> Tree<'a> {
        Tree::source(Op::Scalar(self.to_raw()), E::ELEMENT, &[], None)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, E: Element, const R: usize> IntoExpr<'a, E> for Expr<'a, E, R> {
    type Rank = Rank<R>;

    fn into_tree(self) -> Tree<'a> {
        self.tree
    }
}

impl<E: Element> From<E> for Expr<'_, E, 0> {
    #[track_caller]
    fn from(number: E) -> Self {
        Expr::of(number.into_tree())
    }
}

macro_rules! operands {
    ($($Operand:ty => |$operand:ident| $tree:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, E: Element, const R: usize> IntoExpr<'a, E> for $Operand {
            type Rank = Rank<R>;

            fn into_tree(self) -> Tree<'a> {
                let $operand = self;
                $tree
            }
        }

        impl<'a, E: Element, const R: usize> From<$Operand> for Expr<'a, E, R> {
            #[track_caller]
            fn from(operand: $Operand) -> Self {
                Expr::of(operand.into_tree())
            }
        }
    )*};
}

operands! {
    &Expr<'a, E, R> => |expr| expr.tree.clone();
    &'a Array<E, R> => |array| array.view().into_tree();
    ArrayView<'a, E, R> => |view| Tree::array(view.into());
    &ArrayView<'a, E, R> => |view| (*view).into_tree();
    &'a ArrayViewMut<'_, E, R> => |view| view.view().into_tree();
    ArrayCell<'a, E, R> => |cell| Tree::array(cell.untyped());
}
