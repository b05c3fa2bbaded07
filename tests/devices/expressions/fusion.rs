//! How many kernels and temporaries each kind of expression becomes, and that they give the right results.

use tile_dsl::expr::Explanation;
use tile_dsl::prelude::*;

use crate::support::{matrix, on_each_device};

#[track_caller]
fn assert_plan(explanation: Result<Explanation, Error>, kernels: usize, temporaries: usize) {
    let explanation = explanation.unwrap();
    assert_eq!((explanation.kernels(), explanation.temporaries()), (kernels, temporaries), "in\n{explanation}");
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (at, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(actual) - expected).abs() <= tolerance * expected.abs().max(1.0),
            "{at}: {actual} is not {expected}"
        );
    }
}

fn wave(row: usize, column: usize) -> f32 {
    ((row * 31 + column * 17) % 23) as f32 / 4.0 - 2.0
}

fn waves(device: &Device, shape: [usize; 2]) -> Result<Array<f32, 2>, Error> {
    device.upload(shape, &matrix(shape, wave))
}

#[test]
fn element_wise_work_views_and_broadcasts_are_one_kernel() {
    on_each_device(|device| {
        let (a, b) = (waves(device, [40, 24])?, waves(device, [24, 40])?);
        let x = ((&a * 2.0 + b.t()).exp() - a.row(3))
            .slice((4.., ..))
            .reverse(1)
            .t()
            .maximum(b.column(0).spread(Axis::<1>));
        assert_plan(x.explain(), 1, 0);
        assert_plan(((&a + 1.0).reshape([960]) * b.reshape([960])?).explain(), 1, 0);
        assert_plan((a.shift(1, 0.0, Axis::<0>) + a.roll(2, Axis::<1>)).pad([(1, 1); 2], 7.0).sqrt().explain(), 1, 0);
        assert_plan((a.take(device.arange::<i32>(5) * 3, Axis::<0>).repeat(1, Axis::<0>) + 1.0).explain(), 2, 1);
        assert_plan((a.take(device.arange::<i32>(5) * 3, Axis::<0>) + 1.0).explain(), 1, 0);
        assert_plan((a.diagonal(1).diagonal_matrix(0) + device.identity(23) * a.get([0, 0])).explain(), 1, 0);
        let padded = a.pad([(1, 1); 2], 0.0);
        assert_plan(
            (padded.slice((2.., 1..25)) + padded.slice((..40, 1..25)) + padded.slice((1..41, 2..))).explain(),
            1,
            0,
        );
        // No strides put a transpose in one row, so that is a copy unless the destination can take its shape.
        assert_plan(a.t().expr().reshape([960]).explain(), 1, 0);
        assert_plan((a.t().expr().reshape([960]) + b.reshape([960])?).explain(), 2, 1);
        Ok(())
    });
}

#[test]
fn a_softmax_and_a_layer_norm_are_one_kernel_each() {
    on_each_device(|device| {
        for shape @ [rows, width] in [[1, 5], [37, 100], [3, 4096], [2, 40_000]] {
            let (x, along) = (waves(device, shape)?, Axis::<1>);
            let line = |row| (0..width).map(move |column| f64::from(wave(row, column)));

            let e = (&x - x.max_along(along).spread(along)).exp();
            let softmax = &e / e.sum_along(along).spread(along);
            let totals = Vec::from_iter((0..rows).map(|row| line(row).map(f64::exp).sum::<f64>()));
            let expected = matrix(shape, |i, j| f64::from(wave(i, j)).exp() / totals[i] * width as f64);
            assert_plan(softmax.explain(), 1, 0);
            assert_close(&(softmax * width as f32).eval()?.to_vec()?, &expected, 1e-5);

            let deviation = (x.variance_along(along) + 1e-5).sqrt();
            let norm = (&x - x.mean_along(along).spread(along)) / deviation.spread(along) * x.row(0) + 0.5;
            let means = Vec::from_iter((0..rows).map(|row| line(row).sum::<f64>() / width as f64));
            let square = |row: usize| line(row).map(|it| (it - means[row]).powi(2)).sum::<f64>() / width as f64;
            let roots = Vec::from_iter((0..rows).map(|row| (square(row) + 1e-5).sqrt()));
            let expected =
                matrix(shape, |i, j| (f64::from(wave(i, j)) - means[i]) / roots[i] * f64::from(wave(0, j)) + 0.5);
            assert_plan(norm.explain(), 1, 0);
            assert_close(&norm.eval()?.to_vec()?, &expected, 1e-5);
        }
        Ok(())
    });
}

