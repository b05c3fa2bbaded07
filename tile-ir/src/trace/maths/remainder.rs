//! The remainder of two floats, which is always exact.

use super::Expr;
use crate::trace::formula::two_to;
use crate::{Element, Rounding, UnaryOp};

pub fn remainder<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let (dividend, divisor) = (x.abs(), y.abs());
    let quotient = dividend / divisor;
    // A quotient that rounded up to a whole number leaves a negative rest.
    let rest = (-quotient.trunc()).fma(divisor, dividend);
    let rest = rest.unless(rest.lt(0.0), rest + divisor).unless(dividend.lt(divisor), dividend);
    let by_digits = || distant(dividend.cast(Element::F64), divisor.cast(Element::F64), x.by_precision(9, 12));
    rest.unless_rarely(quotient.gt(1.0 / x.epsilon()), || by_digits().cast(x.element())).times_sign_of(x)
}

/// A positive `f64` as `digits * unit * 2^-52 * scale`, with `i64` digits whose bit 52 is set.
struct Parts<'a> {
    digits: Expr<'a>,
    unit: Expr<'a>,
    scale: Expr<'a>,
    exponent: Expr<'a>,
}

fn parts(x: Expr<'_>) -> Parts<'_> {
    const FRACTION: i64 = (1 << 52) - 1;
    let is_subnormal = x.lt(f64::MIN_POSITIVE);
    let bits = x.unless(is_subnormal, x * two_to(53)).bits();
    let exponent = (bits >> 52).cast(Element::I32);
    Parts {
        digits: (bits & FRACTION) | (FRACTION + 1),
        unit: (bits & !FRACTION).bitcast(Element::F64),
        scale: x.like(1.0).unless(is_subnormal, two_to(-53)),
        exponent: exponent.unless(is_subnormal, exponent - 53),
    }
}

/// The remainder where the quotient has more digits than a float: that of the dividend's digits times a power of two,
/// which is found by repeated squaring. The exponents differ by less than 2 to the power of `steps`.
fn distant<'a>(dividend: Expr<'a>, divisor: Expr<'a>, steps: i64) -> Expr<'a> {
    let (top, Parts { digits: modulus, unit, scale, exponent }) = (parts(dividend), parts(divisor));
    let (distance, inverse) = (top.exponent - exponent, 1.0 / modulus.cast(Element::F64));
    let real = |whole: Expr<'a>| whole.cast(Element::F64);
    // A rough quotient leaves a rest of a few moduli, which wrapping arithmetic gets right.
    let reduce = |wrapped: Expr<'a>, roughly: Expr<'a>| {
        wrapped - (roughly * inverse).unary(UnaryOp::Round(Rounding::NearestEven)).cast(Element::I64) * modulus
    };
    let product = |x: Expr<'a>, y: Expr<'a>| {
        let near = reduce(x * y, real(x) * real(y));
        reduce(near, real(near))
    };
    let square = |power: Expr<'a>, bit: i64| product(power, power << ((distance >> bit) & 1).cast(Element::I64));
    let rest = product((0..steps).rev().fold(modulus.like(1), square), top.digits);
    let exact = real(rest.unless(rest.lt(0), rest + modulus)) * two_to(-52) * unit * scale;
    exact.unless(divisor.eq(0.0) | dividend.eq(f64::INFINITY), f64::NAN)
}
