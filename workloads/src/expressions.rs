//! The array expressions that are measured. `bench/peers/formulas.py` has each one for NumPy and PyTorch.

use tile_dsl::prelude::*;

/// An input. All three of a formula have one shape.
pub type Matrix<'a> = ArrayView<'a, f32, 2>;

/// An expression of three matrices, whose reductions keep their axes.
#[derive(Clone, Copy)]
pub struct Formula {
    /// Its name on both sides.
    pub name: &'static str,
    /// Builds it.
    pub build: for<'a> fn([Matrix<'a>; 3]) -> Expr<'a, f32, 2>,
}

const ROWS: Axis<1> = Axis;
const COLUMNS: Axis<0> = Axis;

macro_rules! formulas {
    ($($name:ident = |$inputs:pat_param| $body:expr;)*) => {
        /// Every formula.
        pub const FORMULAS: &[Formula] = &[$(Formula { name: stringify!($name), build: |$inputs| $body }),*];
    };
}

formulas! {
    scale_and_add = |[a, b, _]| 2.5 * a + b;
    rational = |[a, b, c]| (a * b + c) / (a * a + 1.0) - b;
    choice = |[a, b, _]| a.gt(b).select(a - b, 0.5 * b);
    gelu = |[a, ..]| 0.5 * a * (1.0 + (0.797_884_6 * (a + 0.044_715 * a * a * a)).tanh());
    softplus = |[a, b, _]| a.exp().ln_1p() * b;
    waves = |[a, b, _]| a.sin() * b.cos();
    broadcast = |[a, b, c]| (a - b.slice((..1, ..))) * c.slice((.., ..1));
    transpose = |[a, b, _]| a.reshape([a.shape()[1], a.shape()[0]]).expect("it is contiguous").t() + b;
    stencil = |[a, ..]| {
        let [rows, columns] = a.shape();
        let moved = |down: usize, across: usize| a.slice((down..down + rows - 2, across..across + columns - 2));
        moved(0, 1) + moved(2, 1) + moved(1, 0) + moved(1, 2) - 4.0 * moved(1, 1)
    };
    softmax = |[a, ..]| {
        let e = (a - a.max_along(ROWS).spread(ROWS)).exp();
        &e / e.sum_along(ROWS).spread(ROWS)
    };
    layer_norm = |[a, b, c]| {
        let deviation = (a.variance_along(ROWS) + 1e-5).sqrt().spread(ROWS);
        (a - a.mean_along(ROWS).spread(ROWS)) / deviation * b.row(0) + c.row(0)
    };
    column_variance = |[a, ..]| a.variance_along(COLUMNS).spread(COLUMNS);
    distance = |[a, b, _]| (a - b).norm(Norm::L2).reshape([1, 1]);
    nearest = |[a, b, _]| (a - b).abs().argmin_along(ROWS).cast().spread(ROWS);
}
