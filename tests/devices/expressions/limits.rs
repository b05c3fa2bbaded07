//! Expressions that are very deep, very wide, or shared very often.

use tile_dsl::prelude::*;

use crate::support::on_each_device;

#[test]
fn a_hundred_thousand_operations_deep() {
    on_each_device(|device| {
        let x = device.upload([3], &[1, 2, 3])?;
        let deep = (0..50_000).fold(x.expr(), |deep, step| deep * 3 + step);
        let expected = [1, 2, 3].map(|x: i32| (0..50_000).fold(x, |x, step| x.wrapping_mul(3).wrapping_add(step)));
        assert_eq!(Evaluation::sequential().tile_elements(32).eval(&deep)?.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn deep_trees_print_and_drop() -> Result<(), Error> {
    let device = Device::cpu();
    let x = device.upload([2, 2], &[1, 2, 3, 4])?;
    let views = (0..100_001).fold(&x + 0, |deep, _| deep.t());
    assert_eq!((views.eval()?.to_vec()?, views.explain()?.kernels()), (vec![1, 3, 2, 4], 1));
    assert!((100_001..100_001 * 80).contains(&views.to_string().len()));
    let sums = (0..20_000).fold(x.expr(), |deep, _| deep.max_along(Axis::<0>).broadcast([2, 2]));
    assert_eq!(sums.eval()?.to_vec()?, [3, 4, 3, 4]);
    Ok(())
}

#[test]
fn doubling_at_each_of_sixty_levels() {
    on_each_device(|device| {
        let x = device.upload([2, 2], &[1u64, 2, 3, 4])?;
        let doubled = (0..60).fold(x.expr(), |x, _| &x + &x);
        assert_eq!(
            (doubled.eval()?.to_vec()?, doubled.explain()?.kernels()),
            ([1, 2, 3, 4].map(|x| x << 60).into(), 1)
        );
        assert!(doubled.to_string().len() < 60 * 80);

        let mirrored = (0..60).fold(x.expr(), |x, _| &x + x.t());
        assert_eq!(mirrored.eval()?.to_vec()?, [2, 5, 5, 8].map(|x| x << 59));
        let rolled = (0..60).fold(x.expr(), |x, _| x.roll(1, Axis::<0>) + x.roll(1, Axis::<1>));
        assert_eq!(rolled.eval()?.to_vec()?, [5 << 59; 4]);
        Ok(())
    });
}

#[test]
fn a_thousand_inputs_and_a_thousand_statements() {
    on_each_device(|device| {
        let rows = device.upload([1000, 2], &Vec::from_iter(0..2000))?;
        let mut sum = rows.row(0);
        (1..1000).for_each(|row| sum += rows.row(row));
        assert_eq!(sum.eval()?.to_vec()?, [999_000, 1_000_000]);
        assert!(sum.explain()?.kernels() < 1000 / 20);

        let reversed = rows.row(999).concatenate_all((0..999).rev().map(|row| rows.row(row)), Axis::<0>);
        let expected = Vec::from_iter((0..1000).rev().flat_map(|row| [2 * row, 2 * row + 1]));
        assert_eq!(reversed.eval()?.to_vec()?, expected);

        let mut out = device.zeros([1000, 2])?;
        let parts = out.view_mut().chunks(0, 1).enumerate();
        parts.fold(Evaluation::independent(), |all, (row, to)| all.assign(to, rows.row(999 - row))).launch()?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn the_arguments_of_a_kernel_fit_however_many_axes_and_scalars_it_has() {
    on_each_device(|device| {
        let x = device.upload([3; 6], &[1i64; 729])?;
        let term = |step: i64| {
            let part = x.slice((1.., 1.., 1.., 1.., 1.., 1..)).t().pad([(1, 0); 6], 0);
            part.mul_add(step, 1).clamp(-step, step).mul_add(2, 3).clamp(0, 999)
        };
        let sum = (1..=40).fold(x.expr(), |sum, step| sum + term(step));
        let is_padding = |flat: i32| [243, 81, 27, 9, 3, 1].iter().any(|unit| flat / unit % 3 == 0);
        let expected = (0..729).map(|flat| if is_padding(flat) { 1 + 40 * 5 } else { 1 + 40 * 41 + 40 * 3 });
        assert_eq!(sum.eval()?.to_vec()?, Vec::from_iter(expected));

        let rotated = |step: usize| x.permute(std::array::from_fn(|axis| (axis + step) % 6)).reverse(step / 6 % 6);
        let sum = (0..72).fold(x.expr(), |sum, step| sum.mul_add(1, 0).clamp(0, 999).mul_add(1, 0) + rotated(step));
        assert_eq!(sum.eval()?.to_vec()?, [73; 729]);
        Ok(())
    });
}

#[test]
fn positions_past_32_bits_and_sizes_past_the_limits() {
    on_each_device(|device| {
        let (side, seed) = (1 << 20, 7);
        let corner = device.random_bits::<u32, 2>([side, side], seed).slice((side - 1.., side - 2..));
        let position = device.upload([2], &[side * side - 2, side * side - 1].map(|it| it as u64))?;
        let expected = position.map(|position| position.random_bits::<u32>(7));
        assert_eq!(corner.eval()?.to_vec()?, expected.eval()?.to_vec()?);

        let refusal = |x: Expr<'_, f32, 0>| x.eval().unwrap_err().to_string();
        assert!(refusal(device.full([1 << 31], 1.0).sum()).contains("an extent is at most 2147483647"));
        assert!(refusal(device.full([1 << 30; 2], 1.0).sum()).contains("at most 2^59"));
        assert!(refusal(device.full([1 << 29; 2], 1.0).sum()).contains("fewer than 2^31 tiles"));
        Ok(())
    });
}
