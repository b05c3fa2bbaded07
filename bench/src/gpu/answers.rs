//! Seeded inputs, and the right values of some of each output, in `f64` on the host.

use std::f64::consts::FRAC_2_PI;

use anyhow::{Result, ensure};
use bench::problems::{Epilogue, Problem, Spec, Work};
use rayon::prelude::*;
use serde::Serialize;
use tile_dsl::prelude::*;
use workloads::reference;

/// Those of a well-mixing 32-bit hash.
pub const MULTIPLIERS: [i32; 2] = [0x21f0_aaad, 0x735a_2d97];
/// Keeps the hashed ranges of small arrays apart.
pub const SEED_STEP: i32 = 0x123_4567;

const MOST_SAMPLES: usize = 4096;
/// Fewer are taken where they would read more inputs than this.
const MOST_READS: usize = 1 << 29;

/// Some elements of a problem's output.
#[derive(Default, Serialize)]
pub struct Answer {
    /// Their places in row-major order: the first, the last, and one at random from each of many equal stretches.
    pub positions: Vec<i32>,
    expected: Vec<f64>,
    allowed: Vec<f64>,
}

impl Answer {
    /// The answer for the first set of inputs.
    pub fn of(problem: &Problem) -> Answer {
        let reads = match problem.work {
            Work::Attention { size: [_, positions, depth], .. } => positions * depth,
            Work::Dense(work) if work.attends() => 4 * work.size[1] * work.size[3],
            Work::Rows(work) => 4 * work.size[1],
            _ => *problem.inputs[0].shape.iter().max().expect("an input has an axis").min(&(1 << 14)),
        };
        let count = problem.output.count();
        let stretch = count.div_ceil(MOST_SAMPLES.min(MOST_READS / reads));
        let scattered =
            (0..count / stretch).map(|index| index * stretch + hash(index as i32) as u32 as usize % stretch);
        let positions: Vec<_> = [0, count - 1].into_iter().chain(scattered).map(|position| position as i32).collect();
        let (expected, allowed) = positions.par_iter().map(|&position| element(problem, position as usize)).unzip();
        Answer { positions, expected, allowed }
    }

    /// Fails unless each of the values at `positions` is near enough.
    pub fn check(&self, samples: &[f32]) -> Result<()> {
        for (index, position) in self.positions.iter().enumerate() {
            let (actual, expected, allowed) = (f64::from(samples[index]), self.expected[index], self.allowed[index]);
            let near = (actual - expected).abs() <= allowed;
            ensure!(near, "element {position} is {actual}, not {expected} within {allowed:.1e}");
        }
        Ok(())
    }
}

fn hash(bits: i32) -> i32 {
    MULTIPLIERS.iter().fold(bits, |bits, &multiplier| (bits ^ (bits as u32 >> 15) as i32).wrapping_mul(multiplier))
}

/// What the kernel `random` puts at `position` of an array.
fn random(spec: &Spec, seed: usize, position: usize) -> f64 {
    let value = (hash(position as i32 + seed as i32 * SEED_STEP) >> 8) as f32 * (spec.bound / (1 << 23) as f32);
    match spec.element {
        "bf16" => bf16::from_f32(value).into(),
        "e4m3" => e4m3::from_f32(value).to_f32().into(),
        _ => value.into(),
    }
}

/// The sum of some terms, and the root of the sum of their squares, with which its rounding errors grow.
pub fn sum(terms: impl Iterator<Item = f64>) -> (f64, f64) {
    let (total, squares) = terms.fold((0.0, 0.0), |(total, squares), term| (total + term, squares + term * term));
    (total, f64::sqrt(squares))
}

/// GELU in its tanh form.
pub fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// An output element, and how far from it a result may be.
fn element(problem: &Problem, position: usize) -> (f64, f64) {
    let at = |input: usize, position| random(&problem.inputs[input], input, position);
    let entry = |input: usize, row, column| {
        let Spec { shape, transposed, .. } = &problem.inputs[input];
        let (outer, inner) = if *transposed { (column, row) } else { (row, column) };
        at(input, outer * shape[shape.len() - 1] + inner)
    };
    let width = problem.output.shape[problem.output.shape.len() - 1];
    let (row, column) = (position / width, position % width);
    let product = |right: usize, k: usize| sum((0..k).map(|inner| entry(0, row, inner) * entry(right, inner, column)));
    let whole_row = |input: usize, row: usize| (0..width).map(|column| entry(input, row, column)).collect::<Vec<_>>();
    // A few roundings to bf16 pass, as a peer may split a sum. One step of 64 lost from a sum of 8192 does not.
    let near = |(value, spread): (f64, f64)| (value, (value.abs() + spread) / 64.0);

    match problem.work {
        Work::Matmul { size, .. } | Work::Fp8Matmul { size, fast: false } => near(product(1, size[2])),
        Work::Fp8Matmul { size, fast: true } => {
            // The tensor cores keep too few bits for such long sums.
            let (value, allowed) = near(product(1, size[2]));
            (value, 3.0 * allowed)
        }
        Work::Linear { size, epilogue } => {
            let (x, spread) = product(1, size[2]);
            near(match epilogue {
                Epilogue::Bias => (x + at(2, column), spread),
                Epilogue::Gelu => (gelu(x + at(2, column)), spread),
                Epilogue::Swiglu => (x / (1.0 + (-x).exp()) * product(2, size[2]).0, spread),
            })
        }
        Work::Attention { size: [_, positions, depth], causal } => {
            let first = row - row % positions;
            let (query, seen) = (whole_row(0, row), first..if causal { row + 1 } else { first + positions });
            let score = |key| query.iter().zip(0..).map(|(x, inner)| x * entry(1, key, inner)).sum::<f64>();
            let scores: Vec<_> = seen.clone().map(|key| score(key) / (depth as f64).sqrt()).collect();
            let weights = reference::softmax(&scores, scores.len());
            near(sum(weights.iter().zip(seen).map(|(weight, key)| weight * entry(2, key, column))))
        }
        Work::Add { .. } | Work::Launch => (((at(0, position) + at(1, position)) as f32).into(), 0.0),
        Work::Rows(work) => crate::rows::element(work, position, &at),
        Work::Dense(work) => near(crate::dense::element(work, position, &at)),
        Work::Expression(work) => crate::expressions::element(work, position, &at),
        Work::Transpose { .. } => (entry(0, column, row), 0.0),
        Work::Softmax { .. } => {
            let value = reference::softmax(&whole_row(0, row), width)[column];
            (value, 1e-5 * value)
        }
        Work::Rmsnorm { epsilon, .. } => {
            let value = reference::rmsnorm(&whole_row(0, row), &whole_row(1, 0), epsilon.into())[column];
            (value, value.abs() / 100.0)
        }
    }
}
