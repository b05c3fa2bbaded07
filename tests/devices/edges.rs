//! A tile that hangs over the edge acts like the smaller tile that fits, down to one of no elements.

use tile_dsl::kernels::{Reduction, reduce_rows};
use tile_dsl::prelude::*;
use workloads::kernels::matmul;
use workloads::numbers::{Numeric, assert_close, whole, widen};

use crate::support::{Placed, Storage, assert_same, matrix, on_each_device};

#[kernel]
fn statistics(out: &mut Tensor_1<f32, 8>, x: &Tensor_1<f32, -1>) {
    let (count, tiles) = (x.extent(0).cast::<f32>(), x.tiles(shape![8]));
    let x = tiles.load(0);
    let mean = reduce_sum(x, Axis::<0>) / count;
    let results = [
        reduce_max(x, Axis::<0>),
        reduce_min(-x, Axis::<0>),
        mean,
        reduce_sum((x - mean) * (x - mean), Axis::<0>) / count,
        reduce_sum(x + 10.0, Axis::<0>),
        reduce_sum(tiles.padded(100.0).load(0), Axis::<0>),
        reduce_sum((x + 10.0).filled(1000.0), Axis::<0>),
        reduce_sum(select(tiles.in_bounds(0), x, 0.5), Axis::<0>),
    ];
    for (index, result) in (0..).zip(results) {
        out.at_mut(index).store(result);
    }
}

#[test]
fn overhang_reaches_a_reduction_only_once_it_is_made_data() {
    on_each_device(|device| {
        let mut out = device.zeros([8])?;
        statistics(out.partition::<8>(), &device.upload([5], &[-7.0, -3.0, -9.0, -4.0, -2.0])?).launch()?;
        assert_eq!(out.to_vec()?, [-2.0, 2.0, -5.0, 6.8, 25.0, 275.0, 3025.0, -23.5]);
        Ok(())
    });
}

/// The sum of `x + 1` and the maximum of `x` down each column, by carried tiles.
#[kernel]
fn down_columns<E: Number>(
    sums: &mut Tensor_1<E, 32>,
    tops: &mut Tensor_1<E, 32>,
    x: &Tensor_2<E, -1, -1>,
    lowest: Val<E>,
) {
    let tiles = x.tiles(shape![16, 32]);
    let (mut sum, mut top) = (full(shape![16, 32], val(0).cast::<E>()), full(shape![16, 32], lowest));
    for step in 0..tiles.count(0) {
        let tile = tiles.load((step, sums.tile_index()));
        sum += tile + val(1).cast::<E>();
        top = top.max(tile);
    }
    sums.store(reduce_sum(sum, Axis::<0>));
    tops.store(reduce_max(top, Axis::<0>));
}

fn check_columns<E: Numeric>() {
    on_each_device(|device| {
        for shape @ [rows, columns] in [[48, 64], [37, 45], [37, 64], [3, 1], [0, 5]] {
            println!("{} {shape:?}", E::ELEMENT);
            // They are all negative, so a zero from the overhang would win.
            let values: Vec<E> =
                whole::<i32>(1, rows * columns, 3).into_iter().map(|x| E::of((x - 5).into())).collect();
            let x = Placed::new(device, shape, Storage::Padded, &values, E::of(99.0))?;
            let (mut sums, mut tops) = (device.zeros([columns])?, device.zeros([columns])?);
            down_columns(sums.partition::<32>(), tops.partition::<32>(), x.view(), E::of(-100.0)).launch()?;
            let column = |column: usize| values.iter().skip(column).step_by(columns).map(|x| x.wide());
            assert_same(
                &sums.to_vec()?,
                &matrix([1, columns], |_, at| E::of(column(at).fold(0.0, |sum, x| sum + x + 1.0))),
            );
            assert_same(&tops.to_vec()?, &matrix([1, columns], |_, at| E::of(column(at).fold(-100.0, f64::max))));
        }
        Ok(())
    });
}

#[test]
fn a_carried_tile_takes_nothing_from_overhang() {
    check_columns::<f32>();
    check_columns::<i32>();
    check_columns::<f16>();
}

