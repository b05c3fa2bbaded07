//! Mistakes that only running can find. Each names its line, and writes nothing.

use tile_dsl::prelude::*;

use crate::support::on_each_device;

/// The error must hold each piece of text, and blame the caller's line.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, pieces: &[&str]) {
    let (message, line) = (outcome.err().expect("it is refused").to_string(), std::panic::Location::caller().line());
    let line = format!("\n  at {}:{line}:", file!());
    assert!(pieces.iter().chain([&&*line]).all(|piece| message.contains(piece)), "{message}");
}

#[test]
fn an_extent_mismatch_names_both_shapes_and_the_line() {
    on_each_device(|device| {
        let (a, b) = (device.upload([2, 3], &[1.0f32; 6])?, device.upload([4, 2], &[1.0f32; 8])?);
        let both = &["[2, 3]", "[4, 2]"];
        assert_refused((&a + &b).exp().sum_along(Axis::<0>).t().eval(), both);
        assert_refused((2.0 * &a).atan2(&b).shape(), both);
        assert_refused(a.gt(0.0).select(&b, 1.0).explain(), both);
        assert_refused(a.matmul(&b).eval(), both);
        assert_refused(a.dot(&b).eval(), both);
        assert_refused(a.concatenate(&b, Axis::<0>).eval(), both);
        assert_refused(a.take_along(b.cast::<i32>(), Axis::<1>).eval(), both);
        assert_refused(a.expr().reshape([4, 2]).eval(), both);
        assert_refused(a.expr().broadcast([4, 2]).eval(), both);
        assert_refused(a.expr().slice((..3, ..)).eval(), &["0..3", "[2, 3]"]);
        assert_refused(a.row(2).eval(), &["index 2", "[2, 3]"]);
        assert_refused(a.get([0, 3]).eval(), &["[0, 3]", "[2, 3]"]);
        assert_refused(a.expr().reverse(2).eval(), &["no axis 2"]);
        assert_refused(a.expr().permute([1, 1]).eval(), &["[1, 1]"]);
        assert_refused(a.expr().step(0, 0).eval(), &["1 or more"]);
        assert_refused(a.norm(Norm::P(-1.0)).eval(), &["above 0"]);
        assert_refused(a.repeat(usize::MAX, Axis::<0>).eval(), &["an extent is at most"]);
        assert_refused(a.pad([(usize::MAX, 1), (0, 0)], 0.0).eval(), &["an extent is at most"]);
        Ok(())
    });
}

#[device]
fn looping(x: Val<f32>) -> Val<f32> {
    let mut sum = x;
    for _ in 0..x.cast::<i32>() {
        sum += x;
    }
    sum
}

#[test]
fn a_refused_statement_writes_nothing_and_nor_do_those_before_it() {
    on_each_device(|device| {
        let (mut a, mut b) = (device.upload([2, 3], &[1; 6])?, device.upload([3, 2], &[2; 6])?);
        assert_refused(a.assign(&b + 1), &["[3, 2]", "[2, 3]"]);
        assert_refused(a.slice_mut((..1, ..)).assign_add(b.t()), &["[2, 3]", "[1, 3]"]);
        let first = Evaluation::sequential().assign(&mut a, 7);
        assert_refused(first.assign(&mut b, device.arange::<i32>(3)).launch(), &["[3]", "[3, 2]"]);
        assert_refused(Evaluation::sequential().assign(&mut a, 7).tile_elements(100).launch(), &["power of two"]);
        assert_refused(Evaluation::sequential().assign(&mut a, 7).product_tiles([3; 3]).launch(), &["not 3"]);

        // These fail only once a later kernel is traced, or its memory is asked for.
        let (ones, cell) = (device.upload([4, 4], &[1.0f32; 16])?, a.cell());
        let after = || Evaluation::sequential().assign(cell, 7);
        let later = ones.matmul(&ones) + cell.sum().cast::<f32>();
        assert!(matches!(after().eval(later.map(looping)), Err(Error::Trace { .. })));
        assert!(matches!(after().eval(later.sum().map(looping)), Err(Error::Trace { .. })));
        assert!(matches!(after().product_tiles([512; 3]).eval(&later), Err(Error::Arguments { .. })));
        let huge = (device.full([1 << 23, 1 << 22], 1i64) * cell.sum().cast::<i64>()).cumulative_sum(Axis::<1>);
        assert!(matches!(after().tile_elements(1 << 16).eval(huge.get([0, 0])), Err(Error::OutOfMemory { .. })));
        assert_eq!((a.to_vec()?, b.to_vec()?), (vec![1; 6], vec![2; 6]));
        Ok(())
    });
}

