//! Evaluations of one statement, as methods.

use tile_core::array::Rank;
use tile_core::expr::{Holds, IntoExpr};
use tile_core::{Array, ArrayCell, ArrayViewMut, Element, Error, Expr, Number};

use crate::{Evaluation, Exactly, Explanation, for_all_operands};

/// Runs an expression by itself. An [`Evaluation`] takes options, and several statements.
pub trait Evaluate<'a, E: Element, const R: usize>: Into<Expr<'a, E, R>> {
    /// Queues the expression's kernels, and gives the new row-major array that they fill. It does not wait.
    #[track_caller]
    fn eval(self) -> Result<Array<E, R>, Error> {
        Evaluation::sequential().eval(self)
    }

    /// Evaluates an expression of rank 0, waits, and gives its number.
    #[track_caller]
    fn item(self) -> Result<E, Error>
    where
        Rank<R>: Exactly<0>,
    {
        Ok(self.eval()?.to_vec()?[0])
    }

    /// Describes the kernels that [`eval`](Self::eval) would queue.
    #[track_caller]
    fn explain(self) -> Result<Explanation, Error> {
        Evaluation::sequential().with_result(self.into().into_tree()).explain()
    }
}

for_all_operands!(Evaluate);

/// Writes an expression into an array, a mutable view or a cell. It is broadcast to their shape.
///
/// Each call queues its kernels and does not wait. If extents disagree, it writes nothing.
pub trait Assign<'a, E: Element, const R: usize>: Into<ArrayCell<'a, E, R>> {
    /// `self = value`.
    #[track_caller]
    fn assign<X: IntoExpr<'a, E>>(self, value: X) -> Result<(), Error>
    where
        Rank<R>: Holds<X::Rank>,
    {
        Evaluation::sequential().assign(self, value).launch()
    }

    /// `self += value`.
    #[track_caller]
    fn assign_add<X: IntoExpr<'a, E>>(self, value: X) -> Result<(), Error>
    where
        E: Number,
        Rank<R>: Holds<X::Rank>,
    {
        Evaluation::sequential().assign_add(self, value).launch()
    }

    /// `self -= value`.
    #[track_caller]
    fn assign_sub<X: IntoExpr<'a, E>>(self, value: X) -> Result<(), Error>
    where
        E: Number,
        Rank<R>: Holds<X::Rank>,
    {
        Evaluation::sequential().assign_sub(self, value).launch()
    }

    /// `self = change(self)`. Wherever the expression reads the array, it sees the old elements.
    #[track_caller]
    fn update<X: IntoExpr<'a, E>>(self, change: impl FnOnce(ArrayCell<'a, E, R>) -> X) -> Result<(), Error>
    where
        Rank<R>: Holds<X::Rank>,
    {
        let cell = self.into();
        cell.assign(change(cell))
    }
}

impl<'a, E: Element, const R: usize> Assign<'a, E, R> for &'a mut Array<E, R> {}
impl<'a, E: Element, const R: usize> Assign<'a, E, R> for &'a mut ArrayViewMut<'_, E, R> {}
impl<'a, E: Element, const R: usize> Assign<'a, E, R> for ArrayCell<'a, E, R> {}
