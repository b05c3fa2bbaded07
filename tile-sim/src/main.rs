//! Runs the launch that a `launch.json` describes.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tile_sim::case::{Case, CaseError};
use tile_sim::{Error, Options};

/// Runs a PTX kernel on a simulated GPU, and checks it for races and other faults.
///
/// Exits with 1 if a check stops the kernel, and with 2 if the input is not valid.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The description of the launch; see docs/debugging.md.
    launch: PathBuf,
    /// Write every buffer, as the kernel left it, to this safetensors file.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also refuse what other compilers rely on but the ISA does not promise, such as no proxy fence after cp.async.
    #[arg(long)]
    strict: bool,
    /// Skip the happens-before checks, for speed.
    #[arg(long)]
    no_race_checks: bool,
    /// Pick the order of blocks and warps, and the errors of .approx instructions.
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    /// The most warp instructions that one block may run.
    #[arg(long, value_name = "STEPS", default_value_t = Options::default().step_limit)]
    step_limit: u32,
    /// Host threads; 0 means one per core.
    #[arg(long, default_value_t = Options::default().threads)]
    threads: usize,
    /// Print what the kernel did: sectors, bank conflicts, the instruction mix and occupancy.
    #[arg(long)]
    counters: bool,
    /// Delete each barrier, wait and fence in turn, and print what the checks then find.
    #[arg(long, conflicts_with_all = ["out", "counters", "no_race_checks"])]
    mutate: bool,
}

fn run(arguments: &Arguments) -> Result<(), CaseError> {
    let Arguments { strict, seed, step_limit, threads, .. } = *arguments;
    let options = Options { strict, race_checks: !arguments.no_race_checks, seed, step_limit, threads };
    let case = Case::read(&arguments.launch)?;
    let finished = case.run(case.ptx(), options, arguments.counters)?;
    if arguments.mutate {
        for mutant in tile_sim::mutants(case.ptx())? {
            let verdict = match case.run(&mutant.ptx, options, false) {
                Ok(_) => "none".into(),
                Err(CaseError::Simulator(Error::Fault(fault))) => fault.kind.to_string(),
                Err(error) => return Err(error),
            };
            println!("{} {} {verdict}", mutant.line, mutant.instruction);
        }
    }
    finished.counters.iter().for_each(|counters| println!("{counters}"));
    arguments.out.iter().try_for_each(|path| finished.save(path))
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::from(if matches!(error, CaseError::Simulator(Error::Fault(_))) { 1 } else { 2 })
}
