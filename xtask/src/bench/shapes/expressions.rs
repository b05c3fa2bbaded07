//! Array expressions, with the kernels that they are fused into.

use tile_dsl::prelude::*;

use super::rig::{Outcome, Rig};
use super::{Case, VECTOR};

type Formula = for<'a> fn(Expr<'a, f16, 2>, Expr<'a, f16, 2>) -> Expr<'a, f16, 2>;

/// `formula` of two matrices of this width, which lie in rows of `pitch`.
fn assign(rig: &Rig, [width, pitch]: [usize; 2], formula: Formula) -> Outcome {
    let shape = [rig.rows(pitch), pitch];
    let (x, y) = (rig.input(shape)?, rig.input(shape)?);
    let result = formula(x.expr().slice((.., ..width)), y.expr().slice((.., ..width)));
    rig.run(result.shape()?, &|mut out| out.assign(&result))
}

pub fn cases() -> Vec<Case> {
    vec![
        Case::streams("expression f16, packed rows of 1001", VECTOR, |rig| assign(rig, [1001; 2], |x, y| x * y)),
        Case::streams("expression f16, sliced to 1001", 2, |rig| assign(rig, [1001, 1024], |x, y| x * y)),
        Case::streams("expression f16, a row and a column", 2, |rig| {
            assign(rig, [1001; 2], |x, y| x * y.row(0) + y.column(1).spread(Axis::<1>))
        }),
        Case::streams("expression f16, reversed", 2, |rig| assign(rig, [1024; 2], |x, y| x.reverse(1) + y)),
        Case::streams("expression f16, shifted", 2, |rig| {
            assign(rig, [1024; 2], |x, y| x.slice((.., 1..)) - y.slice((.., ..1023)))
        }),
        Case::exchanges("expression f16, transposed, odd", 2, |rig| assign(rig, [255; 2], |x, y| x.t() + y.t())),
        Case::exchanges("expression f16, less each row's maximum", 2, |rig| {
            assign(rig, [1001; 2], |x, _| &x - x.max_along(Axis::<1>).spread(Axis::<1>))
        }),
        Case::exchanges("expression f16, maxima of 5 columns", 2, |rig| {
            assign(rig, [5; 2], |x, y| (x * y).max_along(Axis::<0>).spread(Axis::<0>))
        }),
        Case::streams("expression f16, sums of rows of 5", 2, |rig| {
            assign(rig, [5; 2], |x, y| (x * y).sum_along(Axis::<1>).spread(Axis::<1>))
        }),
        Case::exchanges("expression f16, rank 6, permuted", VECTOR, |rig| {
            let x = rig.input::<f16, 6>([rig.rows(3072), 16, 2, 3, 2, 16])?;
            let result = x.expr().permute([0, 5, 3, 2, 4, 1]) * x.expr().permute([0, 1, 3, 4, 2, 5]);
            rig.run(result.shape()?, &|mut out| out.assign(&result))
        }),
    ]
}
