//! The groups that are measured against a limit, and need no peer.

use std::collections::BTreeSet;

use anyhow::Result;
use bench::report::{Goal, Line, Measure, at_limit};
use tile_dsl::prelude::{Device, Devices};
use tile_dsl::sim::Counts;
use workloads::{ROWS, Row};

use crate::compile::{self, CHAINS, EXPRESSIONS};
use crate::process::{cargo, text};

pub const SECTOR_BYTES: u64 = 32;

pub fn memory() -> Result<Vec<Line>> {
    let counts = |row: &Row| {
        let device = Device::open(&format!("sim:{}", row.target))?;
        let mut case = row.case(&device, row.small)?;
        let counts = device.profile(|| case.kernel().launch())?.launches[0].total;
        case.check()?;
        Ok((row.stem(), counts))
    };
    Ok(memory_lines(ROWS.iter().map(counts).collect::<Result<_>>()?))
}

/// The bank conflicts and the use of sectors of some named launches.
pub fn memory_lines(launches: Vec<(String, Counts)>) -> Vec<Line> {
    let conflicts = Measure { name: "Bank conflicts", unit: "passes", goal: Goal::AtMost(1.0) };
    let sectors = Measure { name: "Sectors touched", unit: "bytes", goal: Goal::AtMost(1.05) };
    let (mut banks, mut traffic) = (Vec::new(), Vec::new());
    for (name, counts) in launches {
        let touched = SECTOR_BYTES * (counts.load_sectors + counts.store_sectors);
        let used = counts.load_bytes + counts.store_bytes;
        banks.push(conflicts.line(&name, counts.bank_conflicts as f64, ("the limit", 0.0)));
        traffic.push(sectors.line(&name, touched as f64, ("the bytes used", used as f64)));
    }
    [at_limit(banks), at_limit(traffic)].concat()
}

pub fn scaling() -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (kind, [short, long]) in [("kernel", CHAINS), ("expression", EXPRESSIONS)] {
        let (short, long) = (compile::cold(short)?, compile::cold(long)?);
        let (case, beside) = (format!("ten times the ops in one {kind}"), format!("the smaller {kind}"));
        let line = |name, unit, long, short| {
            Measure { name, unit, goal: Goal::AtMost(12.0) }.line(&case, long, (&beside, short))
        };
        lines.push(line("Compile time", "ms", long.milliseconds, short.milliseconds));
        let peaks = long.kibibytes.zip(short.kibibytes);
        lines.extend(peaks.map(|(long, short)| line("Compile memory", "KiB", long as f64, short as f64)));
    }
    Ok(lines)
}

pub fn crates() -> Result<Vec<Line>> {
    let tree = text(cargo().args("tree --package tile-dsl --edges normal,build --prefix none".split(' ')))?;
    let crates: BTreeSet<Vec<&str>> = tree.lines().map(|line| line.split(' ').take(2).collect()).collect();
    let measure = Measure { name: "A user's build", unit: "crates", goal: Goal::AtMost(1.0) };
    Ok(vec![measure.line("default features", crates.len() as f64, ("the limit", 60.0))])
}
