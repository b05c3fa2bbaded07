//! Results that the random expressions cannot check: NaNs, narrow types, other ranks, and the bits of functions.

use tile_dsl::prelude::*;

use super::fusion::assert_close;
use crate::support::{assert_same, matrix, on_each_device};

const NAN: f32 = f32::NAN;

fn expressions(a: &mut Array<f32, 2>, b: &Array<f32, 2>) -> Result<Vec<f32>, Error> {
    a.update(|a| a.t() + a * 2.0)?; // reads the old values, though it overwrites them
    let norms = (a.matmul(b.t()) - b).tanh().powi(2).sum_along(Axis::<1>).sqrt().eval()?;
    norms.slice(1..3).to_vec() // at higher ranks, slice((1..3, ..))
}

#[test]
fn the_first_example() {
    let (a, b) =
        (|i: usize, j: usize| (i as f64 - 2.0 * j as f64) / 16.0, |i: usize, j: usize| ((i * j) % 5) as f64 / 8.0);
    let difference = |i, j| (0..5).map(|k| (a(k, i) + 2.0 * a(i, k)) * b(j, k)).sum::<f64>() - b(i, j);
    let expected = [1, 2].map(|i| (0..5).map(|j| difference(i, j).tanh().powi(2)).sum::<f64>().sqrt());
    on_each_device(|device| {
        let [mut a, b] = [a, b].map(|it| device.upload([5, 5], &matrix([5, 5], |i, j| it(i, j) as f32)).unwrap());
        assert_close(&expressions(&mut a, &b)?, &expected, 1e-6);
        Ok(())
    });
}

#[test]
fn e1_padding_reaches_no_reduction() {
    on_each_device(|device| {
        let x = device.upload([5], &[-7.0f32, -3.0, -9.0, -4.0, -2.0])?;
        let results = [x.max(), (-&x).min(), x.mean(), x.variance(), (&x + 10.0).sum()].map(|it| it.item().unwrap());
        assert_close(&results, &[-2.0, 2.0, -5.0, 6.8, 25.0], 1e-6);
        let e = (&x - x.max()).exp();
        assert_close(&(&e / e.sum()).eval()?.to_vec()?, &[0.0044597, 0.2434894, 0.0006035, 0.0895747, 0.6618727], 1e-6);
        Ok(())
    });
}

#[test]
fn e14_ties_and_nans_across_blocks() {
    on_each_device(|device| {
        for scale in [1, 200] {
            let mut values = vec![1.0f32; 300 * scale];
            (values[41 * scale], values[290 * scale]) = (8.0, 8.0);
            let x = device.upload([values.len()], &values)?;
            assert_eq!((x.argmax().item()?, x.argmin().item()?), (41 * scale as i64, 0));
            assert_eq!((&x - f32::INFINITY).argmax().item()?, 0);
            (values[130 * scale], values[260 * scale]) = (NAN, NAN);
            let x = device.upload([values.len()], &values)?;
            assert_same(&[x.max().item()?, x.min().item()?, x.nan_max().item()?], &[NAN, NAN, 8.0]);
            let positions = [x.argmax(), x.argmin(), x.nan_argmax()].map(|it| it.item().unwrap());
            assert_eq!(positions, [130, 130, 41].map(|it| it * scale as i64));
            assert_eq!(x.maximum(2.0).min().item()?, 2.0);
        }
        Ok(())
    });
}

#[test]
fn reductions_that_ignore_nans() {
    on_each_device(|device| {
        let x = device.upload([3, 3], &[NAN, 2.0, 6.0, NAN, NAN, NAN, NAN, f32::NEG_INFINITY, NAN])?;
        let (rows, low) = (Axis::<1>, f32::NEG_INFINITY);
        for (result, expected) in [
            (x.nan_sum_along(rows), [8.0, 0.0, low]),
            (x.nan_product_along(rows), [12.0, 1.0, low]),
            (x.nan_mean_along(rows), [4.0, NAN, low]),
            (x.nan_variance_along(rows), [4.0, NAN, NAN]),
            (x.nan_max_along(rows), [6.0, NAN, low]),
            (x.nan_min_along(rows), [2.0, NAN, low]),
            (x.nan_argmax_along(rows).cast(), [2.0, -1.0, 1.0]),
            (x.nan_argmin_along(rows).cast(), [1.0, -1.0, 1.0]),
        ] {
            assert_same(&result.eval()?.to_vec()?, &expected);
        }
        Ok(())
    });
}

