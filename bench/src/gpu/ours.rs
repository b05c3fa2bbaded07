//! Our kernel for each problem, and the tiles that it is tried with.

use std::f32::consts::LOG2_E;

use anyhow::{Result, ensure};
use bench::problems::{EPSILON, Epilogue, Problem, Work};
use tile_dsl::prelude::*;
use workloads::kernels::{add, attention, fast_softmax, full_attention, matmul, rmsnorm, transpose};

use crate::kernels::{fp8_matmul, linear, swiglu};
use crate::sweep::{Contest, PIPELINE, Tiling, WARPS};
use crate::timing::Timer;
use crate::{Bench, bare};

/// One [`Tiling`] for each list of values of the constants. The closure takes the output and the inputs.
macro_rules! tilings {
    ($names:tt in [$($values:tt),*] => |$output:ident, $inputs:ident| $kernel:expr) => {
        [$(tilings!(@one $names $values $output $inputs $kernel)),*]
    };
    (@one ($($name:ident),*) ($($value:literal),*) $output:ident $inputs:ident $kernel:expr) => {{
        $(const $name: i32 = $value;)*
        (stringify!($($value),*), |$output, $inputs| $kernel)
    }};
}

const MATMUL: [Tiling<bf16, bf16, 2>; 6] = tilings!(
    (M, N, K) in [(128, 256, 64), (256, 128, 64), (128, 128, 64), (64, 256, 64), (64, 128, 128), (64, 64, 128)]
    => |c, x| matmul::<M, N, K>(c.partition::<M, N>(), x[0], x[1])
);

/// Promoted sums take a second accumulator, which leaves no registers for the widest tile.
const PROMOTED_FP8: [Tiling<e4m3, bf16, 2>; 4] = tilings!(
    (M, N, K) in [(128, 128, 128), (128, 64, 128), (64, 128, 128), (64, 64, 256)]
    => |c, x| fp8_matmul::<M, N, K, false>(c.partition::<M, N>(), x[0], x[1])
);

const FAST_FP8: [Tiling<e4m3, bf16, 2>; 4] = tilings!(
    (M, N, K) in [(128, 256, 128), (128, 128, 128), (64, 128, 128), (64, 64, 256)]
    => |c, x| fp8_matmul::<M, N, K, true>(c.partition::<M, N>(), x[0], x[1])
);

const fn linear_tilings<const GELU: bool>() -> [Tiling<bf16, bf16, 2>; 3] {
    tilings!((M, N, K) in [(128, 256, 64), (256, 128, 64), (128, 128, 64)]
        => |y, x| linear::<M, N, K, GELU>(y.partition::<M, N>(), x[0], x[1], x[2].at::<1>(0)))
}

const SWIGLU: [Tiling<bf16, bf16, 2>; 3] = tilings!((M, N, K) in [(128, 128, 64), (256, 64, 64), (128, 64, 64)]
    => |y, x| swiglu::<M, N, K>(y.partition::<M, N>(), x[0], x[1], x[2]));

fn attention_tilings<const D: i32, const CAUSAL: bool>() -> [Tiling<bf16, bf16, 3>; 4] {
    tilings!((M, N) in [(128, 128), (128, 64), (256, 64), (64, 64)] => |out, x| {
        let (out, scale) = (out.partition::<1, M, D>(), LOG2_E / (D as f32).sqrt());
        match CAUSAL {
            true => attention::<M, N, D>(out, x[0], x[1], x[2], scale),
            false => full_attention::<M, N, D>(out, x[0], x[1], x[2], scale),
        }
    })
}

const ADD: [Tiling<f32, f32, 1>; 4] =
    tilings!((B) in [(1024), (512), (4096), (16384)] => |z, x| add(z.partition::<B>(), x[0], x[1]));

const TRANSPOSE: [Tiling<f32, f32, 2>; 3] =
    tilings!((B) in [(64), (32), (128)] => |y, x| transpose(y.partition::<B, B>(), x[0]));

const SOFTMAX: [Tiling<f32, f32, 2>; 3] =
    tilings!((N) in [(1024), (4096), (8192)] => |y, x| fast_softmax(y.partition::<1, N>(), x[0]));

const RMSNORM: [Tiling<bf16, bf16, 2>; 3] = tilings!((N) in [(2048), (8192), (16384)]
    => |y, x| rmsnorm(y.partition::<1, N>(), x[0], x[1].at::<1>(0), EPSILON));

/// The one tiling that holds a whole row.
fn whole_row<E>(tilings: &[Tiling<E, E, 2>], columns: usize) -> Vec<Tiling<E, E, 2>> {
    tilings.iter().filter(|(name, _)| name.parse() == Ok(columns)).copied().collect()
}

/// Runs every problem, even after one has failed, unless the device is lost.
pub fn run(bench: &Bench, problems: &[Problem], sweep: bool) -> Result<()> {
    let (mut timer, mut failed) = (Timer::new(bench)?, 0);
    for problem in problems {
        if let Err(error) = compete(Contest { bench, timer: &mut timer, problem, sweep }) {
            println!("error: {error:#}");
            bench.device.synchronize()?;
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} problems failed");
    Ok(())
}

fn compete(contest: Contest<'_>) -> Result<()> {
    match contest.problem.work {
        Work::Matmul { .. } => contest.run(&MATMUL, PIPELINE),
        Work::Fp8Matmul { fast: false, .. } => contest.run(&PROMOTED_FP8, PIPELINE),
        Work::Fp8Matmul { fast: true, .. } => contest.run(&FAST_FP8, PIPELINE),
        Work::Linear { epilogue: Epilogue::Bias, .. } => contest.run(&linear_tilings::<false>(), PIPELINE),
        Work::Linear { epilogue: Epilogue::Gelu, .. } => contest.run(&linear_tilings::<true>(), PIPELINE),
        Work::Linear { epilogue: Epilogue::Swiglu, .. } => contest.run(&SWIGLU, PIPELINE),
        Work::Attention { size: [.., depth], causal } => {
            let tilings = match (depth, causal) {
                (64, true) => attention_tilings::<64, true>(),
                (64, false) => attention_tilings::<64, false>(),
                (_, true) => attention_tilings::<128, true>(),
                (_, false) => attention_tilings::<128, false>(),
            };
            contest.run(&tilings, PIPELINE)
        }
        Work::Add { .. } => contest.run(&ADD, WARPS),
        Work::Transpose { .. } => contest.run(&TRANSPOSE, WARPS),
        Work::Softmax { size } => contest.run(&whole_row(&SOFTMAX, size[1]), WARPS),
        Work::Rmsnorm { size, .. } => contest.run(&whole_row(&RMSNORM, size[1]), WARPS),
        Work::Rows(work) => crate::rows::compete(contest, work),
        Work::Dense(work) => crate::dense::compete(contest, work),
        Work::Expression(work) => crate::expressions::compete(contest, work),
        Work::Launch => {
            bare::time(contest.bench, contest.timer, contest.problem)?;
            contest.run(&ADD, WARPS)
        }
    }
}
