//! Lets heat spread through a plate whose surroundings are cold, and saves a picture of it before and after.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tile_dsl::prelude::*;

const SIDE: usize = 128;
const STEPS: usize = 60;
/// The share of its heat that a cell gives each neighbour in a step. Above a quarter, the scheme is unstable.
const RATE: f32 = 0.2;

pub fn run(device: &Device, picture: &Path) -> Result<()> {
    let x = device.linspace(-1.0f32, 1.0, SIDE);
    let y = x.spread(Axis::<1>);
    let ring = ((x.powi(2) + y.powi(2)).sqrt() - 0.6).abs().lt(0.08);
    let bar = (&x - &y).abs().lt(0.06);
    let start = (ring | bar).cast::<f32>().eval()?;

    let mut plate = start.eval()?;
    for _ in 0..STEPS {
        plate.update(|heat| {
            let neighbours = |by| heat.shift(by, 0.0, Axis::<0>) + heat.shift(by, 0.0, Axis::<1>);
            heat + RATE * (neighbours(1) + neighbours(-1) - 4.0 * heat)
        })?;
    }

    let (peak, kept) = (plate.max().item()?, (plate.sum() / start.sum()).item()?);
    println!(
        "  after {STEPS} steps the peak has fallen from 1 to {peak:.4}, and {:.2}% of the heat is left",
        100.0 * kept
    );
    let expected = (0..STEPS).fold(start.to_vec()?, |heat, _| step_on_the_host(&heat));
    let error = (&plate - &device.upload([SIDE, SIDE], &expected)?).norm(Norm::Max).item()?;
    println!("  plain loops agree to {error:.1e}");
    ensure!(error < 1e-5, "that is too far");

    save(start.concatenate(&plate, Axis::<1>), picture)
        .with_context(|| format!("cannot save {}", picture.display()))?;
    println!("  the picture is {}", picture.display());
    Ok(())
}

/// Draws each cell as 3 by 3 pixels, from black through red and yellow to white.
fn save(heat: Expr<'_, f32, 2>, path: &Path) -> Result<()> {
    let channels = heat.device().context("the heat is on no device")?.arange::<f32>(3);
    let heat = heat.repeat(3, Axis::<0>).repeat(3, Axis::<1>);
    let pixels = ((3.0 * heat.spread(Axis::<2>) - channels) * 255.0).cast::<u8>().eval()?; // a cast saturates

    let [height, width, _] = pixels.shape();
    let mut encoder = png::Encoder::new(File::create(path)?, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels.to_vec()?)?;
    Ok(writer.finish()?)
}

fn step_on_the_host(heat: &[f32]) -> Vec<f32> {
    let at = |i: usize, j: usize| if i < SIDE && j < SIDE { heat[i * SIDE + j] } else { 0.0 };
    let around = |i: usize, j: usize| at(i.wrapping_sub(1), j) + at(i + 1, j) + at(i, j.wrapping_sub(1)) + at(i, j + 1);
    (0..heat.len()).map(|cell| (1.0 - 4.0 * RATE) * heat[cell] + RATE * around(cell / SIDE, cell % SIDE)).collect()
}
