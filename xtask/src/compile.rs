//! Times cold compiles as the peers' are timed: in a new process that has compiled one trivial kernel.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use tile_dsl::prelude::*;
use workloads::ROWS;

use crate::process;

/// Two kernels, of which the second has ten times the ops.
pub const CHAINS: [&str; 2] = ["short-chain", "long-chain"];

/// Two expressions, likewise.
pub const EXPRESSIONS: [&str; 2] = ["short-expression", "long-expression"];

const SAMPLES: usize = 5;

/// One trace and compile.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    /// CPU time of all threads.
    pub milliseconds: f64,
    /// How far it raised the process's peak of resident memory, where the system tells.
    pub kibibytes: Option<u64>,
    ptx: String,
}

#[kernel]
fn trivial(out: &mut Tensor_1<f32, 1>) {
    out.store(full(shape![1], 0.0f32));
}

/// Every step is different and needs the one before it, so nothing can be folded or shared.
#[kernel]
fn chain<const STEPS: i32>(y: &mut Tensor_1<f32, 512>, x: &Tensor_1<f32, -1>) {
    let x = load_tile_like(x, y);
    let mut value = x;
    for step in 0..STEPS {
        value = select(value > x, value * x, value + step as f32);
    }
    y.store(value);
}

/// No two stretches of its steps are alike, so each of its kernels is new.
fn chained<'a>(x: &'a Array<f32, 1>, steps: u32) -> Expr<'a, f32, 1> {
    (0..steps).fold(x.expr(), |value, step| match (step * step).wrapping_mul(0x9e37_79b1) >> 30 {
        0 => value * x,
        1 => value + step as f32,
        2 => value.maximum(x),
        _ => x - value,
    })
}

/// Compiles the row with this stem, or one of the [`CHAINS`] or [`EXPRESSIONS`].
pub fn in_this_process(kernel: &str) -> Result<Sample> {
    let row = ROWS.iter().find(|row| row.stem() == kernel);
    let device = Device::open(&format!("sim:{}", row.map_or("sm_80", |row| row.target)))?;
    let (x, mut y) = (device.zeros([4096])?, device.zeros([4096])?);
    trivial(y.partition::<1>()).ptx()?;
    if kernel == CHAINS[0] {
        measure(|| chain::<1_000>(y.partition::<512>(), &x).ptx())
    } else if kernel == CHAINS[1] {
        measure(|| chain::<10_000>(y.partition::<512>(), &x).ptx())
    } else if let Some(position) = EXPRESSIONS.iter().position(|&name| name == kernel) {
        // Recording compiles each kernel, and runs none.
        measure(|| device.record(|| y.assign(chained(&x, [3_000, 30_000][position]))).map(|graph| format!("{graph:?}")))
    } else {
        let row = row.with_context(|| format!("no kernel is called {kernel}"))?;
        let mut case = row.case(&device, row.compiled)?;
        measure(|| case.kernel().ptx())
    }
}

fn measure(compile: impl FnOnce() -> Result<String, Error>) -> Result<Sample> {
    let (before, start) = (peak_kibibytes(), ProcessTime::now());
    let ptx = compile()?;
    let milliseconds = 1e3 * start.elapsed().as_secs_f64();
    Ok(Sample { milliseconds, kibibytes: peak_kibibytes().zip(before).map(|(after, before)| after - before), ptx })
}

fn peak_kibibytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

/// The sample with the median time, of several new processes.
pub fn cold(kernel: &str) -> Result<Sample> {
    let sample = || process::json(Command::new(env::current_exe()?).args(["compile", kernel]));
    let mut samples: Vec<Sample> = (0..SAMPLES).map(|_| sample()).collect::<Result<_>>()?;
    ensure!(samples.iter().all(|sample| sample.ptx == samples[0].ptx), "the PTX of {kernel} differs between runs");
    samples.sort_by(|a, b| a.milliseconds.total_cmp(&b.milliseconds));
    Ok(samples.swap_remove(SAMPLES / 2))
}

/// Writes each peer kernel's PTX, and the milliseconds that it also returns by the stem of each file.
pub fn write_rows(out: &Path) -> Result<BTreeMap<String, f64>> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let write = |name: &str, text: String| {
        fs::write(out.join(name), text).with_context(|| format!("cannot write {name} in {}", out.display()))
    };
    let mut times = BTreeMap::new();
    for row in &ROWS {
        let (stem, sample) = (row.stem(), cold(&row.stem())?);
        write(&format!("{stem}.ptx"), sample.ptx)?;
        times.insert(stem, sample.milliseconds);
    }
    write("compile_ms.json", serde_json::to_string_pretty(&times)? + "\n")?;
    Ok(times)
}
