//! Float arithmetic that Rust lacks: directed rounding, flushing, ordered zeros and the hardware's approximations.

use std::ops::{Add, Mul, Neg};

use crate::{FloatMode, Rounding};

/// Zero of the same sign in place of a subnormal.
#[inline(always)]
pub(super) fn flush(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0.0f32.copysign(x) } else { x }
}

/// An IEEE operation on `f32`s in any mode. `wide` must give a result that rounds as the exact one does, as do
/// products, quotients and roots in `f64`, and [`sum`].
pub(super) fn in_mode<const N: usize>(mode: FloatMode, operands: [f32; N], wide: impl Fn([f64; N]) -> f64) -> f32 {
    let flushed = |x| if mode.flush_to_zero { flush(x) } else { x };
    flushed(round(wide(operands.map(|x| flushed(x).into())), mode.rounding))
}

/// `x + y`, with its last bit set if inexact, so that rounding it again is like rounding once. An exact zero has the
/// sign that `rounding` gives it.
pub(super) fn sum(x: f64, y: f64, rounding: Rounding) -> f64 {
    let nearest = x + y;
    let y_part = nearest - x;
    let error = (x - (nearest - y_part)) + (y - y_part);
    match nearest.to_bits() & 1 {
        _ if nearest == 0.0 && rounding == Rounding::Down => -(-x - y),
        0 if error > 0.0 => nearest.next_up(),
        0 if error < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

/// `x` as an `f32` with its last bit set if inexact, ready to be rounded to a narrow float.
pub(super) fn round_to_odd(x: f64) -> f32 {
    let truncated = round(x, Rounding::Zero);
    f32::from_bits(truncated.to_bits() | u32::from(f64::from(truncated) != x))
}

/// `x` as an `f64` that rounds to any narrower float as `x` does: the bits that do not fit set the last that does.
pub(super) fn odd_double(x: u64) -> f64 {
    const DROPPED: u64 = (1 << 11) - 1;
    if x >> f64::MANTISSA_DIGITS == 0 { x as f64 } else { ((x | ((x & DROPPED) + DROPPED)) & !DROPPED) as f64 }
}

fn round(x: f64, rounding: Rounding) -> f32 {
    let nearest = x as f32;
    let (above, below) = (f64::from(nearest) > x, f64::from(nearest) < x);
    match rounding {
        Rounding::Down if above => nearest.next_down(),
        Rounding::Up if below => nearest.next_up(),
        Rounding::Zero if above && x > 0.0 => nearest.next_down(),
        Rounding::Zero if below && x < 0.0 => nearest.next_up(),
        _ => nearest,
    }
}

/// What `f32` and `f64` share.
pub(super) trait Real:
    bytemuck::Pod + PartialOrd + Add<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    fn is_nan(self) -> bool;

    /// The larger number, where -0 is below +0 and a NaN loses.
    fn larger(self, other: Self) -> Self;

    /// The smaller number, where -0 is below +0 and a NaN loses.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        -(-self).larger(-other)
    }
}

macro_rules! reals {
    ($($real:ident)*) => {$(
        impl Real for $real {
            #[inline(always)]
            fn is_nan(self) -> bool {
                $real::is_nan(self)
            }

            #[inline(always)]
            fn larger(self, other: $real) -> $real {
                let larger = if self > other || other.is_nan() { self } else { other };
                if self == other { $real::from_bits(self.to_bits() & other.to_bits()) } else { larger }
            }
        }
    )*};
}

reals!(f32 f64);

/// `2^x` within 1 ULP, flushing subnormal results. Unlike a call to a maths library, it vectorises.
#[inline(always)]
pub(super) fn exp2(x: f32) -> f32 {
    // A minimax fit of `2^f` for `|f| <= 1/2`, highest power first.
    const TERMS: [f32; 7] =
        [1.532931e-4, 1.339097e-3, 9.618499e-3, 0.055503596, 0.24022648, std::f32::consts::LN_2, 1.0];
    // Adding this rounds to a whole number and leaves it in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    let shifted = x + SHIFTER;
    let f = x - (shifted - SHIFTER);
    let mut fraction = TERMS[0];
    for &term in &TERMS[1..] {
        fraction = fraction.mul_add(f, term);
    }
    let power = f32::from_bits(fraction.to_bits().wrapping_add(shifted.to_bits() << 23));
    let outside = if x < 0.0 { 0.0 } else { x + f32::INFINITY };
    if (-126.0..128.0).contains(&x) { power } else { outside }
}

/// `log2(x)` within 1 ULP, flushing subnormal operands. It vectorises too.
#[inline(always)]
pub(super) fn log2(x: f32) -> f32 {
    // The series of `atanh(s) / s` in `s * s` from its second term, times `2 / ln(2)`, highest power first.
    const SCALE: f64 = 2.0 * std::f64::consts::LOG2_E;
    const TERMS: [f64; 4] = [SCALE / 9.0, SCALE / 7.0, SCALE / 5.0, SCALE / 3.0];
    // `x` is `2^exponent * fraction`, where the fraction lies within a factor of the root of 2 from 1.
    let exponent = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let fraction = f64::from(f32::from_bits(x.to_bits().wrapping_sub(exponent.cast_unsigned() << 23)));
    let s = (fraction - 1.0) / (fraction + 1.0);
    let mut rest = TERMS[0];
    for &term in &TERMS[1..] {
        rest = rest.mul_add(s * s, term);
    }
    let logarithm = s.mul_add(SCALE, (s * s * s).mul_add(rest, exponent.into())) as f32;
    let outside = if x.abs() < f32::MIN_POSITIVE {
        f32::NEG_INFINITY
    } else if x < 0.0 {
        f32::NAN
    } else {
        x
    };
    if (f32::MIN_POSITIVE..f32::INFINITY).contains(&x) { logarithm } else { outside }
}
