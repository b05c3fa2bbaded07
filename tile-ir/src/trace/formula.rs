//! Lets an op that is made of other element-wise ops be written as a formula, with operators and literals.

use std::cell::RefCell;
use std::ops;

use super::KernelBuilder;
use crate::{BinaryOp, Comparison, Element, FloatMode, Rounding, Type, UnaryOp, Value};

/// A tile within a formula. Using it records ops.
#[derive(Clone, Copy)]
pub(super) struct Expr<'a> {
    builder: &'a RefCell<KernelBuilder>,
    value: Value,
}

impl KernelBuilder {
    /// Records what `formula` does with `operands`.
    pub(super) fn formula<const N: usize>(
        &mut self,
        operands: [Value; N],
        formula: impl for<'a> FnOnce([Expr<'a>; N]) -> Expr<'a>,
    ) -> Value {
        self.formulas(operands, |operands| [formula(operands)])[0]
    }

    /// [`KernelBuilder::formula`] with several results.
    pub(super) fn formulas<const N: usize, const M: usize>(
        &mut self,
        operands: [Value; N],
        formula: impl for<'a> FnOnce([Expr<'a>; N]) -> [Expr<'a>; M],
    ) -> [Value; M] {
        let builder = RefCell::new(std::mem::replace(self, KernelBuilder::new("")));
        let results = formula(operands.map(|value| Expr { builder: &builder, value })).map(|result| result.value);
        *self = builder.into_inner();
        results
    }

    /// [`KernelBuilder::formula`] in the operands' accumulators. The result is cast to the first operand's element.
    pub(super) fn widened_formula<const N: usize>(
        &mut self,
        operands: [Value; N],
        formula: impl for<'a> FnOnce([Expr<'a>; N]) -> Expr<'a>,
    ) -> Value {
        self.formula(operands, |operands| {
            formula(operands.map(|x| x.cast(x.element().accumulator()))).cast(operands[0].element())
        })
    }
}

/// A tile, or a literal that takes the element of the tile that it meets.
pub(super) trait Term<'a>: Copy {
    fn beside(self, other: Expr<'a>) -> Expr<'a>;
}

impl<'a> Term<'a> for Expr<'a> {
    fn beside(self, _: Expr<'a>) -> Expr<'a> {
        self
    }
}

impl<'a> Term<'a> for f64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        let element = other.element();
        let bits = if element == Element::F64 { self.to_bits() } else { element.encode(self as f32) };
        other.record(|builder| builder.constant(Type::scalar(element), bits))
    }
}

impl<'a> Term<'a> for i64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.integer(other.element(), self)
    }
}

