//! The element-wise functions, each of which is the kernel language's own.

use tile_core::array::Rank;
use tile_core::expr::untyped::{Function, Tree};
use tile_core::expr::{Broadcast, IntoExpr, Joined, Ranked};
use tile_core::lang::Val;
use tile_core::lang::ops::{self, Truth};
use tile_core::{Element, Expr, Float, Integer, Number, Real};

use super::{cast, constant, select};
use crate::for_all_operands;

macro_rules! unary {
    ($($Bound:ident -> $Result:ty: $($name:ident)*;)*) => {$($(
        #[doc = concat!("[`", stringify!($name), "`](ops::", stringify!($name), ") of each element.")]
        #[track_caller]
        fn $name(self) -> Expr<'a, $Result, R>
        where
            E: $Bound,
        {
            Expr::of(Tree::apply(Function::unary(stringify!($name), ops::$name::<Val<E>>), &[&self.into_tree()]))
        }
    )*)*};
}

macro_rules! binary {
    ($($Bound:ident -> $Result:ty: $($name:ident = $op:ident),*;)*) => {$($(
        #[doc = concat!("[`", stringify!($op), "`](ops::", stringify!($op), ") of each pair of elements.")]
        #[track_caller]
        fn $name<X: IntoExpr<'a, E>>(self, other: X) -> Joined<'a, $Result, Rank<R>, X::Rank>
        where
            E: $Bound,
            Rank<R>: Broadcast<X::Rank>,
        {
            let function = Function::binary::<E, E, $Result, _>(stringify!($name), ops::$op);
            Higher::<Rank<R>, X::Rank>::of(Tree::apply(function, &[&self.into_tree(), &other.into_tree()]))
        }
    )*)*};
}

macro_rules! ternary {
    ($($name:ident($second:ident, $third:ident)),*) => {$(
        #[doc = concat!("[`", stringify!($name), "`](ops::", stringify!($name), ") of each three elements.")]
        #[track_caller]
        fn $name<X: IntoExpr<'a, E>, Y: IntoExpr<'a, E>>(
            self,
            $second: X,
            $third: Y,
        ) -> Joined<'a, E, Higher<Rank<R>, X::Rank>, Y::Rank>
        where
            E: Number,
            Rank<R>: Broadcast<X::Rank, Rank: Broadcast<Y::Rank>>,
        {
            let function = Function::ternary::<E, E, E, E, _>(stringify!($name), ops::$name);
            let tree = Tree::apply(function, &[&self.into_tree(), &$second.into_tree(), &$third.into_tree()]);
            Higher::<Higher<Rank<R>, X::Rank>, Y::Rank>::of(tree)
        }
    )*};
}

type Higher<A, B> = <A as Broadcast<B>>::Rank;

/// The exponents that the language multiplies out.
const SMALL_POWERS: std::ops::RangeInclusive<i32> = -1..=16;