#[kernel]
fn reduce_tile<E: Number>(out: &mut Tensor_1<E, 4>, x: &Tensor_1<E, -1>, index: Val<i32>) {
    let x = x.tiles(shape![64]).load(index);
    for (index, result) in (0..).zip([reduce_sum(x, Axis::<0>), reduce_max(x, Axis::<0>), reduce_min(x, Axis::<0>)]) {
        out.at_mut(index).store(result);
    }
}

fn check_identities<E: Numeric>() {
    on_each_device(|device| {
        for (length, index) in [(0, 0), (70, 2), (70, -1), (70, 1 << 26), (70, i32::MAX), (64, i32::MIN)] {
            let mut out = device.zeros([3])?;
            reduce_tile(out.partition::<4>(), &device.upload([length], &vec![E::of(3.0); length])?, index).launch()?;
            assert_eq!(out.to_vec()?, [0.0, f64::NEG_INFINITY, f64::INFINITY].map(E::of), "tile {index} of {length}");
        }
        Ok(())
    });
}

#[test]
fn a_tile_wholly_outside_reduces_to_the_identity() {
    check_identities::<f32>();
    check_identities::<i32>();
    check_identities::<bf16>();
}

#[kernel]
fn increment(y: &mut Tensor_2<f32, 4, 8>, x: &Tensor_2<f32, -1, -1>) {
    y.store(load_tile_like(x, y) + 1.0);
}

#[test]
fn an_empty_grid_does_nothing_and_the_next_launch_works() {
    on_each_device(|device| {
        for shape @ [rows, columns] in [[0, 5], [5, 0], [0, 0], [1, 5]] {
            let mut y = device.zeros(shape)?;
            increment(y.partition::<4, 8>(), &device.zeros(shape)?).launch()?;
            assert_eq!((y.shape(), y.to_vec()?), (shape, vec![1.0; rows * columns]));
        }
        Ok(())
    });
}

#[test]
fn an_empty_axis_sums_to_zeros_and_has_no_maximum() {
    on_each_device(|device| {
        let (x, mut out) = (device.zeros::<f32, 2>([0, 5])?, device.upload([5], &[1.0f32; 5])?);
        let error = reduce_rows(&mut out, x.t(), Reduction::Max).launch().unwrap_err().to_string();
        assert!(error.contains("axis 1 is empty"), "{error}");
        reduce_rows(&mut out, x.t(), Reduction::Sum).launch()?;
        assert_eq!(out.to_vec()?, [0.0; 5]);

        let (mut c, a, b) = (device.upload([2, 3], &[bf16::ONE; 6])?, device.zeros([2, 0])?, device.zeros([0, 3])?);
        matmul::<_, _, 32>(c.partition::<64, 64>(), &a, &b).launch()?;
        assert_eq!(c.to_vec()?, [bf16::ZERO; 6]);
        Ok(())
    });
}

#[kernel]
fn mean<E: Float>(out: &mut Tensor_0<E>, x: &Tensor_1<E, -1>, divisor: Val<f32>) {
    let tiles = x.tiles(shape![256]);
    let mut total = val(0.0f32);
    for step in 0..tiles.count(0) {
        total += reduce_sum(tiles.load(step), Axis::<0>).cast::<f32>();
    }
    out.store((total / divisor).cast::<E>());
}

#[test]
fn narrow_floats_are_summed_in_f32() {
    on_each_device(|device| {
        let mut out = device.zeros([])?;
        mean(out.partition(), &device.upload([3000], &[f16::of(48.0); 3000])?, 3000.0).launch()?;
        assert_eq!(out.to_vec()?, [f16::of(48.0)]);

        // Any partial sum of these that holds more large values than small ones overflows an `f16`.
        let cancelling: Vec<f16> = (0..256)
            .map(|index| {
                f16::of(if index % 7 < 3 && index < 252 {
                    60000.0
                } else if index < 252 {
                    -45000.0
                } else {
                    0.0
                })
            })
            .collect();
        let exact: f64 = widen(&cancelling).iter().sum();
        mean(out.partition(), &device.upload([256], &cancelling)?, 1.0).launch()?;
        assert_close(&widen(&out.to_vec()?), &[exact], 1e-3, 0.0);

        let mut out = device.zeros([])?;
        mean(out.partition(), &device.upload([1000], &[bf16::ONE; 1000])?, 1.0).launch()?;
        assert_eq!(out.to_vec()?, [bf16::of(1000.0)]);
        Ok(())
    });
}

