//! The trigonometric functions and their inverses.

use std::f64::consts::FRAC_2_PI;

use super::exponential::nearest_multiple;
use super::{Expr, fits};
use crate::trace::formula::two_to;
use crate::{BinaryOp, Element};

/// The angle `quarters * π/2 + rest`, where `rest` is at most a little over π/4. `quarters` is an `i32` of which two
/// bits count.
#[derive(Clone, Copy)]
pub struct Angle<'a> {
    quarters: Expr<'a>,
    rest: Expr<'a>,
}

impl<'a> Angle<'a> {
    /// Cody and Waite's reduction: takes off a multiple of π/2 in three parts.
    fn small(x: Expr<'a>) -> Angle<'a> {
        let (multiple, quarters) = nearest_multiple(x, FRAC_2_PI);
        let rest = fits::HALF_PI.parts::<3>(x).into_iter().fold(x, |rest, part| multiple.fma(-part, rest));
        Angle { quarters, rest }
    }

    /// Payne and Hanek's reduction: multiplies the digits of `x` by the three words of 2/π that whole turns leave.
    fn large(x: Expr<'a>) -> Angle<'a> {
        let (word, width, places) = (x.element().unsigned(), i64::from(x.element().bits()), x.fraction_bits());
        let bits = x.bitcast(word);
        let digits = (bits & ((1 << places) - 1)) | (1 << places);
        let [first, second, third] = window(x, (bits >> places).cast(Element::I32) + (width - 2 - x.bias() - places));
        let carried = digits.binary(BinaryOp::MulHigh, third);
        let low = digits.fma(second, carried);
        let high = digits.fma(first, digits.binary(BinaryOp::MulHigh, second)) + low.lt(carried).cast(word);
        let Angle { quarters, rest } = Angle::of_turns(high, low, x.element());
        // An infinity has no angle.
        Angle { quarters, rest: x.fma(0.0, rest) }
    }

    /// The fraction of a turn whose binary digits are the unsigned words `high` and `low`, as a `float` of their size.
    pub fn of_turns(high: Expr<'a>, low: Expr<'a>, float: Element) -> Angle<'a> {
        let (word, width) = (high.element(), i64::from(float.bits()));
        let quarters = ((high + (1 << (width - 3))) >> (width - 2)).cast(Element::I32);
        let signed = (high << 2) | (low >> (width - 2));
        let sign = (signed.bits() >> (width - 1)).bitcast(word);
        let (upper, lower) = (signed ^ sign, (low << 2) ^ sign);
        let leading = upper.cast(float);
        let trailing = lower.cast(float).fma(two_to(-width), (upper - leading.cast(word)).bits().cast(float));
        let [large, small] = fits::HALF_PI.parts(leading).map(|part| part * two_to(-width));
        Angle { quarters, rest: leading.fma(large, leading.fma(small, trailing * large)).times_sign_of(sign) }
    }

    fn sine_and_cosine_of_rest(self) -> [Expr<'a>; 2] {
        let square = self.rest * self.rest;
        [fits::SIN.odd_at(self.rest), fits::COS.at(square).fma(square, -0.5).fma(square, 1.0)]
    }

    pub fn sin(self) -> Expr<'a> {
        let ([sine, cosine], element) = (self.sine_and_cosine_of_rest(), self.rest.element());
        let half_turns = self.quarters.cast(element.signed()) << (i64::from(element.bits()) - 2);
        sine.unless((self.quarters & 1).ne(0), cosine).times_sign_of(half_turns)
    }

    fn cos(self) -> Expr<'a> {
        Angle { quarters: self.quarters + 1, ..self }.sin()
    }

    fn tan(self) -> Expr<'a> {
        let ([sine, cosine], is_odd) = (self.sine_and_cosine_of_rest(), (self.quarters & 1).ne(0));
        sine.unless(is_odd, -cosine).over(cosine.unless(is_odd, sine))
    }
}

