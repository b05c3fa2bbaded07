//! Four programs that are written as array expressions, with no kernel. Each prints its result, and checks it.
//!
//! Name some to run just those. A path that ends in `.png` is where the picture goes:
//!
//! ```text
//! cargo run --example arrays -- heat k_means plate.png
//! ```

mod black_scholes;
mod conjugate_gradients;
mod heat;
mod k_means;

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use tile_dsl::prelude::*;

fn main() -> Result<()> {
    let (pictures, wanted): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|argument| argument.ends_with(".png"));
    let picture = pictures.last().map_or_else(|| env::temp_dir().join("tile-dsl-heat.png"), PathBuf::from);
    let device = Device::auto()?;
    let examples: [(&str, &dyn Fn() -> Result<()>); _] = [
        ("black_scholes", &|| black_scholes::run(&device)),
        ("conjugate_gradients", &|| conjugate_gradients::run(&device)),
        ("heat", &|| heat::run(&device, &picture)),
        ("k_means", &|| k_means::run(&device)),
    ];
    let names = examples.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no example `{unknown}`; choose from {}", names.join(", "));
    }
    for (name, run) in examples.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        println!("{name} on {}", device.name());
        run().with_context(|| format!("{name} failed"))?;
    }
    Ok(())
}
