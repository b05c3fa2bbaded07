//! Chores and benchmarks. `docs/testing.md` describes them.

mod bench;
mod bundle;
mod compile;
#[cfg(test)]
mod manual;
mod numpy;
mod package;
mod process;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Chores and benchmarks of tile-dsl.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write each peer kernel as DIR/TARGET-KERNEL.ptx, and its cold compile time to DIR/compile_ms.json.
    Ptx {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Measure everything that this machine can, peers included, and print the ratios, worst first.
    Bench(bench::Options),
    /// Build a folder that runs the hardware probes, the device suite and the benchmarks on a GPU host with no Rust.
    GpuBundle {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Build and run the README's program outside the checkout, from a git URL and from the `.crate` files.
    PackageCheck,
    /// Compare each operation of array expressions with NumPy, on the device that TILE_DEVICE names.
    Numpy(numpy::Options),
    /// Run the hardware probes, the device suite and the benchmarks on TILE_DEVICE, by default `cuda`.
    #[command(hide = true)]
    RunBundle(bundle::RunOptions),
    /// Compile one kernel in this process, and print the result as JSON.
    #[command(hide = true)]
    Compile { kernel: String },
    /// Launch one kernel many times in this process, and print its number of tensors.
    #[command(hide = true)]
    Launch { kernel: String },
    /// Run one case of the group `shapes` in this process, and print its counts as JSON.
    #[command(hide = true)]
    Shapes { case: String },
}

fn main() -> ExitCode {
    run(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Ptx { out } => compile::write_rows(&out)?.iter().for_each(|(stem, ms)| println!("{stem}: {ms:.2} ms")),
        Task::Bench(options) => bench::run(&options)?,
        Task::GpuBundle { out } => bundle::build(&out)?,
        Task::PackageCheck => package::check()?,
        Task::Numpy(options) => numpy::run(&options)?,
        Task::RunBundle(options) => return bundle::run(&options),
        Task::Compile { kernel } => println!("{}", serde_json::to_string(&compile::in_this_process(&kernel)?)?),
        Task::Launch { kernel } => println!("{}", bench::launch::in_this_process(&kernel)?),
        Task::Shapes { case } => println!("{}", serde_json::to_string(&bench::shapes::in_this_process(&case)?)?),
    }
    Ok(ExitCode::SUCCESS)
}