macro_rules! comparisons {
    ($($name:ident $Comparison:ident)*) => {$(
        pub fn $name(self, other: impl Term<'a>) -> Expr<'a> {
            let other = self.like(other);
            self.record(|builder| builder.compare(Comparison::$Comparison, self.value, other.value))
        }
    )*};
}

impl<'a> Expr<'a> {
    fn record(self, op: impl FnOnce(&mut KernelBuilder) -> Value) -> Expr<'a> {
        Expr { value: op(&mut self.builder.borrow_mut()), ..self }
    }

    pub fn element(self) -> Element {
        self.builder.borrow().type_of(self.value).element
    }

    /// `term` with this tile's element.
    pub fn like(self, term: impl Term<'a>) -> Expr<'a> {
        term.beside(self)
    }

    /// A constant of any integer type, in the same formula.
    pub fn integer(self, element: Element, number: i64) -> Expr<'a> {
        self.record(|builder| builder.integer(element, number.into()))
    }

    pub fn unary(self, op: UnaryOp) -> Expr<'a> {
        self.record(|builder| builder.unary(op, self.value))
    }

    pub fn binary(self, op: BinaryOp, other: impl Term<'a>) -> Expr<'a> {
        let other = self.like(other);
        self.record(|builder| builder.binary(op, self.value, other.value))
    }

    pub fn fma(self, factor: impl Term<'a>, addend: impl Term<'a>) -> Expr<'a> {
        self.fma_in(FloatMode::DEFAULT, self.like(factor), self.like(addend))
    }

    pub fn fma_in(self, mode: FloatMode, factor: Expr<'a>, addend: Expr<'a>) -> Expr<'a> {
        self.record(|builder| builder.mul_add(mode, self.value, factor.value, addend.value))
    }

    comparisons!(eq Eq ne Ne lt Lt gt Gt ge Ge);

    /// `chosen` where `mask` holds, and this tile elsewhere.
    pub fn unless(self, mask: Expr<'a>, chosen: impl Term<'a>) -> Expr<'a> {
        let chosen = self.like(chosen);
        self.record(|builder| builder.select(mask.value, chosen.value, self.value))
    }

    /// [`Expr::unless`] for a mask that seldom holds, so that a device may skip the work of `chosen`.
    pub fn unless_rarely(self, mask: Expr<'a>, chosen: impl FnOnce() -> Expr<'a>) -> Expr<'a> {
        // The interpreter can leave out only what comes after the mask.
        let mask = mask.unary(UnaryOp::Unlikely);
        self.unless(mask, chosen())
    }

    pub fn cast(self, element: Element) -> Expr<'a> {
        self.record(|builder| builder.cast(self.value, element))
    }

    pub fn bitcast(self, element: Element) -> Expr<'a> {
        self.record(|builder| builder.bitcast(self.value, element))
    }

    /// The same bits, as a signed integer.
    pub fn bits(self) -> Expr<'a> {
        self.bitcast(self.element().signed())
    }

    pub fn abs(self) -> Expr<'a> {
        self.unary(UnaryOp::Abs)
    }

    pub fn sqrt(self) -> Expr<'a> {
        self.unary(UnaryOp::Sqrt(FloatMode::DEFAULT))
    }

    pub fn trunc(self) -> Expr<'a> {
        self.unary(UnaryOp::Round(Rounding::Zero))
    }

    pub fn min(self, other: impl Term<'a>) -> Expr<'a> {
        self.binary(BinaryOp::Min, other)
    }

    pub fn max(self, other: impl Term<'a>) -> Expr<'a> {
        self.binary(BinaryOp::Max, other)
    }

    /// Unlike `min` and `max`, this keeps a NaN.
    pub fn clamp(self, least: impl Term<'a>, most: impl Term<'a>) -> Expr<'a> {
        if self.element().is_integer() {
            return self.max(least).min(most);
        }
        let raised = self.unless(self.lt(least), least);
        raised.unless(raised.gt(most), most)
    }

    /// This float, negated where the sign bit of `other`, a number of the same size, is set.
    pub fn times_sign_of(self, other: Expr<'a>) -> Expr<'a> {
        let sign = other.bits() & (1 << (self.element().bits() - 1));
        (self.bits() ^ sign).bitcast(self.element())
    }

    /// The first for an `f32`, and the second for an `f64`.
    pub fn by_precision<T>(self, single: T, double: T) -> T {
        if self.is_double() { double } else { single }
    }

    pub fn is_double(self) -> bool {
        self.element() == Element::F64
    }

    /// How many bits the fraction of this `f32` or `f64` has.
    pub fn fraction_bits(self) -> i64 {
        self.by_precision(23, 52)
    }

    /// The exponent field of 1.
    pub fn bias(self) -> i64 {
        self.by_precision(127, 1023)
    }

    /// The step above 1.
    pub fn epsilon(self) -> f64 {
        two_to(-self.fraction_bits())
    }

    /// The smallest normal number of this float.
    pub fn least_normal(self) -> f64 {
        if self.element() == Element::F16 { two_to(-14) } else { two_to(1 - self.bias()) }
    }

    /// The reciprocal within 1 ULP. In `f32`, subnormals are flushed.
    pub fn near_recip(self) -> Expr<'a> {
        if self.is_double() { 1.0 / self } else { self.unary(UnaryOp::FastRecip) }
    }

    /// The quotient, all but correctly rounded, by a divisor whose reciprocal is normal too.
    pub fn over(self, divisor: Expr<'a>) -> Expr<'a> {
        if self.is_double() {
            return self / divisor;
        }
        let inverse = divisor.near_recip();
        let guess = self * inverse;
        (-guess).fma(divisor, self).fma(inverse, guess)
    }

    /// The polynomial with these coefficients, lowest power first, at this point.
    pub fn polynomial(self, coefficients: &[f64]) -> Expr<'a> {
        let (&highest, rest) = coefficients.split_last().expect("a polynomial has a term");
        rest.iter().rfold(self.like(highest), |sum, &coefficient| sum.fma(self, coefficient))
    }
}

/// A power of two that is a normal `f64`.
pub(super) const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

macro_rules! operators {
    ($($Trait:ident::$name:ident $op:ident $(after $Literal:ident)*;)*) => {$(
        impl<'a, T: Term<'a>> ops::$Trait<T> for Expr<'a> {
            type Output = Expr<'a>;

            fn $name(self, other: T) -> Expr<'a> {
                self.binary(BinaryOp::$op, other)
            }
        }

        $(impl<'a> ops::$Trait<Expr<'a>> for $Literal {
            type Output = Expr<'a>;

            fn $name(self, other: Expr<'a>) -> Expr<'a> {
                other.like(self).binary(BinaryOp::$op, other)
            }
        })*
    )*};
}

operators! {
    Add::add ADD;
    Sub::sub SUB after f64;
    Mul::mul MUL;
    Div::div DIV after f64;
    BitAnd::bitand And;
    BitOr::bitor Or;
    BitXor::bitxor Xor;
    Shl::shl Shl;
    Shr::shr Shr;
}

impl<'a> ops::Neg for Expr<'a> {
    type Output = Expr<'a>;

    fn neg(self) -> Expr<'a> {
        self.unary(UnaryOp::Neg)
    }
}

impl<'a> ops::Not for Expr<'a> {
    type Output = Expr<'a>;

    fn not(self) -> Expr<'a> {
        self.unary(UnaryOp::Not)
    }
}
