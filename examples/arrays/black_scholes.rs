//! Prices European options by the formula of Black, Scholes and Merton. Calls and puts come from one kernel.

use std::f32::consts::FRAC_1_SQRT_2;

use anyhow::{Result, ensure};
use tile_dsl::prelude::*;

type Vector<'a> = Expr<'a, f32, 1>;

/// The standard normal distribution's share below `x`.
fn normal(x: Vector<'_>) -> Vector<'_> {
    0.5 + 0.5 * (x * FRAC_1_SQRT_2).erf()
}

/// The prices of the calls, and of the puts.
fn prices<'a>([spot, strike, years, rate, dividend, volatility]: &[Vector<'a>; 6]) -> [Vector<'a>; 2] {
    let (share, cash) = (spot * (-dividend * years).exp(), strike * (-rate * years).exp());
    let deviation = volatility * years.sqrt();
    let d1 = (&share / &cash).ln() / &deviation + 0.5 * &deviation;
    let d2 = &d1 - deviation;
    let put = &cash * normal(-&d2) - &share * normal(-&d1);
    [share * normal(d1) - cash * normal(d2), put]
}

/// The six terms of two calls and two puts, and the prices that QuantLib's tests publish for them.
const PUBLISHED: [[f32; 7]; 4] = [
    [60.0, 65.0, 0.25, 0.08, 0.0, 0.3, 2.1334],
    [42.0, 40.0, 0.75, 0.04, 0.08, 0.35, 5.0975],
    [100.0, 95.0, 0.5, 0.1, 0.05, 0.2, 2.4648],
    [75.0, 70.0, 0.5, 0.1, 0.05, 0.35, 4.087],
];

pub fn run(device: &Device) -> Result<()> {
    let table = device.upload([4, 7], PUBLISHED.as_flattened())?;
    let [calls, puts] = prices(&std::array::from_fn(|term| table.column(term)));
    let ours = calls.slice(..2).concatenate(puts.slice(2..), Axis::<0>).eval()?;
    println!("  two calls and two puts cost {ours:.4}");
    let error = (&ours - table.column(6)).norm(Norm::Max).item()?;
    ensure!(error < 1e-4, "a price is {error} from the published one");

    let count = 50_000;
    let ranges = [(50.0, 150.0), (50.0, 150.0), (0.1, 5.0), (0.0, 0.1), (0.0, 0.05), (0.1, 0.6)];
    let book = std::array::from_fn(|term| {
        let (low, high): (f32, f32) = ranges[term];
        low + (high - low) * device.random_uniform::<f32, 1>([count], term as u64)
    });
    let (mut calls, mut puts) = (device.zeros([count])?, device.zeros([count])?);
    let [call, put] = prices(&book);
    let both = Evaluation::independent().assign(&mut calls, call).assign(&mut puts, put);
    let kernels = both.explain()?.kernels();
    both.launch()?;
    println!("  {count} random options take {kernels} kernel; the mean call costs {:.3}", calls.mean().item()?);

    // A call less a put is a forward contract, whatever the volatility.
    let [spot, strike, years, rate, dividend, _] = &book;
    let forward = spot * (-dividend * years).exp() - strike * (-rate * years).exp();
    let gap = (&calls - &puts - forward).norm(Norm::Max).item()?;
    println!("  put-call parity holds to {gap:.1e}");
    ensure!(gap < 1e-4, "that is too far");
    Ok(())
}