#[test]
fn reductions_fuse_with_what_comes_before_and_after() {
    on_each_device(|device| {
        let (a, mut long) = (waves(device, [50, 70])?, device.zeros::<f32, 1>([1 << 20])?);
        assert_plan(((&a * &a).sum_along(Axis::<0>).sqrt() + a.row(1)).explain(), 1, 0);
        assert_plan((a.max_along(Axis::<1>) - a.min_along(Axis::<1>)).explain(), 1, 0);
        assert_plan((&a - a.mean_along(Axis::<0>)).explain(), 1, 0);
        assert_plan(a.nan_variance().explain(), 1, 0);
        assert_plan(a.sum_along(Axis::<1>).max().explain(), 2, 1);
        // Blocks share a long row, and a small kernel then combines their results.
        assert_plan((long.abs().sum() / long.max()).explain(), 2, 2);
        assert_plan(long.argmax().explain(), 2, 2);
        // Both passes of a variance read the narrow array, and no wider copy.
        assert_plan(device.zeros::<bf16, 1>([1 << 20])?.variance().explain(), 4, 3);
        let long = long.cell();
        assert_plan(Evaluation::sequential().assign(long, long - long.mean()).explain(), 3, 2);

        // What a layer norm saves for later comes from the same kernel.
        let (mut y, mut means) = (device.zeros([50, 70])?, device.zeros([50])?);
        let mean = a.mean_along(Axis::<1>);
        let both = Evaluation::independent().assign(&mut means, &mean).assign(&mut y, &a - mean.spread(Axis::<1>));
        assert_plan(both.explain(), 1, 0);
        both.launch()?;
        let expected = Vec::from_iter((0..50).map(|i| (0..70).map(|j| f64::from(wave(i, j))).sum::<f64>() / 70.0));
        assert_close(&means.to_vec()?, &expected, 1e-6);
        assert_close(&y.to_vec()?, &matrix([50, 70], |i, j| f64::from(wave(i, j)) - expected[i]), 1e-6);
        Ok(())
    });
}

#[test]
fn work_after_a_product_is_its_epilogue() {
    on_each_device(|device| {
        let (a, b, mut c) = (waves(device, [70, 40])?, waves(device, [130, 40])?, waves(device, [70, 130])?);
        let product = |i, j| (0..40).map(|k| f64::from(wave(i, k)) * f64::from(wave(j, k))).sum::<f64>();

        let layer = (a.matmul(b.t()) * 0.5 + b.column(2)).maximum(0.0);
        assert_plan(layer.explain(), 1, 0);
        let expected = matrix([70, 130], |i, j| (product(i, j) * 0.5 + f64::from(wave(j, 2))).max(0.0));
        assert_close(&layer.eval()?.to_vec()?, &expected, 1e-6);
        assert_plan(layer.matmul(&b).tanh().explain(), 2, 1);
        assert_plan(layer.t().cast::<bf16>().explain(), 1, 0);
        assert_plan((a.matmul(b.row(0)) + 1.0).explain(), 1, 0);
        assert_plan(a.matmul(b.t()).reshape([9100]).exp().explain(), 1, 0);
        let batches = a.reshape([5, 2, 7, 40])?.matmul(b.t()) + b.column(2);
        assert_plan(batches.explain(), 1, 0);
        let expected = matrix([70, 130], |i, j| product(i, j) + f64::from(wave(j, 2)));
        assert_close(&batches.eval()?.to_vec()?, &expected, 1e-6);
        assert_plan(layer.powi(2).sum_along(Axis::<1>).sqrt().explain(), 2, 1);

        let (wide, other) = (a.cast::<f64>().eval()?, b.cast::<f64>().eval()?);
        assert_plan((wide.matmul(other.t()) + 1.0).explain(), 1, 0);
        assert_plan((wide.abs().matmul(other.row(0)) + 1.0).explain(), 1, 0);

        let cell = c.cell();
        let in_place = Evaluation::sequential().assign(cell, a.matmul(b.t()) * 2.0 - cell * 3.0);
        assert_plan(in_place.explain(), 1, 0);
        in_place.launch()?;
        assert_close(&c.to_vec()?, &matrix([70, 130], |i, j| product(i, j) * 2.0 - f64::from(wave(i, j)) * 3.0), 1e-6);
        Ok(())
    });
}

