//! Each of [`ExpressionWork`]'s problems as a user would write it, and its right answer.

use std::f32::consts::FRAC_1_SQRT_2;
use std::time::Instant;

use anyhow::{Context, Result};
use bench::expression_problems::{ExpressionWork, Formula};
use bench::log::{OURS, Record};
use bench::problems::EPSILON;
use tile_dsl::prelude::*;
use workloads::expressions::FORMULAS;
use workloads::reference;

use crate::answers::{gelu, sum};
use crate::arrays;
use crate::sweep::Contest;

/// The yearly interest and the volatility of the options.
const RATE: f32 = 0.05;
const VOLATILITY: f32 = 0.3;
/// The length of the step of conjugate gradients.
const STEP: f32 = 0.2;

/// An element of the output, and how far from it a result may be. `input` gives an element of an input.
pub fn element(
    ExpressionWork { formula, size: [rows, width], .. }: ExpressionWork,
    position: usize,
    input: &dyn Fn(usize, usize) -> f64,
) -> (f64, f64) {
    let (row, column, step) = (position / width, position % width, f64::from(STEP));
    let row_of = |which, row: usize| (0..width).map(|column| input(which, row * width + column)).collect::<Vec<_>>();
    let own = |which| input(which, position);
    // Some roundings to f32, in terms as large as `scale`.
    let near = |value: f64, scale: f64| (value, 1e-5 * (value.abs() + scale));
    match formula {
        Formula::Rational => near((own(0) * own(1) + own(2)) / (own(0) * own(0) + 1.0) - own(1), 1.0),
        Formula::Gelu => near(gelu(own(0)), 1.0),
        Formula::BlackScholes => {
            let (spot, strike, years) = (100.0 + 20.0 * own(0), 100.0 + 20.0 * own(1), 2.0 + own(2));
            let (cash, deviation) = (strike * (-f64::from(RATE) * years).exp(), f64::from(VOLATILITY) * years.sqrt());
            let d1 = (spot / cash).ln() / deviation + 0.5 * deviation;
            let normal = |x: f64| 0.5 * libm::erfc(-x / 2f64.sqrt());
            near(spot * normal(d1) - cash * normal(d1 - deviation), 100.0)
        }
        Formula::Broadcast => near((own(0) - input(1, column)) * input(2, row * width), 0.0),
        Formula::Stencil => {
            let middle = (position / (width - 2) + 1) * width + position % (width - 2) + 1;
            let around = [middle - width, middle - 1, middle + 1, middle + width].map(|at| input(0, at));
            near(around.iter().sum::<f64>() - 4.0 * input(0, middle), 1.0)
        }
        Formula::Softmax => near(reference::softmax(&row_of(0, row), width)[column], 0.0),
        Formula::LayerNorm => {
            near(reference::layer_norm(&row_of(0, row), &row_of(1, 0), &row_of(2, 0), EPSILON.into())[column], 1.0)
        }
        Formula::ColumnVariance => {
            let values = || (0..rows).map(|row| input(0, row * width + column));
            let mean = values().sum::<f64>() / rows as f64;
            near(values().map(|x| (x - mean).powi(2)).sum::<f64>() / rows as f64, 1.0)
        }
        Formula::ConjugateGradients => {
            let squares: f64 = (0..rows * width).map(|at| (input(2, at) - step * input(3, at)).powi(2)).sum();
            near(squares, 4.0 * squares)
        }
        Formula::Product => {
            let (product, spread) = sum(row_of(0, row).iter().zip(row_of(1, column)).map(|(x, weight)| x * weight));
            let before = product + input(2, column);
            let value = own(0) + before / (1.0 + (-before).exp());
            (value, (value.abs() + before.abs() + spread) / 64.0)
        }
    }
}

pub fn compete(contest: Contest<'_>, work: ExpressionWork) -> Result<()> {
    match work.formula {
        Formula::Product => time(contest, work, |out: &mut Array<bf16, 2>, inputs| {
            let [x, weight, bias] = [0, 1, 2].map(|index| &inputs[index]);
            let before = x.matmul_wide(weight.t()) + bias.cast::<f32>();
            out.assign((x.cast::<f32>() + &before / (1.0 + (-&before).exp())).cast::<bf16>())
        }),
        Formula::ConjugateGradients => {
            let zeros = || contest.bench.device.zeros::<f32, 2>(work.size);
            let (mut next_x, mut next_r) = (zeros()?, zeros()?);
            time(contest, work, |squares: &mut Array<f32, 2>, inputs| {
                let ([x, p, r, q], next_r) = ([0, 1, 2, 3].map(|index| &inputs[index]), next_r.cell());
                let steps = Evaluation::sequential().assign(&mut next_x, x + STEP * p).assign(next_r, r - STEP * q);
                steps.assign(squares, next_r.dot(next_r)).launch()
            })
        }
        Formula::BlackScholes => time(contest, work, |out: &mut Array<f32, 2>, inputs| {
            let (spot, strike, years) = (100.0 + 20.0 * &inputs[0], 100.0 + 20.0 * &inputs[1], 2.0 + &inputs[2]);
            let (cash, deviation) = (strike * (-RATE * &years).exp(), VOLATILITY * years.sqrt());
            let d1 = (&spot / &cash).ln() / &deviation + 0.5 * &deviation;
            let [n1, n2] = [d1.clone(), d1 - deviation].map(|d| 0.5 + 0.5 * (d * FRAC_1_SQRT_2).erf());
            out.assign(spot * n1 - cash * n2)
        }),
        formula => {
            let shared = FORMULAS.iter().find(|shared| shared.name == formula.name());
            let build = shared.with_context(|| format!("`workloads` has no {formula:?}"))?.build;
            time(contest, work, |out, inputs| out.assign(build([0, 1, 2].map(|index| inputs[index].view()))))
        }
    }
}

/// Each run builds its expression anew. The run that is checked is the first, and is also timed, on the host's clock.
fn time<E: Element>(
    contest: Contest<'_>,
    work: ExpressionWork,
    mut evaluate: impl FnMut(&mut Array<E, 2>, &[Array<E, 2>]) -> Result<(), Error>,
) -> Result<()> {
    let (bench, problem) = (contest.bench, contest.problem);
    let arrays = arrays::inputs::<E, 2>(&bench.device, problem)?;
    let (inputs, mut wait) = (Vec::from_iter(arrays.chunks(problem.inputs.len())), None);
    contest.call(|out, copy, is_first| {
        if !is_first {
            return evaluate(out, inputs[copy]);
        }
        bench.device.synchronize()?;
        let start = Instant::now();
        evaluate(out, inputs[copy])?;
        bench.device.synchronize()?;
        wait = (!bench.rehearsal).then(|| 1e6 * start.elapsed().as_secs_f64());
        Ok(())
    })?;
    let Some(prefix) = work.first else { return Ok(()) };
    let problem = format!("{prefix}{}", problem.name);
    Record { problem, contender: OURS.into(), microseconds: wait, ..Record::default() }.append(&bench.log)
}