#[kernel]
fn ragged_both_ways(rows: &mut Tensor_1<i32, 16>, columns: &mut Tensor_1<i32, 64>, x: &Tensor_2<i32, -1, -1>) {
    let x = x.tiles(shape![16, 64]).load((0, 0));
    let marked = select(x > 0, x, iota(shape![64]).spread(Axis::<0>)).transpose();
    rows.store(reduce_sum(marked, Axis::<0>));
    columns.store(reduce_min(marked - 1000, Axis::<1>));
}

#[test]
fn lengths_pass_through_select_spread_and_transpose() {
    let shape @ [height, width] = [11, 37];
    let values = whole::<i32>(3, height * width, 50);
    let marked =
        |row: usize, column: usize| Some(values[width * row + column]).filter(|&x| x > 0).unwrap_or(column as i32);
    on_each_device(|device| {
        let (mut rows, mut columns) = (device.zeros([height])?, device.zeros([width])?);
        ragged_both_ways(rows.partition::<16>(), columns.partition::<64>(), &device.upload(shape, &values)?)
            .launch()?;
        assert_eq!(
            rows.to_vec()?,
            matrix([height, 1], |row, _| (0..width).map(|column| marked(row, column)).sum::<i32>())
        );
        let least = |column| (0..height).map(|row| marked(row, column) - 1000).min().unwrap();
        assert_eq!(columns.to_vec()?, (0..width).map(least).collect::<Vec<_>>());
        Ok(())
    });
}

/// The left factor is padded with zeros, as it is loaded or afterwards, or else with ones. The right one hangs over.
#[kernel]
fn half_padded(c: &mut Tensor_2<f32, 16, 16>, a: &Tensor_2<f16, -1, -1>, b: &Tensor_2<f32, -1, -1>, way: Known<u8>) {
    let (a, b, mut sum) = (a.tiles(shape![16, 16]), b.tiles(shape![16, 16]), full(shape![16, 16], 0.0f32));
    for k in 0..a.count(1) {
        let left = match way.0 {
            0 => a.padded(f16::ZERO).load((0, k)),
            1 => a.load((0, k)).filled(f16::ZERO),
            _ => a.padded(f16::ONE).load((0, k)),
        };
        let (left, right) = (left.cast::<f32>(), b.load((k, 0)) + 1.0);
        sum += if way.0 == 1 {
            mma(right.transpose(), left.transpose(), Tile_2::default()).transpose()
        } else {
            mma(left, right, Tile_2::default())
        };
    }
    c.store(sum);
}

#[test]
fn a_factor_that_is_padded_with_zeros_multiplies_one_that_hangs_over() {
    on_each_device(|device| {
        let (a, mut c) = (device.upload([3, 21], &[f16::ONE; 63])?, device.zeros([3, 2])?);
        for (way, depth, expected) in
            [(0, 21, Some(63.0)), (1, 21, Some(63.0)), (0, 25, Some(63.0)), (0, 20, None), (2, 21, None)]
        {
            let b = device.upload([depth, 2], &vec![2.0; 2 * depth])?;
            match (half_padded(c.partition(), &a, &b, way).launch().and_then(|()| c.to_vec()), expected) {
                (Ok(found), Some(expected)) => assert_eq!(found, [expected; 6]),
                (Err(error), None) => assert!(error.to_string().contains("inner lengths"), "{error}"),
                (outcome, _) => panic!("way {way} with a depth of {depth} gives {outcome:?}"),
            }
        }
        Ok(())
    });
}