/// Three words of the size of `x`, from bit `start` of a word of zeros and then the digits of 2/π.
fn window<'a>(x: Expr<'a>, start: Expr<'a>) -> [Expr<'a>; 3] {
    let (word, width) = (x.element().unsigned(), i64::from(x.element().bits()));
    let digits = fits::TWO_OVER_PI
        .iter()
        .flat_map(|digits| (0..64 / width).map(move |part| digits >> (64 - width * (part + 1))));
    let table = std::iter::once(0).chain(digits).take(x.by_precision(8, 20));
    let mut words: Vec<Expr<'a>> = table.map(|digits| x.integer(word, digits.cast_signed())).collect();
    // Registers have no index, so each bit of it moves the whole table or does not.
    for step in (0..=(words.len() - 4).ilog2()).rev().map(|bit| 1usize << bit) {
        let moves = (start & (step as i64 * width)).ne(0);
        let moved = |at: usize| words.get(at + step).map_or(words[at], |&later| words[at].unless(moves, later));
        words = (0..step + 3).map(moved).collect();
    }
    let shift = start.cast(word);
    [0, 1, 2].map(|at| (words[at] << shift) | (words[at + 1] >> 1 >> !shift))
}

/// `function` of the angle `|x|`. Only a thread that meets a large one pays for it.
fn periodic<'a>(x: Expr<'a>, function: fn(Angle<'a>) -> Expr<'a>) -> Expr<'a> {
    let magnitude = x.abs();
    let is_large = magnitude.gt(two_to(x.by_precision(20, 40)));
    function(Angle::small(magnitude)).unless_rarely(is_large, || function(Angle::large(magnitude)))
}

pub fn sin(x: Expr<'_>) -> Expr<'_> {
    periodic(x, Angle::sin).times_sign_of(x)
}

pub fn cos(x: Expr<'_>) -> Expr<'_> {
    periodic(x, Angle::cos)
}

pub fn tan(x: Expr<'_>) -> Expr<'_> {
    periodic(x, Angle::tan).times_sign_of(x)
}

/// `quarters * π/2 + rest`.
fn turned<'a>(quarters: Expr<'a>, rest: Expr<'a>) -> Expr<'a> {
    let [high, low] = fits::HALF_PI.parts(rest);
    quarters.fma(high, quarters.fma(low, rest))
}

/// Whether `|x|` is over a half, and an arc as `root + root * excess`: there half of `acos(|x|)`, elsewhere `asin(|x|)`.
fn folded_arc(x: Expr<'_>) -> [Expr<'_>; 3] {
    let magnitude = x.abs();
    let (is_steep, half_rest) = (magnitude.gt(0.5), magnitude.fma(-0.5, 0.5));
    let (square, root) = ((x * x).unless(is_steep, half_rest), magnitude.unless(is_steep, half_rest.sqrt()));
    [is_steep, root, fits::ASIN.at(square) * square]
}

pub fn asin(x: Expr<'_>) -> Expr<'_> {
    let ([is_steep, root, excess], [high, low]) = (folded_arc(x), fits::HALF_PI.parts(x));
    // The large parts cancel first, which is exact.
    let twice = root * -2.0;
    excess.fma(root, root).unless(is_steep, (twice + high) + excess.fma(twice, low)).times_sign_of(x)
}

pub fn acos(x: Expr<'_>) -> Expr<'_> {
    let [is_steep, root, excess] = folded_arc(x);
    let arc = excess.fma(root, root);
    let quarters = x.like(1.0).unless(is_steep, x.like(0.0).unless(x.lt(0.0), 2.0));
    turned(quarters, (-arc).unless(is_steep, arc * 2.0).times_sign_of(x))
}

pub fn atan(x: Expr<'_>) -> Expr<'_> {
    let magnitude = x.abs();
    let is_steep = magnitude.gt(1.0);
    let arc = fits::ATAN.odd_at(magnitude.unless(is_steep, magnitude.near_recip()));
    arc.unless(is_steep, turned(x.like(1.0), -arc)).times_sign_of(x)
}

pub fn atan2<'a>(y: Expr<'a>, x: Expr<'a>) -> Expr<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let (is_steep, is_behind) = (rise.gt(run), x.bits().lt(0));
    // Two zeros and two infinities have no quotient.
    let slope =
        (rise.unless(is_steep, run) / run.unless(is_steep, rise)).unless(rise.eq(run), rise.ne(0.0).cast(x.element()));
    let arc = fits::ATAN.odd_at(slope);
    let quarters = x.like(0.0).unless(is_behind, 2.0).unless(is_steep, 1.0);
    turned(quarters, arc.unless(is_steep ^ is_behind, -arc)).times_sign_of(y)
}
