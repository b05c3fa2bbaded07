//! The file to which our side and the peers' add each result as they get it, a line of JSON at a time.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Our kernel with its usual tile and no launch options.
pub const OURS: &str = "ours";
/// Our kernel with the best setting of a sweep.
pub const TUNED: &str = "ours, tuned";
/// The driver's launch call alone.
pub const BARE_LAUNCH: &str = "a bare launch";

/// How one setting of one contender did on one problem.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The problem's name.
    pub problem: String,
    /// Whose kernel it is.
    pub contender: String,
    /// Its tile and options.
    pub setting: String,
    /// Whether this is one of the short trials that choose a setting, and not the contender's result.
    pub trial: bool,
    /// The median time. A rehearsal has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microseconds: Option<f64>,
    /// Why it was refused, or how its result was wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Record {
    /// A contender's latest result for a problem that has a time, with that time. Trials do not count.
    pub fn latest<'a>(records: &'a [Record], problem: &str, contender: &str) -> Option<(&'a Record, f64)> {
        let results = records.iter().rev().filter(|record| !record.trial && record.problem == problem);
        results.filter(|record| record.contender == contender).find_map(|record| Some((record, record.microseconds?)))
    }

    /// Adds this to the file at `path`.
    pub fn append(&self, path: &Path) -> Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        print!("{line}");
        let file = OpenOptions::new().create(true).append(true).open(path);
        let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The records in the file at `path`, if there is one.
pub fn read(path: &Path) -> Result<Vec<Record>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let context = || format!("cannot read {}", path.display());
    let bytes = fs::read(path).with_context(context)?;
    serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>().with_context(context)
}
