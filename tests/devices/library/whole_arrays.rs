//! Reductions, scans, sorts, copies and random fills.

use tile_dsl::kernels::{self, Draws, Extreme, Reduction};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, assert_close, whole, widen};
use workloads::reference;

use super::streaming::Case;
use super::support::{assert_refused, at_memory_speed, is_quick};
use crate::random::reference as philox;
use crate::support::{Placed, Storage, assert_same, matrix, on_each_device};

/// Runs a test on short rows, on long rows that are cut into parts, and on aligned rows.
fn on_each_length(length: usize, test: fn(&Case<'_>) -> Result<(), Error>) {
    on_each_device(|device| {
        let mut cases = vec![
            ([5, 3], Storage::OddPitch, Some([4, 32])),
            ([6, 587], Storage::OddPitch, Some([4, 32])),
            ([2, length], Storage::Contiguous, None),
        ];
        if is_quick(device) {
            cases.extend([([1, 1], Storage::Contiguous, None), ([0, 3], Storage::Contiguous, None)]);
            cases.push(([70, 301], Storage::Transposed, None));
        }
        cases.into_iter().try_for_each(|(shape, storage, tiles)| {
            println!("{shape:?}, {storage:?}, tiles {tiles:?}");
            test(&Case { device, shape, storage, tiles, is_aligned: shape[1] == length })
        })
    });
}

fn combine(reduction: Reduction, a: f64, b: f64) -> f64 {
    match reduction {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Reduction::Sum | Reduction::Mean => a + b,
        Reduction::Product => a * b,
        Reduction::Max => a.max(b),
        Reduction::Min => a.min(b),
    }
}

/// Values whose sums and products are exact in any order. The last row of several has a NaN.
fn exact(case: &Case<'_>, reduction: Reduction) -> Vec<f64> {
    let mut values = whole::<f64>(1, case.count(), 200);
    if reduction == Reduction::Product {
        values.iter_mut().for_each(|x| *x = if *x == 7.0 { -2.0 } else { 1f64.copysign(*x) });
    }
    if case.shape[0] > 1 {
        values[case.count() - case.shape[1] / 3 - 1] = f64::NAN;
    }
    values
}

/// A simulator tries one reduction at each size.
fn reductions(case: &Case<'_>) -> &'static [Reduction] {
    const ALL: &[Reduction] = &[Reduction::Max, Reduction::Sum, Reduction::Min, Reduction::Product];
    if is_quick(case.device) { ALL } else { &ALL[usize::from(case.is_aligned)..][..1] }
}

#[test]
fn rows_are_reduced() {
    on_each_length(8192, |case| {
        for &reduction in reductions(case) {
            let ((x, values), mut out) = (case.place::<f32>(&exact(case, reduction))?, case.vector::<f32>(2, 0)?.0);
            case.launch(kernels::reduce_rows(&mut out, x.view(), reduction))?;
            let total = |row: &[f64]| row.iter().copied().reduce(|a, b| combine(reduction, a, b)).unwrap();
            assert_same(&widen(&out.to_vec()?), &values.chunks(case.shape[1]).map(total).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn rows_are_scanned_both_ways() {
    on_each_length(8192, |case| {
        let directions = [Direction::Reverse, Direction::Forward];
        let directions =
            if is_quick(case.device) { &directions } else { &directions[usize::from(case.is_aligned)..][..1] };
        for (&reduction, &direction) in
            reductions(case).iter().flat_map(|it| directions.iter().map(move |way| (it, way)))
        {
            let ((x, mut expected), mut out) = (case.place::<f32>(&exact(case, reduction))?, case.output::<f32>()?);
            case.launch(kernels::scan_rows(out.view_mut(), x.view(), reduction, direction))?;
            for row in expected.chunks_mut(case.shape[1]) {
                match direction {
                    Direction::Forward => (1..row.len()).for_each(|j| row[j] = combine(reduction, row[j - 1], row[j])),
                    Direction::Reverse => {
                        (1..row.len()).rev().for_each(|j| row[j - 1] = combine(reduction, row[j], row[j - 1]))
                    }
                }
            }
            assert_same(&widen(&out.read()?), &expected);
        }
        Ok(())
    });
}

#[test]
fn the_first_extreme_or_nan_is_found() {
    on_each_length(8192, |case| {
        let mut values = exact(case, Reduction::Max);
        if case.shape[0] > 2 {
            values[..case.shape[1]].fill(f64::NEG_INFINITY);
        }
        let ((x, _), mut out) = (case.place::<f32>(&values)?, case.device.zeros([case.shape[0]])?);
        let extremes = [(Extreme::Max, Order::Descending), (Extreme::Min, Order::Ascending)];
        for (extreme, order) in extremes.into_iter().take(if is_quick(case.device) { 2 } else { 1 }) {
            case.launch(kernels::locate_in_rows(&mut out, x.view(), extreme))?;
            let first =
                |row: &[f64]| row.iter().position(|x| x.is_nan()).unwrap_or(reference::argsort(row, order)[0]) as i32;
            assert_eq!(out.to_vec()?, values.chunks(case.shape[1]).map(first).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn rows_are_sorted_stably_with_nans_last() {
    on_each_length(8192, |case| {
        let special = [f64::NAN, -0.0, f64::INFINITY, 0.0, -f64::NAN, f64::NEG_INFINITY];
        let values =
            whole::<f64>(1, case.count(), 30).into_iter().map(|x| *special.get((x + 30.0) as usize).unwrap_or(&x));
        let (x, values) = case.place::<f32>(&values.collect::<Vec<_>>())?;
        let (mut sorted, mut positions) = (case.output::<f32>()?, case.output::<i32>()?);
        let settings = [(Order::Descending, true), (Order::Ascending, false), (Order::Ascending, true)];
        let chosen = if is_quick(case.device) { &settings } else { &settings[usize::from(case.is_aligned)..][..1] };
        for &(order, has_positions) in chosen {
            case.launch(kernels::sort_rows(
                sorted.view_mut(),
                has_positions.then(|| positions.view_mut()),
                x.view(),
                order,
            ))?;
            let orders: Vec<_> = values.chunks(case.shape[1]).map(|row| reference::argsort(row, order)).collect();
            assert_same(
                &widen(&sorted.read()?),
                &matrix(case.shape, |row, j| values[row * case.shape[1] + orders[row][j]]),
            );
            if has_positions {
                assert_eq!(positions.read()?, matrix(case.shape, |row, j| orders[row][j] as i32));
            }
        }
        Ok(())
    });
}

#[test]
fn whole_arrays_of_any_layout_are_one_row() {
    on_each_device(|device| {
        let shape = if is_quick(device) { [41, 66, 103] } else { [3, 5, 13] };
        let array = device.upload(shape, &whole::<f32>(1, shape.iter().product(), 100))?;
        let (mut top, mut place) = (device.zeros::<f32, 0>([])?, device.zeros([])?);
        let views = [array.view(), array.slice((.., ..4, 1..)).t(), array.slice((1..3, .., 5..))];
        for x in views.into_iter().take(if is_quick(device) { 3 } else { 1 }) {
            let tiles = (!is_quick(device)).then_some([4, 32]);
            let case = Case { device, shape: [1, x.len()], storage: Storage::Contiguous, tiles, is_aligned: false };
            let (mut values, mut running) = (widen(&x.to_vec()?), device.zeros::<f32, 1>([x.len()])?);
            let highest = values.iter().copied().fold(f64::MIN, f64::max);
            case.launch(kernels::reduce_array(&mut top, x, Reduction::Max))?;
            case.launch(kernels::locate_in_array(&mut place, x, Extreme::Max))?;
            assert_eq!(widen(&top.to_vec()?), [highest]);
            assert_eq!(Some(place.to_vec()?[0] as usize), values.iter().position(|&x| x == highest));

            if x.len() < 20_000 {
                let (order, mut positions) = (reference::argsort(&values, Order::Descending), device.zeros([x.len()])?);
                case.launch(kernels::sort_array(&mut running, Some(positions.view_mut()), x, Order::Descending))?;
                assert_eq!(positions.to_vec()?, order.iter().map(|&index| index as i32).collect::<Vec<_>>());
                assert_eq!(widen(&running.to_vec()?), order.iter().map(|&index| values[index]).collect::<Vec<_>>());
            }
            case.launch(kernels::scan_array(&mut running, x, Reduction::Sum, Direction::Forward))?;
            (1..values.len()).for_each(|index| values[index] += values[index - 1]);
            assert_eq!(widen(&running.to_vec()?), values);
        }
        Ok(())
    });
}

#[test]
fn integers_reach_the_ends_of_their_range() -> Result<(), Error> {
    let (device, values) = (Device::cpu(), [i32::MAX, 5, i32::MIN, i32::MAX, i32::MIN]);
    let (x, mut sorted, mut positions) = (device.upload([5], &values)?, device.zeros([5])?, device.zeros([5])?);
    for (order, expected) in [(Order::Ascending, [2, 4, 1, 0, 3]), (Order::Descending, [0, 3, 1, 2, 4])] {
        kernels::sort_array(&mut sorted, Some(positions.view_mut()), &x, order).tiles([1, 2]).launch()?;
        assert_eq!(
            (positions.to_vec()?, sorted.to_vec()?),
            (expected.into(), expected.map(|at| values[at as usize]).into())
        );
    }
    let mut total = device.zeros::<i64, 0>([])?;
    kernels::reduce_array(&mut total, x.slice(..4).step(0, 3), Reduction::Sum).launch()?;
    assert_eq!(total.to_vec()?, [2 * i64::from(i32::MAX)]);
    let mut mean = device.zeros::<i32, 0>([])?;
    kernels::reduce_array(&mut mean, x.slice(..4).step(0, 3), Reduction::Mean).launch()?;
    assert_eq!(mean.to_vec()?, [i32::MAX]);
    let of_nothing = kernels::reduce_array(&mut mean, x.slice(..0), Reduction::Mean).launch();
    assert!(of_nothing.unwrap_err().to_string().contains("nothing to take the mean of"));
    Ok(())
}

#[test]
fn narrow_floats_are_summed_in_f32_across_parts() {
    on_each_device(|device| {
        let (x, mut mean) = (device.upload([30, 100], &[f16::of(48.0); 3000])?, device.zeros::<f16, 0>([])?);
        kernels::reduce_array(&mut mean, x.t(), Reduction::Mean).tiles([1, 128]).launch()?;
        assert_eq!(mean.to_vec()?, [f16::of(48.0)]);
        Ok(())
    });
}

#[test]
fn empty_axes_and_shapes_that_differ() -> Result<(), Error> {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros::<f32, 2>([0, 5])?, device.upload([5], &[1.0f32; 5])?);
    kernels::reduce_rows(&mut out, x.t(), Reduction::Sum).launch()?;
    assert_eq!(out.to_vec()?, [0.0; 5]);
    kernels::reduce_array(out.view_mut().at(0), &x, Reduction::Product).launch()?;
    assert_eq!(out.to_vec()?[0], 1.0);
    assert_refused(kernels::reduce_rows(&mut out, x.t(), Reduction::Max), &["axis 1 is empty"]);
    assert_refused(kernels::reduce_array(out.view_mut().at(0), &x, Reduction::Max), &["[0, 5]", "axis 0 is empty"]);
    let (huge, mut place) = (out.at::<0>(0).broadcast([1 << 20; 2])?, device.zeros([])?);
    assert_refused(kernels::locate_in_array(&mut place, huge, Extreme::Max), &["[1048576, 1048576]", "2^31"]);
    assert_refused(kernels::reduce_rows(&mut out, &x, Reduction::Sum), &["[5]", "[0, 5]"]);
    assert_refused(kernels::sort_array(&mut out, None, &x, Order::Ascending), &["[5]", "[0, 5]"]);
    assert_refused(kernels::transpose_array(out.view_mut().reshape([1, 5])?, &x), &["[1, 5]", "[0, 5]"]);
    Ok(())
}

#[test]
fn any_view_is_copied_to_any_other() {
    on_each_device(|device| {
        let outputs = [Storage::Stepped([2, -3]), Storage::Contiguous, Storage::TransposedPadded, Storage::Offset(1)];
        let inputs = [Storage::TransposedOddPitch, Storage::Contiguous, Storage::RowRepeated, Storage::RowsReversed];
        let some = if is_quick(device) { 4 } else { 1 };
        for shape in [[70, 131], [1, 1], [0, 2], [300, 3]].into_iter().take(some) {
            for (to, from) in outputs[..some].iter().flat_map(|&to| inputs[..some].iter().map(move |&from| (to, from)))
            {
                let from = Placed::new(device, shape, from, &matrix(shape, |i, j| (i * 131 + j) as i32), -1)?;
                let mut to = Placed::output(device, shape, to, -2)?;
                kernels::copy(to.view_mut(), from.view()).launch()?;
                assert_eq!(to.read()?, from.view().to_vec()?);
            }
        }
        let values: Vec<i32> = (0..128 * 192).collect();
        let (x, mut y) = (device.upload([128, 192], &values)?, device.zeros([192, 128])?);
        at_memory_speed(device, || kernels::transpose_array(&mut y, &x).launch())?;
        assert_eq!(y.to_vec()?, reference::transpose(&values, 128));
        at_memory_speed(device, || kernels::copy(&mut y, x.reshape([192, 128])?).launch())?;
        assert_eq!(y.to_vec()?, values);

        if !is_quick(device) {
            return Ok(());
        }
        let x = x.reshape([4, 8, 4, 3, 4, 16])?.slice((1.., ..2, ..3, .., 1.., ..5)).permute([5, 0, 3, 1, 4, 2]);
        let mut y = device.zeros(x.shape())?;
        kernels::copy(&mut y, x).tiles([4, 1, 2, 2, 1, 4]).launch()?;
        assert_eq!(y.to_vec()?, x.to_vec()?);
        Ok(())
    });
}

#[test]
fn a_random_value_depends_on_its_position_alone() {
    let words = |position: u64| philox([position as u32, (position >> 32) as u32, 0, 0], [11, 0]);
    on_each_device(|device| {
        let (mut bits, first) = (device.zeros::<u32, 3>([4, 6, 9])?, device.upload([], &[(1i64 << 32) - 50])?);
        for shape in [[1, 1, 1], [3, 5, 7]].into_iter().skip(usize::from(!is_quick(device))) {
            let mut part = bits.slice_mut((..shape[0], ..shape[1], ..shape[2]));
            kernels::fill_bits(part.view_mut(), Draws { seed: 11, first: Some(first.view()) }).launch()?;
            let expected: Vec<_> = (0..part.len() as u64).map(|index| words((1 << 32) - 50 + index)[0]).collect();
            assert_eq!(part.to_vec()?, expected);
        }
        at_memory_speed(device, || kernels::fill_bits(&mut device.zeros::<u32, 2>([6, 512])?, 11).launch())?;
        let mut x = device.zeros::<f32, 2>([6, 512])?;
        at_memory_speed(device, || kernels::fill_uniform(&mut x, 11).launch())?;
        let expected: Vec<_> = (0..3072).map(|position| (words(position)[0] >> 8) as f32 / (1 << 24) as f32).collect();
        assert_eq!(x.to_vec()?, expected);

        at_memory_speed(device, || kernels::fill_normal(&mut x, 3.0, 0.5, 11).launch())?;
        let values = widen(&x.to_vec()?);
        let moment = |power| values.iter().map(|x| ((x - 3.0) / 0.5).powi(power)).sum::<f64>() / 3072.0;
        assert_close(&[moment(1), moment(2), moment(4)], &[0.0, 1.0, 3.0], 0.1, 0.05);
        Ok(())
    });
}
