//! Compares each operation of array expressions with NumPy.
//!
//! `compare.py` writes the inputs, the functions here evaluate each case on them, and the script then works out the
//! same cases. Each side has its own list, and a case that the other lacks is a failure.

mod arrangements;
mod elementwise;
mod reductions;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tile_dsl::prelude::*;

use crate::process::root;

/// Options of `cargo xtask numpy`.
#[derive(clap::Args)]
pub struct Options {
    /// A Python that has NumPy.
    #[arg(long, env = "TILE_PYTHON", value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// The seed of the inputs.
    #[arg(long, default_value_t = 0)]
    seed: u32,
}

pub fn run(Options { python, seed }: &Options) -> Result<()> {
    let (device, folder) = (Device::auto()?, tempfile::tempdir()?);
    let script = |step| {
        let mut command = Command::new(python);
        command.arg(root().join("xtask/src/numpy/compare.py")).args([step, &*seed.to_string()]).arg(folder.path());
        let status = command.status().with_context(|| format!("cannot run {}", python.display()))?;
        anyhow::Ok(status.success())
    };
    ensure!(script("inputs")?, "{} made no inputs; --python names one that has NumPy", python.display());
    let sheet = Sheet { device: &device, folder: folder.path(), group: "" };
    for cases in [elementwise::all, reductions::all, arrangements::all] {
        cases(sheet)?;
    }
    println!("{device}");
    ensure!(script("compare")?, "the two sides differ");
    Ok(())
}

/// Where a group of cases finds its inputs, and leaves its results.
#[derive(Clone, Copy)]
struct Sheet<'a> {
    device: &'a Device,
    folder: &'a Path,
    /// The element of the inputs.
    group: &'a str,
}

impl<'a> Sheet<'a> {
    fn of(self, group: &'a str) -> Self {
        Sheet { group, ..self }
    }

    fn input<E: Element, const R: usize>(self, name: &str) -> Result<Array<E, R>> {
        Ok(tile_dsl::npy::load(self.device, self.folder.join(format!("inputs/{}.{name}.npy", self.group)))?)
    }

    fn keep<E: Element, const R: usize>(self, case: &str, result: Expr<'_, E, R>) -> Result<()> {
        self.keep_array(case, &result.eval().with_context(|| format!("{}.{case} failed", self.group))?)
    }

    /// A result's file is named by its case, element and shape. `npy::save` would wait for the disk each time.
    fn keep_array<E: Element, const R: usize>(self, case: &str, result: &Array<E, R>) -> Result<()> {
        let name = format!("results/{}.{case} {} {:?}", self.group, E::ELEMENT, result.shape());
        let path = self.folder.join(&name);
        ensure!(!path.exists(), "there are two of {name}");
        Ok(fs::write(path, E::as_bytes(&result.to_vec()?))?)
    }
}

/// Keeps each `name = expression`.
macro_rules! cases {
    ($sheet:ident: $($name:ident = $result:expr),* $(,)?) => {
        $($sheet.keep(stringify!($name), $result)?;)*
    };
}

/// Keeps the result of each method on `$x` under the method's name.
macro_rules! methods {
    ($sheet:ident, $x:ident $arguments:tt: $($method:ident)*) => {
        $($sheet.keep(stringify!($method), $x.$method $arguments)?;)*
    };
}

/// Calls a generic function for each element.
macro_rules! for_elements {
    ($function:ident($sheet:ident): $($E:ident)*) => {
        $($function::<$E>($sheet.of(stringify!($E)))?;)*
    };
}

use {cases, for_elements, methods};