#[test]
fn e15_narrow_floats_are_summed_in_f32() {
    on_each_device(|device| {
        for count in [3000, 90_000] {
            let x = device.upload([count], &vec![f16::from_f32(48.0); count])?;
            assert_eq!((x.mean().item()?.to_f32(), x.variance().item()?.to_f32()), (48.0, 0.0));
            assert_eq!(x.norm(Norm::L2).item()?, f16::from_f64(48.0 * (count as f64).sqrt()));
        }
        let ones = device.upload([1000], &[bf16::ONE; 1000])?;
        let sums = [ones.sum(), ones.dot(&ones), ones.cumulative_sum(Axis::<0>).get([999])];
        assert_eq!(sums.map(|it| it.item().unwrap().to_f32()), [1000.0; 3]);
        Ok(())
    });
}

#[test]
fn e24_a_destination_is_read_as_it_was() {
    on_each_device(|device| {
        let first = matrix([96, 96], |i, j| (96 * i + j) as i32);
        let mut a = device.upload([96, 96], &first)?;
        a.update(|a| a.t() + a)?;
        assert_eq!(a.to_vec()?, matrix([96, 96], |i, j| 97 * (i + j) as i32));
        a.copy_from_slice(&first)?;
        a.slice_mut((1.., ..)).update(|a| a.reverse(0) - a.row(0))?;
        assert_eq!(a.to_vec()?, matrix([96, 96], |i, j| if i == 0 { j } else { 96 * (95 - i) } as i32));
        Ok(())
    });
}

#[device]
fn folded(x: Val<f32>, limit: Val<i32>) -> Val<f32> {
    if x > limit.cast::<f32>() { (x % 3.0).sin() } else { addf(x.erf(), 0.1, rounding::Up, ftz::Disabled) }
}

#[kernel]
fn one_by_one(out: &mut Tensor_2<f32, 1, 2>, x: &Tensor_1<f32, -1>) {
    let x = x.get(out.tile_index().0);
    out.store(
        Tile_1::<f32, 2>::from([folded(x, val(1)), x.exp().atan2(x).powi(3).mul_add(x, x.abs().ln())])
            .reshape(shape![1, 2]),
    );
}

#[test]
fn functions_give_the_bits_that_a_kernel_does() {
    on_each_device(|device| {
        let (x, mut expected) = (device.linspace(-4.0f32, 9.0, 40).eval()?, device.zeros([40, 2])?);
        one_by_one(expected.partition(), &x).launch()?;
        assert_same(&x.zip_map(1, folded).eval()?.to_vec()?, &expected.column(0).eval()?.to_vec()?);
        let formula = x.exp().atan2(&x).powi(3).mul_add(&x, x.abs().ln());
        assert_same(&formula.eval()?.to_vec()?, &expected.column(1).eval()?.to_vec()?);

        let mut filled = device.zeros::<f32, 2>([5, 7])?;
        tile_dsl::kernels::fill_uniform(&mut filled, 11).launch()?;
        assert_same(&device.random_uniform::<f32, 2>([5, 7], 11).eval()?.to_vec()?, &filled.to_vec()?);
        Ok(())
    });
}