#[test]
fn shared_work_is_done_once() {
    on_each_device(|device| {
        let a = waves(device, [16, 16])?;
        let times = |x: &Expr<'_, f32, 2>| x.explain().unwrap().to_string().matches("= exp ").count();
        let e = a.exp();
        assert_eq!(times(&(&e * &e + a.exp())), 1);
        // Another position, or another kernel, reads it from memory.
        for x in [&e + e.t(), e.matmul(&a) + &e, e.shift(1, 0.0, Axis::<0>) - &e] {
            assert_eq!(times(&x), 1);
            assert_plan(x.explain(), 2, 1);
        }
        Ok(())
    });
}

#[test]
fn a_step_of_conjugate_gradients_is_one_pass_over_memory() {
    on_each_device(|device| {
        for (length, kernels) in [(1000, 1), (100_003, 2)] {
            let line = |row| Vec::from_iter((0..length).map(|column| f64::from(wave(row, column))));
            let [p, q, mut x, mut r] = [0, 1, 2, 3].map(|row| device.upload([length], &line(row)).unwrap());
            let (a, mut squares) = (device.upload([], &[0.5])?, device.zeros([])?);
            let cell = r.cell();
            let step = Evaluation::sequential().assign_add(&mut x, &a * &p).assign_sub(cell, &a * &q);
            let step = step.assign(&mut squares, cell.dot(cell));
            let explanation = step.explain()?;
            assert_plan(Ok(explanation.clone()), kernels, kernels - 1);
            // Each of the five arrays is loaded once, and all by the first kernel.
            let text = explanation.to_string();
            assert_eq!(text.split("kernel 2").next().unwrap().matches("load array").count(), 5, "{text}");
            assert_eq!(text.matches("load array").count(), 5, "{text}");
            step.launch()?;

            let combined = |first, factor, second| {
                Vec::from_iter((0..length).map(|j| f64::from(wave(first, j) + factor * wave(second, j))))
            };
            assert_eq!((x.to_vec()?, r.to_vec()?), (combined(2, 0.5, 0), combined(3, -0.5, 1)));
            assert_eq!(squares.item()?, combined(3, -0.5, 1).iter().map(|it| it * it).sum::<f64>());
        }
        Ok(())
    });
}

#[test]
fn independent_statements_share_a_kernel() {
    on_each_device(|device| {
        let (a, mut out) = (waves(device, [8, 6])?, device.zeros([8, 12])?);
        let (left, right) = out.view_mut().split_at(1, 6);
        let both = Evaluation::independent().assign(left, &a + 1.0).assign(right, &a * 2.0);
        assert_plan(both.explain(), 1, 0);
        both.launch()?;
        assert_eq!(out.to_vec()?, matrix([8, 12], |i, j| if j < 6 { wave(i, j) + 1.0 } else { wave(i, j - 6) * 2.0 }));
        Ok(())
    });
}

#[test]
fn a_destination_gets_a_temporary_only_if_it_is_read_elsewhere() {
    on_each_device(|device| {
        let mut a = waves(device, [8, 8])?;
        let a = a.cell();
        let plan =
            |to: ArrayCell<'_, f32, 2>, value: Expr<'_, f32, 2>| Evaluation::sequential().assign(to, value).explain();
        assert_plan(plan(a, a * a + 1.0), 1, 0);
        assert_plan(plan(a.t(), a.t().exp()), 1, 0);
        assert_plan(plan(a, a - a.max_along(Axis::<0>)), 1, 0);
        assert_plan(plan(a.slice((.., ..4)), a.slice((.., 4..)).reverse(0) * 2.0), 1, 0);
        assert_plan(plan(a.step(1, 2), a.reverse(1).step(1, 2) * 2.0), 1, 0);
        for value in [a.t() + a, a.reverse(1).expr(), a.shift(1, 0.0, Axis::<0>), a - a.row(0), a.matmul(a)] {
            assert_plan(plan(a, value), 2, 1);
        }
        Ok(())
    });
}

#[test]
fn the_simulator_sees_the_kernels_that_are_explained() -> Result<(), Error> {
    let device = Device::open("sim:sm_80")?;
    let a = waves(&device, [64, 64])?;
    let e = (a.matmul(a.t()) * 0.01).exp();
    let x = (&e / e.sum_along(Axis::<1>).spread(Axis::<1>)).cumulative_sum(Axis::<1>);
    assert_plan(x.explain(), 3, 2);
    let profile = device.profile(|| x.eval().map(drop))?;
    assert_eq!(
        Vec::from_iter(profile.launches.iter().map(|it| &*it.kernel)),
        ["tile_matmul_tiles", "tile_fused_rows", "tile_scan_parts"]
    );
    Ok(())
}
