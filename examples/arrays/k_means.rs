//! Finds clusters by Lloyd's algorithm. Each step is one expression.

use anyhow::{Result, ensure};
use tile_dsl::prelude::*;

const CENTRES: [[f32; 2]; 4] = [[-4.0, -3.0], [-2.0, 4.0], [3.0, -4.0], [5.0, 2.0]];
const POINTS: usize = 4000;
const STEPS: usize = 10;

/// Moves each centre to the mean of the points that are nearest to it. One that has none stays where it is.
fn step(centres: &mut Array<f32, 2>, points: &Array<f32, 2>) -> Result<(), Error> {
    let clusters = points.device().arange::<i64>(centres.shape()[0]);
    centres.update(|centres| {
        let distances = (points.spread(Axis::<1>) - centres).powi(2).sum_along(Axis::<2>);
        let members = clusters.spread(Axis::<1>).eq(distances.argmin_along(Axis::<1>)).cast::<f32>();
        let sizes = members.sum_along(Axis::<1>).spread(Axis::<1>);
        sizes.gt(0.0).select(members.matmul(points) / &sizes, centres)
    })
}

pub fn run(device: &Device) -> Result<()> {
    let truth = device.upload([CENTRES.len(), 2], CENTRES.as_flattened())?;
    let sources = device.arange::<u32>(POINTS) % CENTRES.len() as u32;
    let points = (truth.take(sources, Axis::<0>) + device.random_normal([POINTS, 2], 7)).eval()?;

    // A poor start: four points that are huddled near the origin.
    let mut centres = (points.slice((..CENTRES.len(), ..)) * 0.1).eval()?;
    let (host_points, start) = (points.to_vec()?, centres.to_vec()?);
    for _ in 0..STEPS {
        step(&mut centres, &points)?;
    }
    println!("  {POINTS} points gather round {}", format!("{centres:.2}").replace('\n', ""));

    let expected = (0..STEPS).fold(start, |centres, _| step_on_the_host(&centres, &host_points));
    let error = (&centres - &device.upload(centres.shape(), &expected)?).norm(Norm::Max).item()?;
    let miss = (&centres - &truth).norm_along(Norm::L2, Axis::<1>).max().item()?;
    println!("  plain loops agree to {error:.1e}, and the true centres are within {miss:.3}");
    ensure!(error < 1e-3 && miss < 0.15, "that is too far");
    Ok(())
}

fn step_on_the_host(centres: &[f32], points: &[f32]) -> Vec<f32> {
    let mut totals = [[0.0; 3]; CENTRES.len()];
    for &[x, y] in points.as_chunks().0 {
        let distance = |cluster: &usize| (x - centres[2 * cluster]).hypot(y - centres[2 * cluster + 1]);
        let nearest = (0..totals.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
        let [sum_x, sum_y, size] = totals[nearest];
        totals[nearest] = [sum_x + x, sum_y + y, size + 1.0];
    }
    totals.iter().flat_map(|[x, y, size]| [x / size, y / size]).collect()
}