#[test]
fn products_of_every_rank_and_of_narrow_types() {
    on_each_device(|device| {
        let count = |shape: &[usize]| device.arange::<i32>(shape.iter().product()) % 5 - 2;
        let (a, b) = (count(&[2, 1, 3, 4]).reshape([2, 1, 3, 4]), count(&[3, 4, 5]).reshape([3, 4, 5]));
        let at = |flat: usize| flat as i32 % 5 - 2;
        let product =
            |i: usize, j: usize| (0..4).map(|k| at(i / 9 * 12 + i % 3 * 4 + k) * at(i / 3 % 3 * 20 + k * 5 + j)).sum();
        let expected: Vec<i32> = matrix([18, 5], product);
        for result in [
            a.matmul(&b),
            a.cast::<i8>().matmul_wide(b.cast::<i8>()),
            a.cast::<f64>().matmul(b.cast::<f64>()).cast(),
            a.cast::<bf16>().matmul(b.cast::<bf16>()).cast(),
            a.cast::<e4m3>().matmul_wide(b.cast::<e4m3>()).cast(),
        ] {
            assert_eq!((result.shape()?, result.eval()?.to_vec()?), ([2, 3, 3, 5], expected.clone()));
        }

        let (vector, column) = (count(&[4]), count(&[5]).reverse(0));
        let left: Vec<i32> = matrix([3, 5], |i, j| (0..4).map(|k| at(k) * at(i * 20 + k * 5 + j)).sum());
        let right: Vec<i32> = matrix([3, 4], |i, j| (0..5).map(|k| at(i * 20 + j * 5 + k) * at(4 - k)).sum());
        let [vector_of_floats, column_of_floats] = [&vector, &column].map(|it| it.cast::<f32>());
        for (result, expected) in [
            (vector.matmul(&b), &left),
            (vector_of_floats.matmul(b.cast::<f32>()).cast(), &left),
            (b.matmul(&column), &right),
            (b.cast::<f32>().matmul(column_of_floats).cast(), &right),
        ] {
            assert_eq!(&result.eval()?.to_vec()?, expected);
        }
        assert_eq!(vector_of_floats.matmul(&vector_of_floats).item()?, 6.0);

        let mut row = device.upload([1, 5], &[100; 5])?;
        row.assign_add(vector.spread(Axis::<0>).matmul(b.at(0)))?;
        assert_eq!(row.to_vec()?, Vec::from_iter(left[..5].iter().map(|product| 100 + product)));
        Ok(())
    });
}

#[test]
fn six_axes_that_cannot_be_joined() {
    on_each_device(|device| {
        let x = device.upload([3; 6], &Vec::from_iter(0..729))?;
        let digits = |flat: i32| [243, 81, 27, 9, 3, 1].map(|unit| flat / unit % 3);
        let mirrored = |flat| digits(flat).iter().rev().fold(0, |number, digit| 3 * number + digit);
        let sum = x.t() + &x;
        assert_eq!(sum.eval()?.to_vec()?, Vec::from_iter((0..729).map(|flat| flat + mirrored(flat))));
        assert_eq!(sum.sum().item()?, 728 * 729);
        let taken = x.t().take_along(&x % 3, Axis::<0>);
        assert_eq!(taken.eval()?.to_vec()?, Vec::from_iter((0..729).map(|flat| mirrored(flat % 243 + flat % 3 * 243))));
        Ok(())
    });
}

#[test]
fn a_tree_prints_what_is_shared_once() -> Result<(), Error> {
    let a = Device::cpu().zeros::<f32, 2>([2, 3])?;
    let e = (a.t() * 0.5).exp();
    let x = &e / e.sum_along(Axis::<0>);
    let tree = "\
/: f32[3, 2]
  #1
  drop axes: f32[2]
    sum along [0]: f32[1, 2]
      #1
#1 = exp: f32[3, 2]
  *: f32[3, 2]
    array: f32[3, 2]
    0.5: f32[]";
    assert_eq!((x.to_string(), format!("{x:?}")), (tree.into(), "Expr<f32>[3, 2] on cpu".into()));
    assert_eq!((x.shape()?, x.device()), ([3, 2], Some(a.device())));
    Ok(())
}