/// Functions of each element, with the numerics that they have in a kernel. Operands broadcast as in NumPy.
#[allow(clippy::wrong_self_convention, reason = "`self` is a reference or a view")]
pub trait Elementwise<'a, E: Element, const R: usize>: IntoExpr<'a, E, Rank = Rank<R>> + Sized {
    /// This array or view as an expression.
    #[track_caller]
    fn expr(self) -> Expr<'a, E, R> {
        Expr::of(self.into_tree())
    }

    unary! {
        Number -> E: abs;
        Integer -> E: reverse_bits;
        Integer -> u32: count_ones leading_zeros trailing_zeros;
        Real -> bool: is_nan is_finite;
        Real -> E: floor ceil trunc round round_ties_even sqrt recip rsqrt exp exp2 exp_m1 ln log2 log10 ln_1p
            sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf;
        Float -> E: fast_recip fast_rsqrt fast_exp fast_exp2 fast_log2 fast_tanh fast_sin fast_cos;
    }

    binary! {
        Element -> bool: eq = eq, ne = ne;
        Number -> bool: lt = lt, le = le, gt = gt, ge = ge;
        Number -> E: maximum = max, minimum = min;
        Integer -> E: div_ceil = div_ceil, mul_high = mul_high;
        Real -> E: powf = powf, atan2 = atan2, copysign = copysign;
    }

    ternary!(mul_add(factor, term), clamp(least, most));

    /// [`powi`](ops::powi) of each element. An exponent from -1 to 16 is multiplied out, and so is part of the code.
    #[track_caller]
    fn powi(self, exponent: i32) -> Expr<'a, E, R>
    where
        E: Real,
    {
        let exponent = if SMALL_POWERS.contains(&exponent) { constant(exponent) } else { exponent.into_tree() };
        Expr::of(Tree::apply(Function::binary::<E, i32, E, _>("powi", ops::powi), &[&self.into_tree(), &exponent]))
    }

    /// Each integer to a power, which wraps as [`i32::wrapping_pow`] does.
    #[track_caller]
    fn pow<X: IntoExpr<'a, u32>>(self, exponent: X) -> Joined<'a, E, Rank<R>, X::Rank>
    where
        E: Integer,
        Rank<R>: Broadcast<X::Rank>,
    {
        let tree = Tree::apply(Function::binary("pow", whole_power::<E>), &[&self.into_tree(), &exponent.into_tree()]);
        Higher::<Rank<R>, X::Rank>::of(tree)
    }

    /// Each element converted by [`cast`](ops::cast).
    #[track_caller]
    fn cast<T: Element>(self) -> Expr<'a, T, R> {
        Expr::of(cast::<E, T>(&self.into_tree()))
    }

    /// Each element's bits, read as another type of the same size.
    #[track_caller]
    fn bitcast<T: Element>(self) -> Expr<'a, T, R> {
        Expr::of(Tree::apply(Function::unary("bitcast", ops::bitcast::<T, Val<E>>), &[&self.into_tree()]))
    }

    /// `if_true` where this mask holds, and `if_false` elsewhere.
    #[track_caller]
    fn select<T: Element, X: IntoExpr<'a, T>, Y: IntoExpr<'a, T>>(
        self,
        if_true: X,
        if_false: Y,
    ) -> Joined<'a, T, Higher<Rank<R>, X::Rank>, Y::Rank>
    where
        E: Truth,
        Rank<R>: Broadcast<X::Rank, Rank: Broadcast<Y::Rank>>,
    {
        let tree = select::<T>(&self.into_tree(), &if_true.into_tree(), &if_false.into_tree());
        Higher::<Higher<Rank<R>, X::Rank>, Y::Rank>::of(tree)
    }

    /// Your own function of each element, such as a `#[device]` one. It may compute and branch, but not loop, load or
    /// assert. It is traced once, so a closure that captures anything fails to build.
    #[track_caller]
    fn map<T: Element, F: Fn(Val<E>) -> Val<T> + Sync + 'static>(self, function: F) -> Expr<'a, T, R> {
        const { captures_nothing(size_of::<F>()) };
        Expr::of(Tree::apply(Function::unary("map", function), &[&self.into_tree()]))
    }

    /// As [`map`](Self::map), for each pair of elements.
    #[track_caller]
    fn zip_map<O: Element, T: Element, X: IntoExpr<'a, O>, F: Fn(Val<E>, Val<O>) -> Val<T> + Sync + 'static>(
        self,
        other: X,
        function: F,
    ) -> Joined<'a, T, Rank<R>, X::Rank>
    where
        Rank<R>: Broadcast<X::Rank>,
    {
        const { captures_nothing(size_of::<F>()) };
        let tree = Tree::apply(Function::binary("zip_map", function), &[&self.into_tree(), &other.into_tree()]);
        Higher::<Rank<R>, X::Rank>::of(tree)
    }
}

for_all_operands!(Elementwise);

const fn captures_nothing(bytes: usize) {
    assert!(bytes == 0, "a mapped function is compiled once, so it cannot capture; pass the value to `zip_map`");
}

/// Squares and multiplies, from the exponent's highest bit.
fn whole_power<E: Integer>(base: Val<E>, exponent: Val<u32>) -> Val<E> {
    let one = ops::cast::<E, _>(ops::val(1));
    let step = |power: Val<E>, bit: u32| power * power * ops::select(ops::ne(exponent & 1 << bit, 0), base, one);
    (0..u32::BITS).rev().fold(one, step)
}
