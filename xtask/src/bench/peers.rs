//! The groups beside Triton and cuTile that need no GPU. `bench/peers/host.py` measures the peers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench::report::{Goal, Line, Measure, at_limit};
use serde::Deserialize;
use tile_dsl::prelude::Device;
use workloads::{ROWS, Row};

use super::Lacking;
use crate::compile;
use crate::process::{json, root, text};

const TO_PTX: Measure = Measure { name: "To PTX", unit: "ms", goal: Goal::Faster(20.0) };
const TO_CUBIN: Measure = Measure { name: "To cubin", unit: "ms", goal: Goal::Faster(1.0) };
const HOT_LOOP: Measure = Measure { name: "Hot loop", unit: "instructions", goal: Goal::AtMost(1.0) };
const WHOLE_KERNEL: Measure = Measure { name: "Whole kernel", ..HOT_LOOP };
const NARROW: Measure = Measure { name: "Accesses under 128 bits", ..HOT_LOOP };
const SPILLS: Measure = Measure { name: "Spills", unit: "bytes", ..HOT_LOOP };
const WARNINGS: Measure = Measure { name: "Warnings of ptxas", unit: "lines", ..HOT_LOOP };
const INTERPRETED: Measure = Measure { name: "CPU device", unit: "ms", goal: Goal::Faster(20.0) };

/// What `ptxas` made of a kernel.
#[derive(Deserialize)]
struct Code {
    /// In the hot loop, or in the whole kernel if it uses no tensor cores.
    instructions: f64,
    /// What the tensor-core instructions among them do for one warp.
    tensor_flops: f64,
    spill_bytes: f64,
    /// The kernel's global loads and stores that move less than 128 bits a thread.
    narrow_accesses: f64,
}

#[derive(Deserialize)]
struct Peer {
    to_intermediate_ms: f64,
    to_cubin_ms: f64,
    code: Code,
}

#[derive(Deserialize)]
struct Comparison {
    ptxas_ms: f64,
    warnings: Vec<String>,
    ours: Code,
    peers: BTreeMap<String, Peer>,
}

/// The peers' kernels, and a Python that can run them.
pub struct Peers {
    folder: PathBuf,
    python: PathBuf,
    samples: u32,
}

impl Peers {
    /// Without a `python`, this installs the peers' requirements under `target/`.
    pub fn find(folder: &Path, python: Option<&Path>, samples: u32) -> Result<Peers> {
        let lacking = Lacking(format!("{} has no baseline.py; name the folder with --peers", folder.display()));
        ensure!(folder.join("baseline.py").exists(), lacking);
        let install = || -> Result<PathBuf> {
            let environment = root().join("target/peers");
            eprintln!("installing the peers in {}", environment.display());
            text(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
            let requirements = folder.join("requirements.txt");
            text(Command::new(environment.join("bin/pip")).args(["install", "numpy", "-r"]).arg(requirements))?;
            Ok(environment.join("bin/python"))
        };
        let python = python.map_or_else(install, |python| Ok(python.into()))?;
        Ok(Peers { folder: folder.into(), python, samples })
    }

    /// It has NumPy too.
    pub fn python(&self) -> &Path {
        &self.python
    }

    fn script(&self) -> Command {
        let mut command = Command::new(&self.python);
        command.arg("-B").arg(root().join("bench/peers/host.py")).env("PYTHONPATH", &self.folder);
        command
    }

    /// The peers' versions.
    pub fn versions(&self) -> Result<String> {
        json(self.script().arg("versions"))
    }

    /// The best time of several warm launches on each side, once the results are checked.
    pub fn interpret(&self) -> Result<Vec<Line>> {
        let device = Device::cpu();
        let line = |row: &Row| {
            let mut case = row.case(&device, row.large)?;
            case.kernel().launch()?;
            case.check()?;
            let mut ours = f64::INFINITY;
            for _ in 0..20 {
                let start = Instant::now();
                case.kernel().launch()?;
                device.synchronize()?;
                ours = ours.min(1e3 * start.elapsed().as_secs_f64());
            }
            let size = row.large.to_string();
            let triton = json(self.script().env("TRITON_INTERPRET", "1").args(["interpret", row.name, &size]))?;
            Ok(INTERPRETED.line(row.name, ours, ("Triton's interpreter", triton)))
        };
        ROWS.iter().filter(|row| row.target == "sm_80").map(line).collect()
    }

    /// Compile times and machine code of every row.
    pub fn compile(&self) -> Result<Vec<Line>> {
        let folder = tempfile::tempdir()?;
        let times = compile::write_rows(folder.path())?;
        let [mut to_ptx, mut to_cubin, mut sizes, mut spills, mut narrow, mut warned] = Default::default();
        for row in &ROWS {
            let (stem, samples) = (row.stem(), self.samples.to_string());
            let ptx = folder.path().join(format!("{stem}.ptx"));
            let Comparison { ptxas_ms, warnings, ours, peers } =
                json(self.script().args(["compile", row.name, row.target, &samples]).arg(ptx))?;
            let best = |figure: &dyn Fn(&Peer) -> f64| {
                let figures = peers.iter().map(|(name, peer)| (name.as_str(), figure(peer)));
                figures.min_by(|a, b| a.1.total_cmp(&b.1)).context("no peer was measured")
            };
            let add =
                |lines: &mut Vec<Line>, measure: Measure, ours, other| lines.push(measure.line(&stem, ours, other));
            add(&mut to_ptx, TO_PTX, times[&stem], ("Triton", peers["Triton"].to_intermediate_ms));
            add(&mut to_cubin, TO_CUBIN, times[&stem] + ptxas_ms, best(&|peer| peer.to_cubin_ms)?);

            // A trip of a peer's loop may do more or less than one of ours, so its count is scaled to our FLOPs.
            let scale = |code: &Code| ours.tensor_flops.max(1.0) / code.tensor_flops.max(1.0);
            let size = if peers["Triton"].code.tensor_flops > 0.0 { HOT_LOOP } else { WHOLE_KERNEL };
            add(&mut sizes, size, ours.instructions, best(&|peer| peer.code.instructions * scale(&peer.code))?);
            let none = ("the limit", 0.0);
            add(&mut spills, SPILLS, ours.spill_bytes, none);
            add(&mut narrow, NARROW, ours.narrow_accesses, none);
            add(&mut warned, WARNINGS, warnings.len() as f64, none);
            warnings.iter().for_each(|warning| eprintln!("{stem}: {warning}"));
        }
        let means = vec![
            Measure { goal: Goal::Faster(50.0), ..TO_PTX }.mean("Triton", &to_ptx, ROWS.len()),
            Measure { goal: Goal::Faster(2.5), ..TO_CUBIN }.mean("the faster peer", &to_cubin, ROWS.len()),
        ];
        Ok([means, to_ptx, to_cubin, sizes, at_limit(spills), at_limit(narrow), at_limit(warned)].concat())
    }
}
