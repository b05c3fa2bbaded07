//! Rust's operators on expressions, arrays and views. Comparisons are methods, since their traits can only give `bool`.

use std::ops;

use half::{bf16, f16};

use super::function::Function;
use super::tree::Tree;
use super::{Broadcast, Expr, Holds, IntoExpr, Joined, Ranked};
use crate::array::Rank;
use crate::lang::Val;
use crate::{Array, ArrayCell, ArrayView, ArrayViewMut, Bits, Integer, Number};

/// Calls a macro with each kind of operand that holds `$E`, after its own arguments.
macro_rules! for_operands {
    ($then:ident, $E:ty, $($arguments:tt)*) => {
        $then!($($arguments)* Expr<'a, $E, R>);
        $then!($($arguments)* &Expr<'a, $E, R>);
        $then!($($arguments)* &'a Array<$E, R>);
        $then!($($arguments)* ArrayView<'a, $E, R>);
        $then!($($arguments)* &ArrayView<'a, $E, R>);
        $then!($($arguments)* &'a ArrayViewMut<'_, $E, R>);
        $then!($($arguments)* ArrayCell<'a, $E, R>);
    };
}

macro_rules! unary {
    ($Trait:ident::$name:ident, $sign:literal of $Bound:ident, $Operand:ty) => {
        impl<'a, E: $Bound, const R: usize> ops::$Trait for $Operand {
            type Output = Expr<'a, E, R>;

            #[track_caller]
            fn $name(self) -> Self::Output {
                Expr::of(Tree::apply(Function::unary($sign, <Val<E> as ops::$Trait>::$name), &[&self.into_tree()]))
            }
        }
    };
}

macro_rules! binary {
    ($Trait:ident::$name:ident of $Bound:ident, $Left:ty) => {
        impl<'a, E: $Bound, X: IntoExpr<'a, E>, const R: usize> ops::$Trait<X> for $Left
        where
            Rank<R>: Broadcast<X::Rank>,
        {
            type Output = Joined<'a, E, Rank<R>, X::Rank>;

            #[track_caller]
            fn $name(self, right: X) -> Self::Output {
                let tree = Tree::apply($name::<E>(), &[&self.into_tree(), &right.into_tree()]);
                <Rank<R> as Broadcast<X::Rank>>::Rank::of(tree)
            }
        }
    };
}

/// Coherence allows a foreign type on the left only by name.
macro_rules! plain_on_the_left {
    ($Trait:ident::$name:ident, $plain:ty, $Right:ty) => {
        #[diagnostic::do_not_recommend]
        impl<'a, const R: usize> ops::$Trait<$Right> for $plain {
            type Output = Expr<'a, $plain, R>;

            #[inline]
            #[track_caller]
            fn $name(self, right: $Right) -> Self::Output {
                Expr::of(Tree::apply($name::<$plain>(), &[&self.into_tree(), &right.into_tree()]))
            }
        }
    };
}

macro_rules! binary_operators {
    ($($Bound:ident $plain:tt: $($Trait:ident::$name:ident $Assign:ident::$assign:ident $sign:literal),*;)*) => {$($(
        #[track_caller]
        fn $name<E: $Bound>() -> Function {
            Function::binary($sign, <Val<E> as ops::$Trait<Val<E>>>::$name)
        }

        /// Makes the expression a longer one. It writes no array.
        impl<'a, E: $Bound, X: IntoExpr<'a, E>, const R: usize> ops::$Assign<X> for Expr<'a, E, R>
        where
            Rank<R>: Holds<X::Rank>,
        {
            #[track_caller]
            fn $assign(&mut self, right: X) {
                self.tree = Tree::apply($name::<E>(), &[&self.tree, &right.into_tree()]);
            }
        }

        for_operands!(binary, E, $Trait::$name of $Bound,);
        binary_operators!(plain $Trait::$name $plain);
    )*)*};
    (plain $Trait:ident::$name:ident [$($plain:ty),*]) => {
        $(for_operands!(plain_on_the_left, $plain, $Trait::$name, $plain,);)*
    };
}

for_operands!(unary, E, Neg::neg, "-" of Number,);
for_operands!(unary, E, Not::not, "!" of Bits,);

binary_operators! {
    Number [i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64]:
        Add::add AddAssign::add_assign "+", Sub::sub SubAssign::sub_assign "-", Mul::mul MulAssign::mul_assign "*",
        Div::div DivAssign::div_assign "/", Rem::rem RemAssign::rem_assign "%";
    Integer [i8, u8, i16, u16, i32, u32, i64, u64]:
        Shl::shl ShlAssign::shl_assign "<<", Shr::shr ShrAssign::shr_assign ">>";
    Bits [bool, i8, u8, i16, u16, i32, u32, i64, u64]:
        BitAnd::bitand BitAndAssign::bitand_assign "&", BitOr::bitor BitOrAssign::bitor_assign "|",
        BitXor::bitxor BitXorAssign::bitxor_assign "^";
}