#[test]
fn independent_statements_are_checked() {
    on_each_device(|device| {
        let (mut a, mut b) = (device.upload([4], &[1, 2, 3, 4])?, device.zeros::<i32, 1>([2])?);
        let cell = a.cell();
        let (even, odd) = (cell.step(0, 2), cell.slice(1..).step(0, 2));
        let first = || Evaluation::independent().assign(even, even * 10);
        assert_refused(first().assign(&mut b, cell.slice(..2)).launch(), &["not independent"]);
        assert_refused(first().assign(cell.slice(2..), 0).launch(), &["not independent"]);
        assert_refused(Evaluation::independent().assign(&mut b, odd).assign(odd, 0).launch(), &["not independent"]);
        first().assign(odd, -odd).launch()?;
        Evaluation::independent().assign(cell.at::<0>(0), 10).assign(cell.at::<0>(1), cell.get([3]) / 2).launch()?;
        assert_eq!((a.to_vec()?, b.to_vec()?), (vec![10, -2, 30, -4], vec![0, 0]));
        Ok(())
    });
}

#[test]
fn columns_are_independent_until_one_is_read_through_a_shared_expression() -> Result<(), Error> {
    let mut a = Device::cpu().upload([3, 40], &[1; 120])?;
    let a = a.cell();
    let shared = a.column(39) * 2;
    let first = |count| (0..count).fold(Evaluation::independent(), |all, j| all.assign(a.index_axis(1, j), &shared));
    assert!(matches!(first(40).launch(), Err(Error::Expression { .. })));
    assert!(matches!(first(39).assign(a.at(2).slice(38..39), 0).launch(), Err(Error::Expression { .. })));
    first(39).launch()?;
    assert_eq!(a.to_vec()?, Vec::from_iter((0..120).map(|at| if at % 40 < 39 { 2 } else { 1 })));
    Ok(())
}

#[test]
fn an_expression_has_one_device() {
    on_each_device(|device| {
        let (a, mut other) = (device.zeros::<i32, 1>([2])?, Device::cpu().zeros::<i32, 1>([2])?);
        assert_refused((&a + &other).eval(), &["one device", device.name()]);
        assert_refused(other.assign(&a), &["one device", device.name()]);
        assert_refused((Expr::from(1) + 2).eval(), &["no device"]);
        let stranger = Evaluation::sequential().on(&other.device().new_stream()?).eval(&a);
        assert!(matches!(stranger, Err(Error::OtherDevice { .. })));
        Ok(())
    });
}

#[test]
fn an_index_out_of_range_gives_zero_and_fails_a_check() {
    on_each_device(|device| {
        let (a, mut out) = (device.upload([3], &[5, 6, 7])?, device.zeros([3])?);
        for bad in [3i64, -1, 1 << 32] {
            let indices = device.upload([3], &[2, bad, 0])?;
            let refusal = &["`take` is out of range"];
            assert_refused(out.assign(a.take(&indices, Axis::<0>)).and(device.synchronize()), refusal);
            assert_eq!(out.to_vec()?, [7, 0, 5]);
        }
        Ok(())
    });
}

#[test]
fn e7_empty_arrays() {
    on_each_device(|device| {
        let (x, mut out) = (device.zeros::<f32, 2>([0, 5])?, device.zeros([0, 5])?);
        assert_eq!((&x + 1.0).eval()?.shape(), [0, 5]);
        out.assign(x.exp())?;
        assert_eq!(x.sum_along(Axis::<0>).eval()?.to_vec()?, [0.0; 5]);
        assert_eq!((x.product().item()?, x.norm(Norm::Max).item()?), (1.0, 0.0));
        assert_eq!((x.gt(0.0).any().item()?, x.gt(0.0).all().item()?, x.mean().item()?.is_nan()), (false, true, true));
        assert_eq!(x.max_along(Axis::<1>).eval()?.shape(), [0]);
        assert_refused(x.max_along(Axis::<0>).eval(), &["axis 0 of [0, 5]", "empty"]);
        assert_refused(x.nan_argmin().eval(), &["axis 0 of [0, 5]", "empty"]);
        assert_refused(x.take(device.arange::<i32>(1), Axis::<0>).eval(), &["axis 0 of [0, 5]", "empty"]);
        assert_eq!(x.t().slice((..2, ..)).matmul(x.slice((.., ..3))).eval()?.to_vec()?, [0.0; 6]);
        assert_eq!(x.cumulative_sum(Axis::<0>).pad([(1, 0), (0, 0)], 2.0).eval()?.to_vec()?, [2.0; 5]);
        Ok(())
    });
}
