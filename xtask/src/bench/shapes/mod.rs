//! Kernels on shapes that nothing was tuned to: odd pitches, narrow types, thin tiles and high ranks, at three sizes.

mod expressions;
mod library;
mod own;
mod rig;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bench::report::{Goal, Line, Measure, misses_and_worst};
use rig::{Outcome, Rig, Tally};
use tile_dsl::Simulation;
use tile_dsl::prelude::{Device, Devices};
use tile_dsl::sim::Arch;
use workloads::numbers::assert_close;

use super::Lacking;
use super::alone::SECTOR_BYTES;
use crate::process;

/// Small, large and ten times that, in elements.
const SIZES: [usize; 3] = [30_000, 300_000, 3_000_000];

/// The bytes of the widest access.
const VECTOR: u64 = 16;

const LANES: f64 = 32.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// No element need leave its warp.
    Streams,
    /// Warps pass elements through shared memory, to turn a matrix round or to combine a long row.
    Exchanges,
    /// It uses tensor cores, and so is compiled differently for each target.
    Multiplies,
}

struct Case {
    name: &'static str,
    /// The bytes to which its least aligned array is aligned.
    grain: u64,
    kind: Kind,
    run: fn(&Rig) -> Outcome,
}

impl Case {
    fn streams(name: &'static str, grain: u64, run: fn(&Rig) -> Outcome) -> Case {
        Case { name, grain, kind: Kind::Streams, run }
    }

    fn exchanges(name: &'static str, grain: u64, run: fn(&Rig) -> Outcome) -> Case {
        Case { name, grain, kind: Kind::Exchanges, run }
    }

    fn multiplies(name: &'static str, grain: u64, run: fn(&Rig) -> Outcome) -> Case {
        Case { name, grain, kind: Kind::Multiplies, run }
    }
}

fn cases() -> impl Iterator<Item = Case> {
    own::cases().into_iter().chain(library::cases()).chain(expressions::cases())
}

/// Runs a case at each size and on each of its targets, and checks it against the CPU device.
pub fn in_this_process(name: &str) -> Result<Vec<Tally>> {
    let case = cases().find(|case| case.name == name).with_context(|| format!("no case is called {name}"))?;
    let (mut tallies, multiplies) = (Vec::new(), case.kind == Kind::Multiplies);
    for elements in SIZES {
        let (expected, _) = (case.run)(&Rig::new(Device::cpu(), elements))?;
        for arch in [Arch::Sm80, Arch::Sm90a].into_iter().take(1 + usize::from(multiplies)) {
            let mut simulation = Simulation::of(arch);
            simulation.options.race_checks = false;
            let (actual, tally) = (case.run)(&Rig::new(Device::simulator(simulation)?, elements))?;
            assert_close(&actual, &expected, 1.0 / 64.0, if multiplies { 1.0 / 16.0 } else { 1e-5 });
            tallies.push(tally);
        }
    }
    Ok(tallies)
}

/// The bytes that all the PTX in a folder spills.
fn spills(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.to_string_lossy();
        let Some(target) = name.strip_suffix(".ptx").and_then(|name| name.rsplit('.').nth(1)) else { continue };
        let mut ptxas = Command::new("ptxas");
        ptxas.args(["--verbose", "--gpu-name", target, "--output-file"]).arg(folder.join("cubin")).arg(&path);
        let output = ptxas.output().map_err(|_| Lacking("there is no `ptxas` on the PATH".into()))?;
        let log = String::from_utf8(output.stderr)?;
        ensure!(output.status.success(), "{name} does not assemble: {log}");
        let stores = log.split_once(" bytes spill stores").and_then(|(before, _)| before.rsplit(' ').next());
        bytes += stores.context("`ptxas` does not count spills")?.parse::<u64>()?;
    }
    Ok(bytes)
}

/// A case's line for each measure that applies to it.
fn lines(case: &Case) -> Result<Vec<Line>> {
    let (folder, mut child) = (tempfile::tempdir()?, Command::new(env::current_exe()?));
    let tallies: Vec<Tally> = process::json(child.args(["shapes", case.name]).env("TILE_DUMP", folder.path()))?;
    let total = |count: fn(&Tally) -> u64| tallies.iter().map(count).sum::<u64>() as f64;
    let (used, grain) = (total(|it| it.used_bytes), case.grain as f64);
    let line = |name, unit, goal, ours: f64, (beside, other): (&str, f64)| {
        Measure { name, unit, goal: Goal::AtMost(goal) }.line(case.name, ours, (beside, other.round()))
    };
    // A misaligned access of a whole warp touches one sector more.
    let sectors = used / SECTOR_BYTES as f64 * if case.grain < VECTOR { 1.0 + 1.0 / grain } else { 1.0 };
    let slowest = tallies.iter().map(|it| it.compile_ms).fold(0.0, f64::max);
    let mut lines = vec![
        line("Odd shapes", "sectors", 1.1, total(|it| it.sectors), ("what alignment allows", sectors)),
        line("Odd shapes", "bank conflicts", 1.0, total(|it| it.bank_conflicts), ("the limit", 0.0)),
        line("Odd shapes", "bytes spilt", 1.0, spills(folder.path())? as f64, ("the limit", 0.0)),
        line("Odd shapes", "ms to compile", 1.0, slowest, ("the limit", 25.0)),
    ];
    if case.kind != Kind::Multiplies {
        let trip = if case.kind == Kind::Exchanges { ("one trip", used / 64.0) } else { ("the limit", 0.0) };
        lines.extend([
            line("Odd shapes", "accesses", 2.0, total(|it| it.accesses), ("full warps", used / (LANES * grain))),
            line("Odd shapes", "shared passes", 1.0, total(|it| it.shared_passes), trip),
            line("Odd shapes", "instructions", 1.0, total(|it| it.instructions), ("8 a byte", 8.0 * used / LANES)),
        ]);
    }
    Ok(lines)
}

/// For each measure, the cases that miss their goal, and the worst of the others.
pub fn measure() -> Result<Vec<Line>> {
    let mut measures = BTreeMap::<String, Vec<Line>>::new();
    for case in cases() {
        let lines = lines(&case)?;
        let ratios = lines.iter().filter_map(|line| line.figures.filter(|it| it.0 > 0.0).map(|it| (it, &line.unit)));
        let ratios: Vec<_> = ratios.map(|((ours, other), unit)| format!("{unit} {:.2}x", ours / other)).collect();
        eprintln!("  {}: {}", case.name, ratios.join(", "));
        lines.into_iter().for_each(|line| measures.entry(line.unit.clone()).or_default().push(line));
    }
    Ok(measures.into_values().flat_map(misses_and_worst).collect())
}
