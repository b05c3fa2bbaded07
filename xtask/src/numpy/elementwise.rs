//! Casts, operators and functions. A `column` and a `row` broadcast, so each special value meets every other.

use anyhow::Result;
use tile_dsl::prelude::*;

use super::{Sheet, cases, for_elements, methods};

pub fn all(sheet: Sheet<'_>) -> Result<()> {
    for_elements!(casts(sheet): bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64);
    for_elements!(numbers(sheet): i8 i32 u64 f16 f32 f64);
    for_elements!(bits(sheet): bool i8 i32 u64);
    for_elements!(integers(sheet): i8 i32 u64);
    for_elements!(reals(sheet): f16 f32 f64);
    singles(sheet.of("f32"))
}

fn casts<E: Element>(sheet: Sheet<'_>) -> Result<()> {
    let x = sheet.input::<E, 2>("x")?;
    macro_rules! to {
        ($($T:ident)*) => { $(sheet.keep(concat!("cast_", stringify!($T)), x.cast::<$T>())?;)* };
    }
    to!(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64);
    Ok(())
}

fn operands<E: Element>(sheet: Sheet<'_>) -> Result<(Array<E, 2>, Array<E, 2>, Array<E, 1>)> {
    Ok((sheet.input("x")?, sheet.input("column")?, sheet.input("row")?))
}

fn numbers<E: Number>(sheet: Sheet<'_>) -> Result<()> {
    let (x, a, b) = &operands::<E>(sheet)?;
    cases!(sheet: neg = -x, abs = x.abs(), add = a + b, sub = a - b, mul = a * b, div = a / b, rem = a % b);
    methods!(sheet, a(b): eq ne lt le gt ge maximum minimum);
    cases!(sheet: mul_add = a.mul_add(b, x), clamp = x.clamp(a, b), select = a.lt(b).select(x, b));
    Ok(())
}

fn bits<E: Bits>(sheet: Sheet<'_>) -> Result<()> {
    let (x, a, b) = &operands::<E>(sheet)?;
    cases!(sheet: not = !x, and = a & b, or = a | b, xor = a ^ b);
    Ok(())
}

fn integers<E: Integer>(sheet: Sheet<'_>) -> Result<()> {
    let (x, a, b) = &operands::<E>(sheet)?;
    cases!(sheet: shl = a << b, shr = a >> b, pow = a.pow(sheet.device.arange::<u32>(b.len())));
    methods!(sheet, x(): reverse_bits count_ones leading_zeros trailing_zeros);
    methods!(sheet, a(b): div_ceil mul_high);
    Ok(())
}

fn reals<E: Real>(sheet: Sheet<'_>) -> Result<()> {
    let (x, a, b) = &operands::<E>(sheet)?;
    methods!(sheet, x(): is_nan is_finite floor ceil trunc round round_ties_even sqrt recip rsqrt exp exp2 exp_m1);
    methods!(sheet, x(): ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf);
    methods!(sheet, a(b): powf atan2 copysign);
    [-3, -1, 0, 1, 2, 7, 16, 17].into_iter().try_for_each(|n| sheet.keep(&format!("powi_{n}"), x.powi(n)))
}

#[device]
fn leaky(x: Val<f32>) -> Val<f32> {
    if x < 0.0 { x * 0.25 } else { x }
}

/// What is compared for `f32` alone.
fn singles(sheet: Sheet<'_>) -> Result<()> {
    let ((x, a, b), mild) = (&operands::<f32>(sheet)?, sheet.input::<f32, 1>("mild")?);
    methods!(sheet, mild(): fast_recip fast_rsqrt fast_exp fast_exp2 fast_log2 fast_tanh fast_sin fast_cos);
    cases!(sheet:
        bitcast = x.bitcast::<u32>(),
        map = x.map(leaky),
        zip_map = a.zip_map(b, |a, b: Val<f32>| a * a - b),
        scalar_left = 3.0 / x,
        scalar_right = x - 3.0,
        scalar_on_the_device = x * &mild.get([2]).eval()?,
    );
    Ok(())
}
