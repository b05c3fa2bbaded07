//! Hands a row to the peers' Python, which this program carries.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use bench::problems::Problem;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Bench;
use crate::answers::Answer;
use crate::timing::METHOD;

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../peers/", $name)))),*] };
}

const SOURCES: [(&str, &str); 11] = sources!(
    "dense_peers.py",
    "decoding.py",
    "expression_peers.py",
    "formulas.py",
    "gpu.py",
    "interpreter.py",
    "job.py",
    "row_peers.py",
    "torch_peers.py",
    "triton_peers.py",
    "triton_rivals.py"
);

const HAS_PEERS: &str = "import importlib.util as i, sys; sys.exit(not all(map(i.find_spec, ['torch', 'triton'])))";

#[derive(Serialize)]
struct Answered<'a> {
    #[serde(flatten)]
    problem: &'a Problem,
    #[serde(flatten)]
    answer: Answer,
}

pub fn run(bench: Bench, side: &str, problems: &[Problem], python: &Path) -> Result<()> {
    // A build runs nothing, and its problems are too large to answer quickly on a small machine.
    let answer = |problem| if side == "triton-build" { Answer::default() } else { Answer::of(problem) };
    let answered = problems.iter().map(|problem| Answered { problem, answer: answer(problem) });
    hand_over(bench, side, "gpu.py", || Ok(json!({ "problems": Vec::from_iter(answered) })), python)
}

/// Becomes the Python process, so that whatever ends this row ends that too. `work` gives the script's part of the job.
pub fn hand_over(
    bench: Bench,
    side: &str,
    script: &str,
    work: impl FnOnce() -> Result<Value>,
    python: &Path,
) -> Result<()> {
    let Bench { device, rehearsal, log } = bench;
    drop(device);
    if rehearsal && !Command::new(python).args(["-c", HAS_PEERS]).status().is_ok_and(|status| status.success()) {
        println!("skipped: {} lacks PyTorch or Triton; TILE_PYTHON names another", python.display());
        return Ok(());
    }
    let mut job = work()?;
    let method = json!({ "side": side, "rehearsal": rehearsal, "log": log, "method": METHOD });
    method.as_object().into_iter().flatten().for_each(|(name, value)| job[name] = value.clone());

    let folder = log.with_file_name("peers");
    fs::create_dir_all(&folder)?;
    for (name, text) in SOURCES.into_iter().chain([("job.json", &*job.to_string())]) {
        fs::write(folder.join(name), text).with_context(|| format!("cannot write {name} in {}", folder.display()))?;
    }
    let mut command = Command::new(python);
    command.args([folder.join(script), folder.join("job.json")]);
    command.env("TRITON_INTERPRET", if rehearsal && side == "triton" { "1" } else { "0" });
    Err(command.exec()).with_context(|| format!("cannot run {}; TILE_PYTHON names another Python", python.display()))
}
