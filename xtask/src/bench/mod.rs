//! `cargo xtask bench`. Each group gives ratios from one run on one machine.

mod alone;
mod builds;
mod decoding;
mod expressions;
mod gpu;
mod growth;
pub mod launch;
mod page;
mod peers;
mod plot;
pub mod shapes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use bench::report::{self, Line};
use clap::ValueEnum;
use peers::Peers;
use serde::{Deserialize, Serialize};

use crate::process::{root, text};

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Options {
    /// The groups to run; by default, all that this machine can.
    groups: Vec<Group>,
    /// The folder with the peers' kernels, baseline.py and requirements.txt.
    #[arg(long, value_name = "DIR", default_value_os_t = root().join("../shared/peers"))]
    peers: PathBuf,
    /// A Python that has the peers' requirements. By default they are installed under target/ (1.2 GB).
    #[arg(long, env = "TILE_PYTHON", value_name = "PATH")]
    python: Option<PathBuf>,
    /// How many times each peer compiles each kernel.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    samples: u32,
    /// Take the GPU's times from this folder, which a bundle's run.sh filled.
    #[arg(long, value_name = "RESULTS")]
    gpu_results: Option<PathBuf>,
    /// Write the figures to this file too.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Put the figures in docs/performance.json, and draw the page and its plot again.
    #[arg(long)]
    record: bool,
    /// Measure nothing, and draw the page and its plot from docs/performance.json.
    #[arg(long, exclusive = true)]
    redraw: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Group {
    /// Compile time and machine code, beside Triton and cuTile.
    Compile,
    /// The CPU device, beside Triton's interpreter.
    Cpu,
    /// Array expressions on the CPU device beside NumPy, and their use of memory in the simulator.
    Expressions,
    /// A language model on the CPU device and the simulators, beside Transformers.
    Decoding,
    /// Bank conflicts and use of sectors, in the simulator.
    Memory,
    /// The same with access widths, spills and compile time, on shapes that nothing was tuned to.
    Shapes,
    /// The instructions that a warm launch adds to the driver's, counted by valgrind.
    Launch,
    /// Time and memory with ten times the ops, elements or nodes.
    Scaling,
    /// The time that a user's crate takes to build and to check.
    Builds,
    /// The crates that a user's build pulls in.
    Crates,
    /// Kernels and launches on a GPU, beside cuBLAS, PyTorch and Triton.
    Gpu,
}

impl Group {
    fn name(self) -> String {
        self.to_possible_value().expect("no group is hidden").get_name().into()
    }
}

/// What one group found.
#[derive(Serialize, Deserialize)]
struct Figures {
    /// The hardware, and the versions of the tools.
    machine: String,
    lines: Vec<Line>,
}

type Results = BTreeMap<Group, Figures>;

/// Runs the chosen groups and prints their table. A missed goal is a result, not an error.
pub fn run(options: &Options) -> Result<()> {
    if options.redraw {
        return page::record(Results::new());
    }
    ensure!(!cfg!(debug_assertions), "benchmarks need a release build; run `cargo xtask bench`");
    let groups = if options.groups.is_empty() { Group::value_variants() } else { &options.groups };
    let (mut results, mut failed) = (Results::new(), Vec::new());
    for &group in groups {
        eprintln!("measuring `{}`", group.name());
        match measure(group, options) {
            Ok(mut figures) => {
                report::worst_first(&mut figures.lines);
                results.insert(group, figures);
            }
            Err(error) if error.is::<Lacking>() && options.groups.is_empty() => {
                eprintln!("skipped `{}`: {error}", group.name());
            }
            // The other groups took minutes, so their figures are kept.
            Err(error) => failed.push(format!("`{}` failed: {error:#}", group.name())),
        }
    }
    let lines: Vec<_> = results.values().flat_map(|figures| figures.lines.clone()).collect();
    print!("{}", report::table(&lines));
    options.json.iter().try_for_each(|path| write_json(path, &results))?;
    if options.record {
        page::record(results)?;
    }
    ensure!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(())
}

/// Something that a group needs and this machine does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Lacking(String);

fn measure(group: Group, options: &Options) -> Result<Figures> {
    let peers = || Peers::find(&options.peers, options.python.as_deref(), options.samples);
    let beside_peers = |measure: fn(&Peers) -> Result<Vec<Line>>| {
        let peers = peers()?;
        Ok(Figures { machine: format!("{}; {}", host()?, peers.versions()?), lines: measure(&peers)? })
    };
    let lines = match group {
        Group::Compile => {
            let Figures { machine, lines } = beside_peers(Peers::compile)?;
            return Ok(Figures {
                machine: format!("{machine}; peers' times are medians of {}", options.samples),
                lines,
            });
        }
        Group::Cpu => return beside_peers(Peers::interpret),
        Group::Decoding => {
            let (lines, versions) = decoding::measure(options.python.as_deref())?;
            return Ok(Figures { machine: format!("{}; {versions}", host()?), lines });
        }
        Group::Expressions => {
            let (lines, version) = expressions::measure(peers()?.python())?;
            return Ok(Figures { machine: format!("{}; {version}", host()?), lines });
        }
        Group::Gpu => return gpu::measure(options.gpu_results.as_deref()),
        Group::Memory => alone::memory()?,
        Group::Shapes => shapes::measure()?,
        Group::Launch => launch::measure()?,
        Group::Scaling => [alone::scaling()?, growth::measure()?].concat(),
        Group::Builds => builds::measure()?,
        Group::Crates => alone::crates()?,
    };
    Ok(Figures { machine: host()?, lines })
}

fn host() -> Result<String> {
    let facts = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = facts.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let rustc = text(Command::new("rustc").arg("--version"))?;
    let rustc: Vec<_> = rustc.split_whitespace().take(2).collect();
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    Ok(format!("{model}, {} cores; {}", thread::available_parallelism()?, rustc.join(" ")))
}

fn write_json(path: &Path, results: &Results) -> Result<()> {
    let json = serde_json::to_string_pretty(results)? + "\n";
    fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))
}
