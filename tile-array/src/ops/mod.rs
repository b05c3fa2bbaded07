//! The operations, as methods that build trees. Most are put together from a few kinds of node.

mod elementwise;
mod products;
mod rearrangements;
mod reductions;
mod sources;

pub use elementwise::Elementwise;
pub use products::{Multiplies, Products};
pub use rearrangements::Rearrangements;
pub use reductions::{Norm, Reductions};
pub use sources::Sources;
use tile_core::array::Rank;
use tile_core::expr::untyped::{Extents, Function, Op, Tree};
use tile_core::lang::{Axis, Val, ops};
use tile_core::{Element, Number};

/// A [`Rank`] that has the axis `A`.
#[diagnostic::on_unimplemented(
    message = "an expression of `{Self}` has no `{A}`",
    label = "no such axis",
    note = "name an axis as `Axis::<0>`, counting from 0"
)]
pub trait HasAxis<A> {}

/// The [`Rank`] `R`.
#[diagnostic::on_unimplemented(message = "this needs an expression of rank {R}, but it has `{Self}`")]
pub trait Exactly<const R: usize> {}

#[diagnostic::do_not_recommend]
impl<const R: usize> Exactly<R> for Rank<R> {}

tile_macro::variadic! {
    @for R in 1..=6 { @for A in 0..R {
        #[diagnostic::do_not_recommend]
        impl HasAxis<Axis<~A>> for Rank<~R> {}
    } }
}

/// The shape of a tree of this rank. Whatever is built on one that holds an error keeps that error, so ones will do.
fn shape_of(x: &Tree<'_>, rank: usize) -> Extents {
    x.checked().map_or(Extents::from_elem(1, rank), |node| node.shape.clone())
}

#[track_caller]
fn constant<'a, E: Element>(number: E) -> Tree<'a> {
    Tree::source(Op::Constant(number.to_raw()), E::ELEMENT, &[], None)
}

/// A number that comes from a shape, and so must not be part of the code.
#[track_caller]
fn size<'a, E: Element>(number: E) -> Tree<'a> {
    Tree::source(Op::Size(number.to_raw()), E::ELEMENT, &[], None)
}

#[track_caller]
fn positions<'a, I: Element>(shape: &[usize]) -> Tree<'a> {
    Tree::source(Op::Position, I::ELEMENT, shape, None)
}

#[track_caller]
fn cast<'a, E: Element, T: Element>(x: &Tree<'a>) -> Tree<'a> {
    let function = Function::unary("cast", ops::cast::<T, Val<E>>);
    if E::ELEMENT == T::ELEMENT { x.clone() } else { Tree::apply(function, &[x]) }
}

#[track_caller]
fn select<'a, E: Element>(mask: &Tree<'a>, if_true: &Tree<'a>, if_false: &Tree<'a>) -> Tree<'a> {
    fn select<E: Element>(mask: Val<bool>, if_true: Val<E>, if_false: Val<E>) -> Val<E> {
        ops::select(mask, if_true, if_false)
    }
    Tree::apply(Function::ternary("select", select::<E>), &[mask, if_true, if_false])
}

#[track_caller]
fn equal<'a, E: Element>(x: &Tree<'a>, y: &Tree<'a>) -> Tree<'a> {
    Tree::apply(Function::binary::<E, E, _, _>("eq", ops::eq), &[x, y])
}

macro_rules! arithmetic {
    ($($name:ident = $Trait:ident $sign:literal;)*) => {$(
        #[track_caller]
        pub fn $name<'a, E: Number>(x: &Tree<'a>, y: &Tree<'a>) -> Tree<'a> {
            Tree::apply(Function::binary($sign, <Val<E> as std::ops::$Trait<Val<E>>>::$name), &[x, y])
        }
    )*};
}

arithmetic! {
    add = Add "+";
    sub = Sub "-";
    mul = Mul "*";
    div = Div "/";
    rem = Rem "%";
}
