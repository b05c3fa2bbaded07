//! What a user waits for: a clean build of a crate of fifty kernels, and a check and a build after editing one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bench::report::{Goal, Line, Measure};

use super::Lacking;
use crate::process::{cargo, root, text};

const KERNELS: usize = 50;

/// Kernels of `workloads`, each with the shape of its arrays and a launch.
const LAUNCHES: [(&str, &str, &str); 5] = [
    ("attention", "[1, 8, 64]", "::<_, 64, _>(y.partition::<1, 128, 64>(), &x, &x, &x, 1.0)"),
    ("matmul", "[8, 8]", "::<_, _, 32>(y.partition::<128, 128>(), &x, &x)"),
    ("softmax", "[8, 8]", "(y.partition::<1, 1024>(), &x)"),
    ("transpose", "[8, 8]", "(y.partition::<64, 64>(), &x)"),
    ("add", "[8]", "(y.partition::<1024>(), &x, &x)"),
];

/// Writes a crate with each kernel in a module of its own.
fn write_crate(folder: &Path) -> Result<()> {
    let source = fs::read_to_string(root().join("workloads/src/kernels.rs"))?;
    let (mut modules, mut calls) = (String::new(), String::new());
    fs::create_dir_all(folder.join("src"))?;
    for (number, (name, shape, launch)) in LAUNCHES.iter().cycle().take(KERNELS).enumerate() {
        let kernel = source.split("\n\n").find(|item| item.contains(&format!("pub fn {name}<")));
        let kernel = kernel.with_context(|| format!("`workloads` has no kernel called {name}"))?;
        let arrays = format!("let (x, mut y) = (device.zeros({shape})?, device.zeros({shape})?);");
        let run = format!("pub fn run(device: &Device) -> Result<(), Error> {{ {arrays} {name}{launch}.launch() }}");
        fs::write(folder.join(format!("src/k{number}.rs")), format!("use tile_dsl::prelude::*;\n{kernel}\n{run}\n"))?;
        modules += &format!("mod k{number};\n");
        calls += &format!("k{number}::run(&device)?;\n");
    }
    let main = format!("fn main() -> Result<(), Error> {{ let device = Device::auto()?;\n{calls}Ok(()) }}");
    fs::write(folder.join("src/main.rs"), format!("use tile_dsl::prelude::*;\n{modules}{main}\n"))?;
    let header = "[package]\nname = \"fifty\"\nedition = \"2024\"\n[workspace]\n[dependencies]";
    fs::write(folder.join("Cargo.toml"), format!("{header}\ntile-dsl = {{ path = {:?} }}\n", root()))?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(())
}

/// The CPU time of all the processes that this one has waited for.
fn children_seconds() -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let status = fs::read_to_string("/proc/self/stat").map_err(|_| Lacking("there is no /proc".into()))?;
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

pub fn measure() -> Result<Vec<Line>> {
    let folder = tempfile::tempdir()?;
    let (folder, edited) = (folder.path(), folder.path().join("src/k0.rs"));
    write_crate(folder)?;
    let seconds = |task: &str| -> Result<f64> {
        let start = children_seconds()?;
        let mut command = cargo();
        // A crate from a registry is never built incrementally, but one from a path would be.
        command.current_dir(folder).args([task, "--quiet", "--config", "profile.dev.package.'*'.incremental=false"]);
        text(command.env("CARGO_TARGET_DIR", folder.join("target")).env_remove("CARGO_INCREMENTAL"))?;
        Ok(children_seconds()? - start)
    };
    let after_an_edit = |task| {
        fs::write(&edited, fs::read_to_string(&edited)?.replacen("let q = ", "let scale = scale * 2.0;\nlet q = ", 1))?;
        seconds(task)
    };
    let line = |case, ours, limit| {
        Measure { name: "Fifty kernels", unit: "CPU seconds", goal: Goal::AtMost(1.0) }.line(
            case,
            ours,
            ("the limit", limit),
        )
    };
    let (clean, rebuilt) = (seconds("build")?, after_an_edit("build")?);
    seconds("check")?;
    Ok(vec![
        line("a clean debug build", clean, 120.0),
        line("cargo build after editing one", rebuilt, 5.0),
        line("cargo check after editing one", after_an_edit("check")?, 2.0),
    ])
}
