//! Seeded data of any number type, and comparisons with `f64` results.

use std::cmp::Ordering;

use tile_dsl::prelude::{Number, bf16, f16};

/// An element type that converts to and from `f64`.
pub trait Numeric: Number {
    /// The nearest value. Integers truncate and saturate.
    fn of(x: f64) -> Self;
    /// The same value.
    fn wide(self) -> f64;
}

macro_rules! numbers {
    ($($number:ty: $narrow:expr;)*) => {$(
        impl Numeric for $number {
            fn of(x: f64) -> Self {
                $narrow(x)
            }

            fn wide(self) -> f64 {
                self.into()
            }
        }
    )*};
}

numbers! {
    u8: |x| x as u8;
    i32: |x| x as i32;
    f32: |x| x as f32;
    f64: |x| x;
    f16: |x| f16::from_f32(round_to_odd(x));
    bf16: |x| bf16::from_f32(round_to_odd(x));
}

/// `half` rounds correctly from `f32`, but not from `f64`. An odd last bit keeps an inexact `f32` off any tie.
fn round_to_odd(x: f64) -> f32 {
    let near = x as f32;
    match x.partial_cmp(&near.into()) {
        Some(Ordering::Less) if near.to_bits() & 1 == 0 => near.next_down(),
        Some(Ordering::Greater) if near.to_bits() & 1 == 0 => near.next_up(),
        _ => near,
    }
}

/// `count` values spread evenly between `-bound` and `bound`.
pub fn uniform<E: Numeric>(seed: u64, count: usize, bound: f64) -> Vec<E> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| E::of((2.0 * random.f64() - 1.0) * bound)).collect()
}

/// `count` whole numbers from `-bound` to `bound`. While their sums stay small, no order of adding rounds them.
pub fn whole<E: Numeric>(seed: u64, count: usize, bound: i32) -> Vec<E> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| E::of(random.i32(-bound..=bound).into())).collect()
}

/// The same values as `f64`.
pub fn widen<E: Numeric>(values: &[E]) -> Vec<f64> {
    values.iter().map(|value| value.wide()).collect()
}

/// Panics unless each value is within `absolute + relative * |expected|` of the expected one. A NaN never is.
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], relative: f64, absolute: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let allowed = absolute + relative * expected.abs();
        assert!((actual - expected).abs() <= allowed, "element {index} is {actual}, not {expected} within {allowed:e}");
    }
}
