//! Array expressions with no GPU: on the CPU device beside NumPy, and in the simulator beside the limits of memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use bench::report::{Goal, Line, Measure};
use tile_dsl::prelude::*;
use tile_dsl::sim::Counts;
use workloads::expressions::{FORMULAS, Formula};

use super::alone;
use crate::process::{json, root};

/// Both have 16M elements. The tiles were tuned on the first.
const SHAPES: [[usize; 2]; 2] = [[4096, 4096], [55_925, 300]];
const SIMULATED: [usize; 2] = [256, 1024];
const RUNS: usize = 5;
const SAMPLES: usize = 200;

const BESIDE_NUMPY: Measure = Measure { name: "Expressions", unit: "ms", goal: Goal::Faster(2.0) };

/// Three matrices of numbers from -2 to 2.
fn inputs(device: &Device, [rows, columns]: [usize; 2]) -> Result<Array<f32, 3>> {
    let value = |position: usize| {
        let hash = (position as u32).wrapping_mul(0x9e37_79b1);
        ((hash ^ hash >> 15).wrapping_mul(0x85eb_ca6b) >> 8) as f32 / (1 << 22) as f32 - 2.0
    };
    Ok(device.upload([3, rows, columns], &Vec::from_iter((0..3 * rows * columns).map(value)))?)
}

fn evaluate(formula: &Formula, inputs: &Array<f32, 3>) -> Result<Array<f32, 2>, Error> {
    (formula.build)([0, 1, 2].map(|input| inputs.at(input))).eval()
}

/// The lines, and NumPy's version. Each shape has its mean and its worst case.
pub fn measure(python: &Path) -> Result<(Vec<Line>, String)> {
    let (mut lines, mut version) = (Vec::new(), String::new());
    for shape @ [rows, columns] in SHAPES {
        let mut script = Command::new(python);
        script.arg("-B").arg(root().join("bench/peers/numpy_formulas.py"));
        let theirs: BTreeMap<String, (f64, Vec<f64>)>;
        (version, theirs) = json(script.args([rows, columns, RUNS, SAMPLES].map(|number| number.to_string())))?;
        let (inputs, mut cases) = (inputs(&Device::cpu(), shape)?, Vec::new());
        for formula in FORMULAS {
            let (numpy, expected) = &theirs[formula.name];
            let ours = time(formula, &inputs, expected)?;
            eprintln!("{} of {shape:?}: {ours:.1} ms, and NumPy {numpy:.1} ms", formula.name);
            let case = format!("the worst of those, {}", formula.name);
            cases.push(Measure { goal: Goal::Faster(1.0), ..BESIDE_NUMPY }.line(&case, ours, ("NumPy", *numpy)));
        }
        let mean = BESIDE_NUMPY.mean("NumPy", &cases, cases.len());
        lines.push(Line { case: format!("{rows}x{columns}, {}", mean.case), ..mean });
        let worst = cases.into_iter().min_by(|a, b| a.margin().partial_cmp(&b.margin()).expect("times are numbers"));
        lines.extend(worst.map(|line| Line { case: format!("{rows}x{columns}, {}", line.case), ..line }));
    }
    Ok(([lines, memory()?].concat(), version))
}

/// The best time of building and evaluating it, with the new array's allocation, once its result is checked.
fn time(formula: &Formula, inputs: &Array<f32, 3>, expected: &[f64]) -> Result<f64> {
    let result = evaluate(formula, inputs)?.to_vec()?;
    let samples = result.iter().step_by((result.len() / SAMPLES).max(1) | 1);
    ensure!(samples.len() == expected.len(), "`{}` has another size than NumPy's", formula.name);
    for (&actual, expected) in samples.zip(expected) {
        let error = (f64::from(actual) - expected).abs() / expected.abs().max(1.0);
        ensure!(error < 1e-5, "`{}` gives {actual}, and NumPy {expected}", formula.name);
    }
    let mut best = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        evaluate(formula, inputs)?;
        best = best.min(1e3 * start.elapsed().as_secs_f64());
    }
    Ok(best)
}

fn memory() -> Result<Vec<Line>> {
    let device = Device::open("sim:sm_90a")?;
    let (inputs, mut kernels) = (inputs(&device, SIMULATED)?, Vec::new());
    for formula in FORMULAS {
        let launches = device.profile(|| evaluate(formula, &inputs).map(drop))?.launches;
        let (_, total) = kernels.push_mut((formula.name.to_owned(), Counts::default()));
        launches.into_iter().for_each(|launch| *total += launch.total);
    }
    Ok(alone::memory_lines(kernels))
}
