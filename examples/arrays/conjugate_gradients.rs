//! Solves Poisson's equation on a square by conjugate gradients, in `f64`.
//!
//! The step's scalars stay on the device, so one step is recorded as a graph, and the host waits only to look at the
//! residual.

use anyhow::{Result, ensure};
use tile_dsl::prelude::*;

const SIDE: usize = 40;

/// The matrix, which is never stored: minus the five-point Laplacian, with zeros beyond the edges.
fn apply(u: Expr<'_, f64, 2>) -> Expr<'_, f64, 2> {
    let neighbours = |by| u.shift(by, 0.0, Axis::<0>) + u.shift(by, 0.0, Axis::<1>);
    4.0 * &u - neighbours(1) - neighbours(-1)
}

/// The solution, and the steps that it took.
fn solve(b: &Array<f64, 2>) -> Result<(Array<f64, 2>, usize)> {
    let device = b.device();
    let (mut x, mut r, mut p, mut squares) = (device.zeros(b.shape())?, b.eval()?, b.eval()?, b.dot(b).eval()?);
    let mut step = device.record(|| {
        let (r, p, squares) = (r.cell(), p.cell(), squares.cell());
        let q = apply(p.expr());
        let length = squares / p.dot(&q);
        Evaluation::sequential()
            .assign_add(&mut x, &length * p)
            .assign_sub(r, &length * q)
            .assign(p, r + r.dot(r) / squares * p)
            .assign(squares, r.dot(r))
            .launch()
    })?;

    let enough = 1e-24 * squares.item()?;
    for steps in (10..=SIDE * SIDE).step_by(10) {
        (0..10).try_for_each(|_| step.replay())?;
        if squares.item()? < enough {
            return Ok((x, steps));
        }
    }
    anyhow::bail!("the residual is still {}", squares.item()?.sqrt())
}

pub fn run(device: &Device) -> Result<()> {
    // For u = s(1 - s) t(1 - t), the equation -u_ss - u_tt = f has this f, and second differences make no error.
    let spacing = 1.0 / (SIDE + 1) as f64;
    let s = device.linspace(spacing, 1.0 - spacing, SIDE);
    let arch = &s * (1.0 - &s);
    let f = 2.0 * (arch.spread(Axis::<1>) + &arch);

    let (u, steps) = solve(&(f * spacing * spacing).eval()?)?;
    let error = (&u - arch.outer(&arch)).norm(Norm::Max).item()?;
    println!("  {} unknowns take {steps} steps; the peak is {:.12}", u.len(), u.max().item()?);
    println!("  the exact solution is within {error:.1e}");
    ensure!(error < 1e-12, "that is too far");
    Ok(())
}
