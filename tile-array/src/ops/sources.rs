//! Expressions that read no memory.

use tile_core::expr::IntoExpr;
use tile_core::expr::untyped::{Function, Op, Tree};
use tile_core::lang::{Val, ops};
use tile_core::{Device, Element, Expr, Integer, Number, Real};

use super::rearrangements::on_diagonal;
use super::{cast, size};

macro_rules! random {
    ($($name:ident of $Bound:ident),*) => {$(
        #[doc = concat!("[`", stringify!($name), "`](ops::", stringify!($name), ") of each row-major position.")]
        /// In a graph, keep a seed that changes in an array.
        #[track_caller]
        fn $name<E: $Bound, const R: usize>(self, shape: [usize; R], seed: impl Into<Expr<'a, u64, 0>>) -> Expr<'a, E, R> {
            fn draw<E: $Bound>(position: Val<i64>, seed: Val<u64>) -> Val<E> {
                ops::$name(position, seed)
            }
            let positions = source::<i64, R>(self.into(), Op::Position, shape);
            Expr::of(Tree::apply(Function::binary(stringify!($name), draw::<E>), &[&positions, &seed.into().into_tree()]))
        }
    )*};
}

/// Expressions that a device makes from nothing. They take no memory unless they are evaluated by themselves.
pub trait Sources<'a>: Into<&'a Device> {
    /// One value everywhere.
    #[track_caller]
    fn full<E: Element, const R: usize>(self, shape: [usize; R], value: E) -> Expr<'a, E, R> {
        Expr::of(source::<E, R>(self.into(), Op::Scalar(value.to_raw()), shape))
    }

    /// 0, 1, 2 and so on, `count` in all. Scale and offset it for any other range.
    #[track_caller]
    fn arange<E: Number>(self, count: usize) -> Expr<'a, E, 1> {
        Expr::of(cast::<i32, E>(&source::<i32, 1>(self.into(), Op::Position, [count])))
    }

    /// `count` evenly spaced numbers, of which the first is `start` and the last is `end`.
    #[track_caller]
    fn linspace<E: Real>(self, start: E, end: E, count: usize) -> Expr<'a, E, 1> {
        fn between<A: Number>(share: Val<A>, start: Val<A>, end: Val<A>) -> Val<A> {
            ops::mul_add(share, end, ops::mul_add(-share, start, start))
        }
        let steps = cast::<i64, E::Accumulator>(&size(count.max(2) as i64 - 1));
        let share = super::div::<E::Accumulator>(&self.arange::<E::Accumulator>(count).into_tree(), &steps);
        let [start, end] = [start, end].map(|bound| cast::<E, E::Accumulator>(&IntoExpr::<E>::into_tree(bound)));
        let function = Function::ternary("between", between::<E::Accumulator>);
        Expr::of(cast::<E::Accumulator, E>(&Tree::apply(function, &[&share, &start, &end])))
    }

    /// The identity matrix.
    #[track_caller]
    fn identity<E: Element>(self, side: usize) -> Expr<'a, E, 2> {
        let [one, zero] = [1.0, 0.0].map(|number| Op::Constant(E::ELEMENT.encode(number)));
        let (one, zero) = (source::<E, 0>(self.into(), one, []), Tree::source(zero, E::ELEMENT, &[], None));
        Expr::of(super::select::<E>(&on_diagonal([side, side], 0), &one, &zero))
    }

    random!(random_uniform of Real, random_normal of Real, random_bits of Integer);
}

impl<'a> Sources<'a> for &'a Device {}

#[track_caller]
fn source<E: Element, const R: usize>(device: &Device, op: Op, shape: [usize; R]) -> Tree<'_> {
    const { assert!(R <= tile_ir::MAX_RANK, "an array has at most 6 axes") };
    Tree::source(op, E::ELEMENT, &shape, Some(device))
}
