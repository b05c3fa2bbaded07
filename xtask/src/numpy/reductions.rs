//! Reductions, scans and products. Their inputs are such that the order of a sum or a product cannot matter.

use anyhow::Result;
use tile_dsl::prelude::*;

use super::{Sheet, cases, for_elements};

/// Rows of the second are long enough for blocks to share them.
const CUBES: [&str; 2] = ["cube", "beam"];
const HOLED_CUBES: [&str; 2] = ["holed_cube", "holed_beam"];

pub fn all(sheet: Sheet<'_>) -> Result<()> {
    for_elements!(numbers(sheet): i8 u64);
    for_elements!(reals(sheet): f16 f32 f64);
    truths(sheet.of("bool"))?;
    for_elements!(scans(sheet): i32 f32);
    for_elements!(products(sheet): i32 f32 f64);
    let sheet = sheet.of("i8");
    let (a, b) = (sheet.input::<i8, 2>("left_2")?, sheet.input::<i8, 2>("right_2")?);
    sheet.keep("matmul_wide", a.matmul_wide(&b))
}

/// Keeps each reduction of `$x`, which is the input called `$input`, whole and along each axis.
macro_rules! reductions {
    ($sheet:ident, $input:ident, $x:ident: $($whole:ident $along:ident $(($argument:expr))?),*) => {$(
        let name = |axis: &str| format!("{}.{}{axis}", $input, stringify!($whole));
        $sheet.keep(&name(""), $x.$whole($($argument)?))?;
        $sheet.keep(&name("_0"), $x.$along($($argument,)? Axis::<0>))?;
        $sheet.keep(&name("_1"), $x.$along($($argument,)? Axis::<1>))?;
        $sheet.keep(&name("_2"), $x.$along($($argument,)? Axis::<2>))?;
    )*};
}

fn of_any_number<E: Number>(sheet: Sheet<'_>, input: &str) -> Result<()> {
    let (x, factors) = (sheet.input::<E, 3>(input)?, sheet.input::<E, 3>(&format!("{input}_factors"))?);
    reductions!(sheet, input, x: sum sum_along, dot dot_along(factors.slice((..1, .., ..))));
    reductions!(sheet, input, x: max max_along, min min_along, argmax argmax_along, argmin argmin_along);
    reductions!(sheet, input, factors: product product_along);
    Ok(())
}

fn numbers<E: Number>(sheet: Sheet<'_>) -> Result<()> {
    CUBES.into_iter().try_for_each(|input| of_any_number::<E>(sheet, input))
}

fn reals<E: Real>(sheet: Sheet<'_>) -> Result<()> {
    for input in CUBES.into_iter().chain(HOLED_CUBES) {
        of_any_number::<E>(sheet, input)?;
        let (x, factors) = (sheet.input::<E, 3>(input)?, sheet.input::<E, 3>(&format!("{input}_factors"))?);
        reductions!(sheet, input, x: mean mean_along, variance variance_along, nan_sum nan_sum_along);
        reductions!(sheet, input, x: nan_mean nan_mean_along, nan_variance nan_variance_along);
        reductions!(sheet, input, x: nan_max nan_max_along, nan_min nan_min_along);
        reductions!(sheet, input, x: nan_argmax nan_argmax_along, nan_argmin nan_argmin_along);
        reductions!(sheet, input, factors: nan_product nan_product_along);
        for (order, kind) in [("1", Norm::L1), ("2", Norm::L2), ("3", Norm::P(3.0)), ("inf", Norm::Max)] {
            let input = format!("{input}.{order}");
            reductions!(sheet, input, x: norm norm_along(kind));
        }
    }
    Ok(())
}

fn truths(sheet: Sheet<'_>) -> Result<()> {
    for input in ["rare", "common", "none", "empty"] {
        let x = sheet.input::<bool, 3>(input)?;
        reductions!(sheet, input, x: any any_along, all all_along);
    }
    Ok(())
}

fn scans<E: Number>(sheet: Sheet<'_>) -> Result<()> {
    for input in CUBES {
        let (x, factors) = (sheet.input::<E, 3>(input)?, sheet.input::<E, 3>(&format!("{input}_factors"))?);
        let sums = [x.cumulative_sum(Axis::<0>), x.cumulative_sum(Axis::<1>), x.cumulative_sum(Axis::<2>)];
        for (axis, sum) in sums.into_iter().enumerate() {
            sheet.keep(&format!("{input}.cumulative_sum_{axis}"), sum)?;
        }
        sheet.keep(&format!("{input}.cumulative_product_2"), factors.cumulative_product(Axis::<2>))?;
    }
    Ok(())
}

fn products<E: Number>(sheet: Sheet<'_>) -> Result<()> {
    macro_rules! by_ranks {
        ($($left:literal $right:literal),*) => {$(
            let a = sheet.input::<E, $left>(concat!("left_", $left))?;
            let b = sheet.input::<E, $right>(concat!("right_", $right))?;
            sheet.keep(concat!("matmul_", $left, $right), a.matmul(&b))?;
        )*};
    }
    by_ranks!(1 1, 1 2, 2 1, 2 2, 1 3, 3 1, 2 3, 3 2, 3 3, 4 3, 2 4, 4 4);
    let (a, b) = (&sheet.input::<E, 2>("left_2")?, &sheet.input::<E, 2>("right_2")?);
    cases!(sheet:
        matmul_tn = a.t().matmul(a),
        matmul_nt = a.matmul(a.t()),
        matmul_tt = b.t().matmul(a.t()),
        matmul_with_epilogue = a.matmul(b).maximum(b.row(0)) - a.slice((.., ..1)),
        outer = a.row(1).outer(b.row(2)),
    );
    Ok(())
}
