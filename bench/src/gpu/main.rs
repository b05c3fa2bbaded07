//! Times our kernels and the peers' on a GPU, one row at a time. Anywhere else it rehearses, and records no times.

mod answers;
mod arrays;
mod bare;
mod decoding;
mod dense;
mod expressions;
mod kernels;
mod ours;
mod peers;
mod rows;
mod sweep;
mod timing;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bench::log::{self, Record};
use bench::problems::{self, Problem};
use bench::{ratios, report};
use clap::{ArgGroup, Parser};
use tile_dsl::prelude::{Device, Devices};

/// Benchmarks on the device that TILE_DEVICE names.
#[derive(Parser)]
#[command(group(ArgGroup::new("action").required(true)))]
struct Options {
    /// Print the names of the rows, those that tell the most first.
    #[arg(long, group = "action")]
    list: bool,
    /// Run one row, and add its results to bench.jsonl.
    #[arg(long, value_name = "ROW", group = "action")]
    exact: Option<String>,
    /// Print the ratios so far, worst first, and write them to ratios.json.
    #[arg(long, group = "action")]
    report: bool,
    /// The folder of those files.
    #[arg(long, env = "TILE_RESULTS", value_name = "DIR", default_value = ".")]
    results: PathBuf,
    /// The Python that has PyTorch and Triton.
    #[arg(long, env = "TILE_PYTHON", value_name = "PATH", default_value = "python3")]
    python: PathBuf,
}

/// A side, and the start of the names of its problems. A first ratio for every problem is cheap and comes first. Then
/// come the sides that compile many kernels, in rows short enough for the bundle's time limit.
const ROWS: &str = "
    ours/matmul/nt ours/attention ours/memory ours/launch ours/fused ours/matmul/nn ours/matmul/t ours/matmul/fp8
    ours/llm compile/llm
    torch/matmul torch/attention torch/memory
    sweep/matmul/nt triton/matmul/nt sweep/attention/128 triton/attention sweep/memory triton/launch
    sweep/fused compile/fused/gelu compile/memory sweep/attention/64
    ours/dense torch/dense
    ours/expressions torch/expressions first/expressions
    compile/expressions/map compile/expressions/reduce compile/expressions/fused
    ours/rows ours/draws torch/rows torch/draws compile/rows/norm compile/rows/exp compile/rows/model compile/rows/array
    sweep/matmul/nn triton/matmul/nn sweep/matmul/fp8 triton/matmul/fp8
    compile/fused/swiglu compile/fused/bias sweep/matmul/tn sweep/matmul/tt triton/matmul/t";

/// In place of a GPU, these show that Triton compiles every setting for one.
const REHEARSAL_ROWS: &str =
    "triton-build/matmul/n triton-build/matmul/t triton-build/matmul/fp8 triton-build/attention";

/// Where a row runs, and where its results go.
pub struct Bench {
    device: Device,
    /// Whether the device is anything but a real GPU.
    rehearsal: bool,
    log: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let log = options.results.join("bench.jsonl");
    if options.report {
        return print_report(&log::read(&log)?, &options.results);
    }
    if options.exact.as_deref() == Some("ours/expressions") {
        // The wait for a first result includes the driver's compiler, which would otherwise remember an earlier run.
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    }
    let device = Device::auto()?;
    let rehearsal = !bench::is_real_gpu(&device);
    let extra = if rehearsal { REHEARSAL_ROWS } else { "" };
    let mut rows = ROWS.split_whitespace().chain(extra.split_whitespace());
    let Some(row) = options.exact else {
        rows.for_each(|row| println!("{row}"));
        return Ok(());
    };
    let known = rows.find(|known| *known == row).and_then(|row| row.split_once('/'));
    let (side, family) = known.with_context(|| format!("no row is called {row:?}; see --list"))?;
    ensure!(rehearsal || !cfg!(debug_assertions), "times need a release build; make the bundle with `cargo xtask`");
    fs::create_dir_all(&options.results).with_context(|| format!("cannot create {}", options.results.display()))?;
    println!("{device}{}", if rehearsal { ": a rehearsal, with no times" } else { "" });
    fs::write(options.results.join("device.txt"), device.to_string())?;

    let mut problems: Vec<Problem> = problems::all(rehearsal && side != "triton-build");
    problems.retain(|problem| problem.name.starts_with(family));
    let bench = Bench { device, rehearsal, log };
    match side {
        _ if family == "llm" => decoding::run(bench, side, &options.python),
        "ours" | "sweep" => ours::run(&bench, &problems, side == "sweep"),
        _ => peers::run(bench, side, &problems, &options.python),
    }
}

fn print_report(records: &[Record], folder: &Path) -> Result<()> {
    let mut lines = ratios::lines(records);
    report::worst_first(&mut lines);
    let path = folder.join("ratios.json");
    fs::write(&path, serde_json::to_string_pretty(&lines)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    print!("{}", report::table(&lines));
    let checked = records.iter().filter(|record| record.error.is_none()).count();
    println!("\n{checked} results were right, and {} were refused or wrong", records.len() - checked);
    for Record { problem, contender, setting, error, .. } in records.iter().filter(|record| !record.trial) {
        error.iter().for_each(|error| println!("{problem}, {contender} {setting}: {error}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_problem_is_in_one_row_of_each_side_that_its_goals_need() {
        for Problem { name, .. } in problems::all(false) {
            let rows = ROWS.split_whitespace().filter_map(|row| row.split_once('/'));
            let mut sides: Vec<_> = rows.filter(|(_, family)| name.starts_with(family)).map(|(side, _)| side).collect();
            sides.sort();
            let expected = match name.split_once('/').unwrap().0 {
                "matmul" | "attention" => "ours sweep torch triton",
                "fused" => "compile ours sweep",
                "memory" => "compile ours sweep torch",
                "rows" => "compile ours torch",
                "expressions" => "compile first ours torch",
                "draws" | "dense" => "ours torch",
                _ => "ours triton",
            };
            assert_eq!(sides.join(" "), expected, "{name}");
        }
    }
}
